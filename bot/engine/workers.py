"""Workers watching one another. A silent worker's threads move, and the move fences it off from them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection

import structlog
from sqlalchemy import delete, select, text
from sqlalchemy.dialects import postgresql, sqlite

from bot.engine.fence import Fence
from bot.engine.leftovers import cancel_dead_workflows
from bot.store import Database
from bot.store.tables import Thread, Worker
from bot.store.threads import Job, Threads

log = structlog.get_logger()

BEATS_PER_TIMEOUT = 6
ADOPTIONS_PER_BEAT = 50
OVERDUE_BEATS = 4  # after which a job that never started is queued again
_CUT_OFF = text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
    "WHERE application_name = :worker AND datname = current_database() AND usename = current_user"
)


class Fleet:
    def __init__(
        self, threads: Threads, fence: Fence, timeout: float, make_queues: Callable[[], Awaitable[None]]
    ) -> None:
        self._threads = threads
        # On Postgres the beats have a connection of their own, since all others may be waiting for a lock.
        self._pulse = threads.database if threads.database.is_sqlite else Database(threads.database.url)
        self._fence = fence
        self._timeout = timeout
        self._interval = timeout / BEATS_PER_TIMEOUT
        self._make_queues = make_queues
        self._seen: dict[str, tuple[int, float]] = {}  # worker -> its beat, and when we first saw that
        self._last_beat = 0.0
        self.problem: str | None = None

    @property
    def size(self) -> int:
        return len(self._seen) + 1

    async def beat(self) -> None:
        """Shows that this worker lives, and strikes off those that have not for the whole timeout."""
        insert = sqlite.insert(Worker) if self._pulse.is_sqlite else postgresql.insert(Worker)
        joining = insert.values(id=self._threads.worker, beat=1)  # also for one that was struck off
        began = time.monotonic()
        async with self._pulse.transaction(urgent=True) as session:
            await session.execute(
                joining.on_conflict_do_update(index_elements=["id"], set_={"beat": Worker.beat + 1})
            )
            others = list(await session.scalars(select(Worker).where(Worker.id != self._threads.worker)))
        self._fence.renew(began)
        now = time.monotonic()
        if now - self._last_beat > self._timeout / 2:  # we were away ourselves, and are no judge of silence
            self._seen.clear()
        self._last_beat = now
        earlier, self._seen = self._seen, {}
        for worker in others:
            beat, since = earlier.get(worker.id, (None, now))
            self._seen[worker.id] = worker.beat, since if beat == worker.beat else now
            if self._pulse.is_sqlite or (beat == worker.beat and now - since > self._timeout):
                await self._strike_off(worker)

    async def keep_alive(self) -> None:
        """Apart from `watch`, which may wait for a row that a frozen worker has locked."""
        while True:
            await asyncio.sleep(self._interval)
            try:
                await self.beat()
                self.problem = None
            except Exception as error:
                self.problem = "The database cannot be written."
                log.error("the heartbeat failed", cause=str(error))

    async def watch(self, busy: Collection[tuple[Job, str]]) -> None:
        """Begins with what fell due while the worker was down, job by job, so new events get their turn."""
        try:
            await self.requeue([job for job in await self.due() if job not in busy])
        except Exception as error:
            log.warning("could not take up the jobs that are due", cause=str(error))
        while True:
            await asyncio.sleep(self._interval)
            try:
                await self.adopt()
                if stuck := await self.stuck(busy):
                    log.warning("jobs are overdue, and will be queued again", jobs=len(stuck), first=stuck[0])
                    await self._make_queues()
                    await cancel_dead_workflows(self._threads.worker, stuck)
                    await self.requeue(stuck)
            except Exception as error:
                log.warning("could not look for threads that need a worker", cause=str(error))

    async def adopt(self) -> None:
        """Takes over the threads that have work and no worker. Idle ones move when something happens."""
        now = time.time()
        has_work = (Thread.attend_at <= now) | (Thread.advance_at <= now)
        orphans = select(Thread.id).where(has_work, Thread.worker.not_in(select(Worker.id)))
        async with self._threads.database.read() as session:
            ids = list(await session.scalars(orphans.limit(ADOPTIONS_PER_BEAT)))
        # All at once: one by one, each would wait its turn behind the work of those adopted before it.
        for failure in filter(None, await asyncio.gather(*map(self._adopt, ids), return_exceptions=True)):
            raise failure

    async def due(self, for_seconds: float = 0.0) -> list[tuple[Job, str]]:
        """This worker's jobs that have been due for that long, whether or not they are running."""
        before = time.time() - for_seconds
        ours = select(Thread.id).filter_by(worker=self._threads.worker)
        async with self._threads.database.read() as session:
            attend = list(await session.scalars(ours.where(Thread.attend_at <= before)))
            advance = list(await session.scalars(ours.where(Thread.advance_at <= before)))
        return [*(("attend", id) for id in attend), *(("advance", id) for id in advance)]

    async def stuck(self, busy: Collection[tuple[Job, str]]) -> list[tuple[Job, str]]:
        """Those long due that nothing runs. One that ends during the read is still due in its answer."""
        running = set(busy)
        late = await self.due(OVERDUE_BEATS * self._interval)
        return [job for job in late if job not in running and job not in busy]

    async def requeue(self, jobs: Collection[tuple[Job, str]]) -> None:
        """For what nothing would start otherwise: after a restart, or a failure inside DBOS."""
        for job, id in jobs:
            async with self._threads.change(id) as change:
                change.reschedule(job, time.time())

    async def leave(self) -> None:
        try:
            async with self._pulse.transaction() as session:
                await session.execute(delete(Worker).filter_by(id=self._threads.worker))
        finally:
            await self._pulse.close()

    async def _adopt(self, thread_id: str) -> None:
        async with self._threads.change(thread_id) as change:
            await self._threads.adopt_if_orphaned(change)

    async def _strike_off(self, worker: Worker) -> None:
        """Unless it has beaten since. Its connections go first: a frozen worker may hold any lock."""
        silent = select(Worker).filter_by(id=worker.id, beat=worker.beat).with_for_update(skip_locked=True)
        async with self._pulse.transaction() as session:
            if not self._pulse.is_sqlite:
                await session.execute(_CUT_OFF, {"worker": worker.id})
            if row := await session.scalar(silent):
                await session.delete(row)
                log.warning("a worker has gone silent; its threads will move", worker=worker.id)
                del self._seen[worker.id]
