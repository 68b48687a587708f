"""Workers watching one another. A silent worker's threads move, and the move fences it off from them."""

import asyncio
import time
from collections.abc import Callable, Collection

import structlog

from bot.engine.fence import Fence
from bot.engine.queues import Queues
from bot.engine.routines import Routines
from bot.store import Database, workers
from bot.store.threads import Job, Threads

log = structlog.get_logger()

BEATS_PER_TIMEOUT = 6
ADOPTIONS_PER_BEAT = 50
OVERDUE_BEATS = 4  # after which a job that never started is queued again


class Fleet:
    def __init__(self, threads: Threads, fence: Fence, timeout: float, queues: Queues) -> None:
        self._threads, self._fence, self._timeout, self._queues = threads, fence, timeout, queues
        # On Postgres heartbeats have a connection of their own, since all others may be waiting for a lock.
        self._database = threads.database if threads.database.is_sqlite else Database(threads.database.url)
        self._interval = timeout / BEATS_PER_TIMEOUT
        self._seen: dict[str, tuple[int, float]] = {}  # worker -> its heartbeat, and when we first saw that
        self._last_beat = 0.0
        self.problem: str | None = None
        self.on_recovery: Callable[[], None] = lambda: None

    @property
    def size(self) -> int:
        return len(self._seen) + 1

    async def heartbeat(self) -> None:
        """Shows that this worker lives, and removes those that have not for the whole timeout."""
        began = time.monotonic()
        beats = await workers.heartbeat(self._database, self._threads.worker)
        self._fence.renew(began)
        if beats.pop(self._threads.worker) == 1 and self._last_beat:
            await self._queues.register()  # the others had removed this worker, and its queues
        now = time.monotonic()
        if (
            now - self._last_beat > self._timeout / 2
        ):  # after a pause of our own, their silence proves nothing
            self._seen.clear()
        self._last_beat = now
        earlier, self._seen = self._seen, {}
        for worker, beat in beats.items():
            before, since = earlier.get(worker, (None, now))
            is_silent = self._database.is_sqlite or (beat == before and now - since > self._timeout)
            if is_silent and await workers.remove_silent(self._database, worker, beat):
                log.warning("a worker has gone silent; its threads will move", worker=worker)
            else:
                self._seen[worker] = beat, since if beat == before else now

    async def keep_alive(self) -> None:
        """Apart from `watch`, which may wait for a row that a frozen worker has locked."""
        while True:
            await asyncio.sleep(self._interval)
            try:
                await self.heartbeat()
                if self.problem:
                    self.on_recovery()
                self.problem = None
            except Exception as error:
                self.problem = "The database cannot be written."
                log.error("the heartbeat failed", cause=str(error))

    async def watch(self, busy: Collection[tuple[Job, str]], routines: Routines) -> None:
        """Looks for what DBOS cannot know of: a dead worker's threads, and workflows that it has lost."""
        while True:
            await asyncio.sleep(self._interval)
            try:
                await routines.revive(OVERDUE_BEATS * self._interval)
                await self.adopt()
                if stuck := await self.stuck(busy):
                    log.warning("jobs are overdue, and will be queued again", jobs=len(stuck), first=stuck[0])
                    await self._queues.register()
                    await self._queues.cancel_dead(stuck, busy)
                    await self._queues.enqueue_here(stuck)
            except Exception as error:
                log.warning("could not look for threads that need a worker", cause=str(error))

    async def adopt(self) -> None:
        """Takes over the threads that have work and no worker. Idle ones move when something happens."""
        async with self._threads.database.read() as session:
            ids = await workers.orphaned_threads(session, ADOPTIONS_PER_BEAT)
        # All at once: one by one, each would wait its turn behind the work of those adopted before it.
        for failure in filter(None, await asyncio.gather(*map(self._adopt, ids), return_exceptions=True)):
            raise failure

    async def due(self, for_seconds: float = 0.0) -> list[tuple[Job, str]]:
        """This worker's jobs that have been due for that long, whether or not they are running."""
        async with self._threads.database.read() as session:
            return await workers.due_jobs(session, self._threads.worker, time.time() - for_seconds)

    async def stuck(self, busy: Collection[tuple[Job, str]]) -> list[tuple[Job, str]]:
        """Those long due that nothing runs. One that ends during the read is still due in its answer."""
        running = set(busy)
        late = await self.due(OVERDUE_BEATS * self._interval)
        return [job for job in late if job not in running and job not in busy]

    async def leave(self) -> None:
        try:
            await workers.remove(self._database, self._threads.worker)
        finally:
            await self._database.close()

    async def _adopt(self, thread_id: str) -> None:
        async with self._threads.change(thread_id) as change:
            await self._threads.adopt_if_orphaned(change)
