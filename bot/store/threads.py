"""Changing a thread: one locked transaction that also queues whatever work the change calls for."""

import hashlib
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Literal, Protocol

from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncSession

from bot.store.database import Database
from bot.store.tables import Thread, Worker

# `attend` is the quick work (inbox, timers of cards, outbox); `advance` is the long work (runs, workspace).
Job = Literal["attend", "advance"]
JOBS: tuple[Job, ...] = ("attend", "advance")


class Fenced(Exception):
    """Another worker has taken the thread, so this one must not touch it."""


class Queues(Protocol):
    async def enqueue(self, session: AsyncSession, job: Job, thread: Thread, at: float) -> None: ...

    def wake(self, job: Job) -> None: ...


def thread_id(channel: str, ts: str) -> str:
    return hashlib.sha256(f"{channel}:{ts}".encode()).hexdigest()[:16]


def due(thread: Thread, job: Job) -> float | None:
    return thread.attend_at if job == "attend" else thread.advance_at


def set_due(thread: Thread, job: Job, at: float | None) -> None:
    if job == "attend":
        thread.attend_at = at
    else:
        thread.advance_at = at


@dataclass
class Change:
    """An open transaction that holds the thread's row."""

    session: AsyncSession
    thread: Thread
    to_enqueue: set[Job] = field(default_factory=set)
    after_commit: list[Callable[[], object]] = field(default_factory=list)

    def schedule(self, job: Job, at: float | None = None) -> None:
        """Sees that `job` runs by `at`. One that is already due looks again before it ends."""
        at = at or time.time()
        current = due(self.thread, job)
        if current is None or at < current:
            self.reschedule(job, at)

    def reschedule(self, job: Job, at: float | None) -> None:
        set_due(self.thread, job, at)
        self.to_enqueue.add(job)

    def note(self, text: str) -> None:
        """Tells the model something at its next step."""
        self.thread.notes = [*self.thread.notes, text]

    def move_to(self, worker: str) -> None:
        self.thread.worker = worker
        self.thread.epoch += 1
        self.schedule("advance")  # to see what became of its workspace
        self.to_enqueue.update(JOBS)


@dataclass(frozen=True)
class Threads:
    database: Database
    queues: Queues
    worker: str

    @asynccontextmanager
    async def change(
        self, id: str, *, new: Thread | None = None, urgent: bool = False
    ) -> AsyncIterator[Change]:
        """For any worker. `new` is stored if the thread is not known yet."""
        async with self.database.transaction(urgent=urgent) as session:
            if new:  # two deliveries of one event may make it at the same moment
                insert = sqlite.insert(Thread) if self.database.is_sqlite else postgresql.insert(Thread)
                await session.execute(insert.values(asdict(new)).on_conflict_do_nothing())
            thread = await session.get_one(Thread, id, with_for_update=True)
            change = Change(session, thread)
            yield change
            for job in change.to_enqueue:
                if (at := due(thread, job)) is not None:
                    await self.queues.enqueue(session, job, thread, at)
                    if at <= time.time():
                        change.after_commit.append(partial(self.queues.wake, job))
        for callback in change.after_commit:
            callback()

    async def adopt_if_orphaned(self, change: Change) -> None:
        owner = change.thread.worker
        if owner != self.worker and await change.session.get(Worker, owner) is None:
            change.move_to(self.worker)

    async def claim(self, id: str) -> "Claim":
        async with self.database.read() as session:
            thread = await session.get_one(Thread, id)
        if thread.worker != self.worker:
            raise Fenced(id)
        return Claim(self, thread)


@dataclass
class Claim:
    """This worker's hold on a thread. `thread` is the row as of the last change made through it."""

    threads: Threads
    thread: Thread

    @asynccontextmanager
    async def change(self) -> AsyncIterator[Change]:
        async with self.threads.change(self.thread.id) as change:
            if change.thread.epoch != self.thread.epoch:
                raise Fenced(self.thread.id)
            yield change
        self.thread = change.thread

    def read(self) -> AbstractAsyncContextManager[AsyncSession]:
        return self.threads.database.read()
