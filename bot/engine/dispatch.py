"""Running one job for one thread until it has nothing left that is due."""

import asyncio
import contextlib
import time
from collections.abc import Collection, Mapping
from typing import Protocol

import structlog
from sqlalchemy.exc import InterfaceError, InternalError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from bot.slack.api import Slack, SlackError
from bot.store.threads import Change, Claim, Fenced, Job, Threads, due

log = structlog.get_logger()

# Those that waiting can cure. A statement that is refused for its content is a fault in Sayso instead.
STORAGE_ERRORS = (OperationalError, InterfaceError, InternalError, PoolTimeout)
SOON = 0.3  # waited for in place, since a durable timer is no more exact than this
FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 15.0
STORAGE_NOTICE = (
    ":warning: I cannot write to my database (the disk may be full, or the server unreachable), so I have "
    "stopped making changes. Nothing is lost: I will carry on from here when an operator has fixed it."
)
STORAGE_METADATA = {"event_type": "sayso_notice", "event_payload": {"key": "storage"}}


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
        self._stalled: set[tuple[Job, str]] = set()  # those whose thread was told of a database failure

    async def perform(self, job: Job, thread_id: str) -> None:
        """Never raises: a job that fails is tried again, from what the tables say, until it works."""
        structlog.contextvars.clear_contextvars()
        structlog.contextvars.bind_contextvars(thread=thread_id)
        key = job, thread_id
        while key in self.busy:  # a job never runs twice at once
            await asyncio.wait([self.busy[key]])
        if self._abandoned or (self._closing and job == "advance"):
            return  # it stays due, so the next start or another worker takes it up
        task = self.busy[key] = asyncio.create_task(self._persist(job, thread_id))
        task.add_done_callback(lambda _: self._forget(key))
        await asyncio.wait([task])

    async def close(self, seconds: float) -> None:
        """Starts no more `advance` jobs, and cancels those that have not ended within `seconds`."""
        self._closing = True
        if running := [task for (job, _), task in self.busy.items() if job == "advance"]:
            _, late = await asyncio.wait(running, timeout=seconds)
            await _cancel(late)

    async def abandon(self) -> None:
        """Cancels what is left. To the tables this is the same as a crash."""
        self._abandoned = True
        await _cancel(list(self.busy.values()))

    def _forget(self, key: tuple[Job, str]) -> None:
        del self.busy[key]
        self._stalled.discard(key)

    async def _persist(self, job: Job, thread_id: str) -> None:
        backoff, claim = FIRST_BACKOFF, None
        while True:
            try:
                await self._threads.database.turns.give_way()  # in a burst, acknowledging comes first
                claim = await self._threads.claim(thread_id)
                await self._work_through(job, claim)
                return
            except Fenced:
                log.info("the thread has moved to another worker")
                await self._work[job].release(thread_id)
                return
            except STORAGE_ERRORS as error:
                log.error("the database cannot be written, so nothing is being changed", cause=str(error))
                if claim and backoff > FIRST_BACKOFF:  # one dropped connection is not worth a message
                    await self._say_stalled(job, claim)
            except Exception:
                log.exception("a job failed and will be tried again", job=job)
            await asyncio.sleep(backoff)
            backoff = min(backoff * 2, LONGEST_BACKOFF)

    async def _work_through(self, job: Job, claim: Claim) -> None:
        work = self._work[job]
        while True:
            while await work.step(claim):
                self._stalled.discard((job, claim.thread.id))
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
        already_said = any(id == thread.id for _, id in self._stalled)
        self._stalled.add((job, thread.id))
        if not already_said:
            with contextlib.suppress(SlackError):
                await self._slack.call(
                    "chat.postMessage",
                    channel=thread.channel,
                    thread_ts=thread.ts,
                    text=STORAGE_NOTICE,
                    metadata=STORAGE_METADATA,
                )


async def _cancel(tasks: Collection[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=5)
