"""Running one job for one thread until it has nothing left that is due."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from typing import Protocol

import structlog
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from bot.slack.api import Slack, SlackError
from bot.store.threads import Change, Claim, Fenced, Job, Threads, due

log = structlog.get_logger()

STORAGE_ERRORS = (DBAPIError, PoolTimeout)
SOON = 0.3  # waited for in place, since a durable timer is no more exact than this
LONGEST_BACKOFF = 30.0
STORAGE_NOTICE = (
    ":warning: I cannot write to my database (the disk may be full, or the server unreachable), so I have "
    "stopped making changes. Nothing is lost: I will carry on from here when an operator has fixed it."
)


class Work(Protocol):
    async def step(self, claim: Claim) -> bool:
        """Does the next thing that is due. False if there was none."""

    async def next_due(self, change: Change) -> float | None:
        """When there will be something to do, judged from the tables alone."""

    async def release(self, thread_id: str) -> None:
        """The thread belongs to another worker now: let go of whatever is held for it."""


class Dispatcher:
    def __init__(self, threads: Threads, work: Mapping[Job, Work], slack: Slack) -> None:
        self._threads = threads
        self._work = work
        self._slack = slack
        self._closing = False
        self._abandoned = False
        self.busy: dict[tuple[Job, str], asyncio.Task[None]] = {}
        self.stalled: set[tuple[Job, str]] = set()  # those that are waiting for the database

    async def perform(self, job: Job, thread_id: str) -> None:
        """Never raises: a job that fails is tried again, from what the tables say, until it works."""
        structlog.contextvars.clear_contextvars()
        structlog.contextvars.bind_contextvars(thread=thread_id)
        if self._abandoned or (self._closing and job == "advance"):
            return  # it stays due, so the next start or another worker takes it up
        task = self.busy[job, thread_id] = asyncio.create_task(self._persist(job, thread_id))
        try:
            await asyncio.wait([task])
        finally:
            del self.busy[job, thread_id]
            self.stalled.discard((job, thread_id))

    async def close(self, job: Job, seconds: float) -> None:
        """Waits for the running jobs of this kind, but no longer than `seconds`."""
        self._closing = True
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and any(kind == job for kind, _ in self.busy):
            await asyncio.sleep(0.02)

    async def abandon(self) -> None:
        """Cancels what is left. To the tables this is the same as a crash."""
        self._abandoned = True
        if tasks := list(self.busy.values()):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=5)

    async def _persist(self, job: Job, thread_id: str) -> None:
        backoff, claim = 0.5, None
        while True:
            try:
                claim = await self._threads.claim(thread_id)
                await self._work_through(job, claim)
                return
            except Fenced:
                log.info("the thread has moved to another worker")
                await self._work[job].release(thread_id)
                return
            except STORAGE_ERRORS as error:
                log.error("the database cannot be written, so nothing is being changed", cause=str(error))
                if claim and backoff > 0.5:  # one dropped connection is not worth a message
                    await self._say_stalled(job, claim)
            except Exception:
                log.exception("a job failed and will be tried again", job=job)
            await asyncio.sleep(backoff)
            backoff = min(backoff * 2, LONGEST_BACKOFF)

    async def _work_through(self, job: Job, claim: Claim) -> None:
        work = self._work[job]
        while True:
            while await work.step(claim):
                self.stalled.discard((job, claim.thread.id))
            # Whatever was committed before this lock is seen here; whatever comes after queues a new job.
            async with claim.change() as change:
                at = await work.next_due(change)
                if at is None or at > time.time() + SOON:
                    if at != due(change.thread, job):
                        change.reschedule(job, at)
                    return
            if self._closing and job == "advance":
                return
            await asyncio.sleep(max(at - time.time(), 0.005))

    async def _say_stalled(self, job: Job, claim: Claim) -> None:
        """The one message that cannot go through the outbox."""
        thread = claim.thread
        already_said = any(id == thread.id for _, id in self.stalled)
        self.stalled.add((job, thread.id))
        if not already_said:
            with contextlib.suppress(SlackError):
                await self._slack.call(
                    "chat.postMessage",
                    channel=thread.channel,
                    thread_ts=thread.ts,
                    text=STORAGE_NOTICE,
                    metadata={"event_type": "sayso_notice", "event_payload": {"key": "storage"}},
                )
