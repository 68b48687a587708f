"""Workers watching one another. A silent worker's threads move, and the move fences it off from them."""

import asyncio
import contextlib
import time
from collections.abc import Collection

import structlog
from sqlalchemy import delete, or_, select
from sqlalchemy.exc import DBAPIError

from bot.store.tables import Thread, Worker
from bot.store.threads import JOBS, Job, Threads, due

log = structlog.get_logger()

BEATS_PER_TIMEOUT = 6
ADOPTIONS_PER_BEAT = 50
OVERDUE = 20.0  # seconds after which a job that never started is queued again


class Fleet:
    def __init__(self, threads: Threads, timeout: float) -> None:
        self._threads = threads
        self._timeout = timeout
        self._seen: dict[str, tuple[int, float]] = {}  # worker -> its beat, and when we first saw that
        self._last_beat = 0.0
        self.problem: str | None = None

    @property
    def size(self) -> int:
        return len(self._seen) + 1

    @property
    def interval(self) -> float:
        return self._timeout / BEATS_PER_TIMEOUT

    async def beat(self) -> None:
        """Shows that this worker lives, and strikes off those that have not for the whole timeout."""
        me, database = self._threads.worker, self._threads.database
        async with database.transaction() as session:
            workers = {worker.id: worker for worker in await session.scalars(select(Worker))}
            mine = workers.pop(me, None) or Worker(id=me)
            mine.beat += 1
            session.add(mine)
        now = time.monotonic()
        if now - self._last_beat > self._timeout / 2:  # we were away ourselves, and are no judge of silence
            self._seen.clear()
        self._last_beat = now
        earlier, self._seen = self._seen, {}
        for worker in workers.values():
            beat, since = earlier.get(worker.id, (None, now))
            if database.is_sqlite or (beat == worker.beat and now - since > self._timeout):
                log.warning("a worker has gone silent; its threads will move", worker=worker.id)
                async with database.transaction() as session:
                    await session.execute(delete(Worker).filter_by(id=worker.id, beat=worker.beat))
            else:
                self._seen[worker.id] = worker.beat, since if beat == worker.beat else now

    async def adopt(self) -> None:
        """Takes over the threads that have work and no worker. Idle ones move when something happens."""
        now = time.time()
        has_work = or_(Thread.attend_at <= now, Thread.advance_at <= now)
        orphans = select(Thread.id).where(has_work, Thread.worker.not_in(select(Worker.id)))
        async with self._threads.database.read() as session:
            ids = list(await session.scalars(orphans.limit(ADOPTIONS_PER_BEAT)))
        for id in ids:
            async with self._threads.change(id) as change:
                await self._threads.adopt_if_orphaned(change)

    async def requeue(self, busy: Collection[tuple[Job, str]], overdue: float = OVERDUE) -> None:
        """Queues again what is due and not running: after a drain, a restore or a lost workflow."""
        before = time.time() - overdue
        late = select(Thread).where(
            Thread.worker == self._threads.worker,
            or_(Thread.attend_at <= before, Thread.advance_at <= before),
        )
        async with self._threads.database.read() as session:
            threads = list(await session.scalars(late))
        for thread in threads:
            jobs = [
                j for j in JOBS if (due(thread, j) or before + 1) <= before and (j, thread.id) not in busy
            ]
            if jobs:
                async with self._threads.change(thread.id) as change:
                    for job in jobs:
                        change.reschedule(job, time.time())

    async def watch(self, busy: Collection[tuple[Job, str]]) -> None:
        while True:
            await asyncio.sleep(self.interval)
            try:
                await self.beat()
                await self.adopt()
                await self.requeue(busy)
                self.problem = None
            except Exception as error:
                self.problem = "The database cannot be written."
                log.error("the heartbeat failed", cause=str(error))

    async def keep_alive(self) -> None:
        """While draining: takes no threads, and keeps others from taking those that are mid-write."""
        while True:
            with contextlib.suppress(DBAPIError):
                await self.beat()
            await asyncio.sleep(self.interval)

    async def leave(self) -> None:
        async with self._threads.database.transaction() as session:
            await session.execute(delete(Worker).filter_by(id=self._threads.worker))
