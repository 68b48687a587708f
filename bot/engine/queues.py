"""DBOS's queues: one for each job on each worker, partitioned by thread, so no job runs twice at once."""

import asyncio
import time
import uuid
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Any

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowStatus

from bot.store import Database, Session, workers
from bot.store.database import IDLE_TRANSACTION_SECONDS
from bot.store.tables import Thread
from bot.store.threads import JOBS, Job

APPLICATION = "sayso"
# Pinned, so that workflows queued by one release are run by the next. They are all a single step.
VERSION = "1"
# A worker wakes its own queues, so polling serves only timers and, on Postgres, other workers.
POLL_SECONDS = {"sqlite": 1.0, "postgresql": 0.25}
FINISHED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
UNFINISHED = ["PENDING", "ENQUEUED", "DELAYED"]


class Queues:
    def __init__(self, database: Database, worker: str) -> None:
        self._database, self._worker = database, worker
        self._url = database.url.render_as_string(hide_password=False)
        self._launched = False
        self._client = DBOSClient(
            system_database_url=self._url,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            lazy=True,
        )

    async def launch(self) -> None:
        """Once the workflows are declared. DBOS then restarts those that the last process left running."""
        await asyncio.to_thread(DBOS.migrate, self._url)
        await self.register()  # DBOS takes up to a second to notice a queue that comes after its launch
        # DBOS would name the connections after itself, and a silent worker's are found by its name.
        named = {} if self._database.is_sqlite else {"connect_args": {"application_name": self._worker}}
        DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": self._url,
                "application_version": VERSION,
                "executor_id": self._worker,
                "serializer": DBOSPortableJSONSerializer(),
                "sys_db_idle_transaction_timeout_sec": IDLE_TRANSACTION_SECONDS,
                "sys_db_pool_size": 8,
                "db_engine_kwargs": named,
                "use_listen_notify": False,
                "enable_otlp": False,
                "run_migrations": False,
                "log_level": "ERROR",
            }
        )
        DBOS.listen_queues([f"{job}-{self._worker}" for job in JOBS])
        DBOS.launch()
        self._launched = True

    async def register(self) -> None:
        poll = POLL_SECONDS[self._database.url.get_backend_name()]
        for job in JOBS:
            await self._client.register_queue_async(
                f"{job}-{self._worker}", partition_concurrency=1, polling_interval_sec=poll
            )

    async def stop(self) -> None:
        self._launched = False
        await asyncio.to_thread(self._client.destroy)
        DBOS.destroy(destroy_registry=True)

    async def enqueue(self, session: Session, job: Job, thread: Thread, at: float) -> None:
        """In the caller's transaction. The same timer, set again, is still one timer."""
        id = f"{job}:{thread.id}:{thread.epoch}:{at:.3f}" if at > time.time() else uuid.uuid4().hex
        await self._add(session, f"{job}-{thread.worker}", thread.id, id, at, "work", job, thread.id)

    async def enqueue_here(self, jobs: Collection[tuple[Job, str]]) -> None:
        """For jobs that are due and have no workflow, as after a shutdown or a failure inside DBOS."""
        async with self._database.transaction() as session:
            for job, id in jobs:
                await self._add(session, f"{job}-{self._worker}", id, uuid.uuid4().hex, 0, "work", job, id)
        for job in JOBS:
            self.wake(job)

    async def enqueue_routine(self, id: str, at: float, name: str) -> None:
        async with self._database.transaction() as session:
            await self._add(session, f"attend-{self._worker}", id, id, at, "routine", name, id)

    def wake(self, job: Job) -> None:
        if self._launched:
            DBOS.wake_queue(f"{job}-{self._worker}")

    async def cancel_dead(self, jobs: Collection[tuple[Job, str]], busy: Collection[tuple[Job, str]]) -> None:
        """A workflow whose end could not be recorded, as on a full disk, blocks all that wait behind it."""
        for workflow in await _listed(status="PENDING", executor_id=self._worker):
            job = (workflow.queue_name or "").partition("-")[0], workflow.queue_partition_key
            if job in jobs and job not in busy:
                await DBOS.cancel_workflow_async(workflow.workflow_id)

    async def prune(self, age: timedelta) -> None:
        """Deletes old history, and the queues of workers that are gone. What is due is in our own tables."""
        before = (datetime.now(UTC) - age).isoformat()
        await _delete(status=FINISHED, completed_before=before)
        async with self._database.read() as session:
            alive = {self._worker, *await workers.heartbeats(session)}
        for queue in await DBOS.list_queues_async():
            if queue.name.partition("-")[2] not in alive:
                await _delete(queue_name=queue.name, status=UNFINISHED, end_time=before)
                if not await _listed(queue_name=queue.name, limit=1):
                    await DBOS.delete_queue_async(queue.name)

    async def _add(
        self, session: Session, queue: str, partition: str, id: str, at: float, workflow: str, *arguments: str
    ) -> None:
        options: EnqueueOptions = {
            "workflow_name": workflow,
            "queue_name": queue,
            "queue_partition_key": partition,
            "app_version": VERSION,
            "workflow_id": id,
        }
        if (delay := at - time.time()) > 0:
            options["delay_seconds"] = delay
        await session.run_sync(lambda sync: self._client.enqueue_in_transaction(sync, options, *arguments))


async def _listed(**filters: Any) -> list[WorkflowStatus]:
    return await DBOS.list_workflows_async(**filters, load_input=False, load_output=False)


async def _delete(**filters: Any) -> None:
    while old := await _listed(**filters, limit=500):
        await DBOS.delete_workflows_async([workflow.workflow_id for workflow in old])
