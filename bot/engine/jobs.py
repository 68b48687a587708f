"""The workflow that runs one of a thread's jobs until nothing is due. It carries only the thread's id."""

import asyncio
import contextvars
import sys
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, Protocol

import structlog
from dbos import DBOS

from bot.store import STORAGE_ERRORS
from bot.store.tables import Thread
from bot.store.threads import Change, Claim, Fenced, Job, Threads, due

log = structlog.get_logger()

SOON = 0.3  # waited for in place, since a durable timer is no more exact than this
# DBOS repeats a step that fails, for ever. Each attempt reads its next move from the tables.
RETRIED: dict[str, Any] = {
    "retries_allowed": True,
    "max_attempts": sys.maxsize,
    "interval_seconds": 0.5,
    "max_interval_seconds": 15,
}


class Work(Protocol):
    async def step(self, claim: Claim) -> bool:
        """Does the next thing that is due. False if there was none."""

    async def next_due(self, change: Change) -> float | None:
        """When there will be something to do, judged from the tables alone."""

    async def release(self, thread_id: str) -> None:
        """The thread belongs to another worker now: let go of whatever is held for it."""


class Jobs:
    """`say_stalled` tells a thread, without the database, that the database cannot be written."""

    def __init__(
        self, threads: Threads, work: Mapping[Job, Work], say_stalled: Callable[[Thread], Awaitable[None]]
    ) -> None:
        self._threads, self._work, self._say_stalled = threads, work, say_stalled
        self._refused: set[Job] = set()  # at shutdown; they stay due, for the next start or another worker
        self.may_advance = asyncio.Event()  # runs wait for it, and what people send is attended meanwhile
        self._claims: dict[tuple[Job, str], Claim] = {}  # of the jobs that are failing
        self._told_stalled: set[str] = set()
        self._tasks: dict[asyncio.Task[None], tuple[Job, str]] = {}
        self.busy: set[tuple[Job, str]] = set()

        @DBOS.step(name="perform", **RETRIED)
        async def perform(job: Job, thread_id: str) -> None:
            # A task of its own, so that cancelling it at shutdown does not fail the workflow.
            task = asyncio.create_task(self._attempt(job, thread_id), context=contextvars.Context())
            self._tasks[task] = job, thread_id
            task.add_done_callback(self._tasks.pop)
            await asyncio.wait([task])
            if not task.cancelled():
                task.result()

        @DBOS.workflow(name="work", max_recovery_attempts=None)
        async def workflow(job: Job, thread_id: str) -> None:
            if task := asyncio.current_task():  # the next in its partition need not wait for a poll
                task.add_done_callback(lambda _: threads.queues.wake(job))
            if (job, thread_id) in self.busy:  # the watchdog cancelled that workflow just as it began
                return
            self.busy.add((job, thread_id))
            try:
                await perform(job, thread_id)
            finally:
                self.busy.discard((job, thread_id))

    def database_is_back(self) -> None:
        """A run that goes on from here is told of the next outage too."""
        self._told_stalled.clear()

    def is_running(self, job: Job, thread_id: str) -> bool:
        return any(key == (job, thread_id) and not task.done() for task, key in self._tasks.items())

    async def close(self, jobs: Collection[Job], seconds: float) -> None:
        """Starts no more of these, and cancels those that outlast `seconds`, which is as a crash would be."""
        self._refused.update(jobs)
        self.may_advance.set()
        if running := [task for task, (job, _) in self._tasks.items() if job in jobs]:
            for task in (await asyncio.wait(running, timeout=seconds))[1]:
                task.cancel()
            await asyncio.wait(running, timeout=5)

    async def _attempt(self, job: Job, thread_id: str) -> None:
        if job == "advance":
            await self.may_advance.wait()
        if job in self._refused:
            return
        structlog.contextvars.bind_contextvars(thread=thread_id)
        failed_before = self._claims.get(key := (job, thread_id))
        try:
            await self._threads.database.writers.give_way()  # in a burst, acknowledging comes first
            self._claims[key] = await self._threads.claim(thread_id)
            await self._work_through(job, self._claims[key])
        except Fenced:
            log.info("the thread has moved to another worker")
            await self._work[job].release(thread_id)
        except STORAGE_ERRORS as error:
            log.error("the database cannot be written, so nothing is being changed", cause=str(error))
            if failed_before and thread_id not in self._told_stalled:  # one dropped connection is no news
                self._told_stalled.add(thread_id)
                await self._say_stalled(failed_before.thread)
            raise
        except Exception:
            log.exception("a job failed and will be tried again", job=job)
            raise
        self._claims.pop(key, None)
        if all(id != thread_id for _, id in self._claims):
            self._told_stalled.discard(thread_id)

    async def _work_through(self, job: Job, claim: Claim) -> None:
        work = self._work[job]
        while job not in self._refused:
            while await work.step(claim):
                pass
            # Whatever was committed before this lock is seen here; whatever comes after queues a new job.
            async with claim.change() as change:
                at = await work.next_due(change)
                if at is None or at > time.time() + SOON:
                    if at != due(change.thread, job):
                        change.reschedule(job, at)
                    return
            await asyncio.sleep(max(at - time.time(), 0.005))
