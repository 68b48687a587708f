"""DBOS's queues and timers. A workflow carries only a thread's id; what to do is read from our tables."""

import asyncio
import contextvars
import time
import uuid
from collections.abc import Callable, Coroutine
from typing import Any

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from sqlalchemy import URL
from sqlalchemy.ext.asyncio import AsyncSession

from bot.store.database import IDLE_TRANSACTION_SECONDS
from bot.store.tables import Thread
from bot.store.threads import JOBS, Job

APPLICATION = "sayso"
# Pinned, so that workflows queued by one release are run by the next. They are all a single step.
VERSION = "1"
# A worker starts its own work directly, so polling serves only timers and, on Postgres, other workers.
POLL_SECONDS = {"sqlite": 1.0, "postgresql": 0.25}
FINISHED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]

Perform = Callable[[Job, str], Coroutine[Any, Any, None]]


class DurableQueues:
    """One queue for each job on each worker, partitioned by thread."""

    _perform: Perform

    def __init__(self, url: URL, worker: str) -> None:
        self._url = url.render_as_string(hide_password=False)
        self._worker = worker
        # DBOS would name the connections after itself, and a silent worker's are found by its name.
        self._engine = (
            {"connect_args": {"application_name": worker}} if "application_name" in url.query else {}
        )
        self._poll = POLL_SECONDS[url.get_backend_name()]
        self._running: set[asyncio.Task[None]] = set()
        self._client = DBOSClient(
            system_database_url=self._url,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            lazy=True,
        )

    async def start(self, perform: Perform) -> None:
        self._perform = perform
        await asyncio.to_thread(DBOS.migrate, self._url)
        await self.register()  # DBOS takes up to a second to notice a queue that comes after its launch
        DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": self._url,
                "application_version": VERSION,
                "executor_id": self._worker,
                "serializer": DBOSPortableJSONSerializer(),
                "sys_db_idle_transaction_timeout_sec": IDLE_TRANSACTION_SECONDS,
                "sys_db_pool_size": 8,
                "db_engine_kwargs": self._engine,
                "max_executor_threads": 32,
                "use_listen_notify": False,
                "enable_otlp": False,
                "run_migrations": False,
                "log_level": "WARNING",
            }
        )

        @DBOS.step(name="perform")
        async def step(job: Job, thread_id: str) -> None:
            await perform(job, thread_id)

        @DBOS.workflow(name="work", max_recovery_attempts=None)
        async def work(job: Job, thread_id: str) -> None:
            await step(job, thread_id)

        DBOS.listen_queues([queue_name(job, self._worker) for job in JOBS])
        DBOS.launch()

    async def register(self) -> None:
        for job in JOBS:
            await self._client.register_queue_async(
                queue_name(job, self._worker), partition_concurrency=1, polling_interval_sec=self._poll
            )

    async def enqueue(self, session: AsyncSession, job: Job, thread: Thread, at: float) -> None:
        options: EnqueueOptions = {
            "workflow_name": "work",
            "queue_name": queue_name(job, thread.worker),
            "queue_partition_key": thread.id,
            "app_version": VERSION,
            "workflow_id": uuid.uuid4().hex,
        }
        if (delay := at - time.time()) > 0:  # the same timer, set again, is still one timer
            options["workflow_id"] = f"{job}:{thread.id}:{thread.epoch}:{at:.3f}"
            options["delay_seconds"] = delay
        await session.run_sync(
            lambda sync: self._client.enqueue_in_transaction(sync, options, job, thread.id)
        )

    def run_now(self, job: Job, thread_id: str) -> None:
        """With no workflow, and without the caller's log fields, trace or DBOS step."""
        task = asyncio.create_task(self._perform(job, thread_id), context=contextvars.Context())
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def prune(self, before: str) -> None:
        """Deletes the history of workflows that finished before an RFC 3339 time."""
        while old := await DBOS.list_workflows_async(
            status=FINISHED, completed_before=before, limit=500, load_input=False, load_output=False
        ):
            await DBOS.delete_workflows_async([workflow.workflow_id for workflow in old])

    async def stop(self) -> None:
        await asyncio.to_thread(self._client.destroy)
        DBOS.destroy()


def queue_name(job: Job, worker: str) -> str:
    return f"{job}-{worker}"
