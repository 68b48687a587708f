"""Work that this worker repeats, such as housekeeping. Each round is a workflow that queues the next."""

import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import structlog
from dbos import DBOS

from bot.engine.jobs import RETRIED
from bot.engine.queues import Queues
from bot.store import STORAGE_ERRORS
from bot.store.tables import new_id

log = structlog.get_logger()


@dataclass(frozen=True)
class Routine:
    """`pause` is the time from one start to the next. A task that fails waits for the next round."""

    pause: Callable[[], timedelta]
    tasks: Sequence[Callable[[], Awaitable[None]]]


class Routines:
    def __init__(self, queues: Queues, routines: Mapping[str, Routine]) -> None:
        self._queues, self._routines = queues, routines
        # Each routine's next round and its time. Any other, as from an earlier process, does nothing.
        self._next: dict[str, tuple[str, float]] = {}

        @DBOS.step(name="round", **RETRIED)
        async def perform_round(name: str) -> None:
            began, self._next[name] = time.time(), ("", math.inf)
            await self._perform(name)
            await self._enqueue(name, began + routines[name].pause().total_seconds())

        @DBOS.workflow(name="routine", max_recovery_attempts=None)
        async def routine(name: str, id: str) -> None:
            if name in self._next and self._next[name][0] == id:
                await perform_round(name)

    async def revive(self, overdue: float = 0.0) -> None:
        """Starts each routine that has no next round, now has a shorter pause, or whose round is lost."""
        for name, routine in self._routines.items():
            wait = self._next.get(name, ("", 0.0))[1] - time.time()
            if wait < -overdue or routine.pause().total_seconds() < wait < math.inf:
                try:
                    await self._enqueue(name, time.time())
                except STORAGE_ERRORS:  # housekeeping may be what frees the disk
                    await self._perform(name)

    async def _perform(self, name: str) -> None:
        for task in self._routines[name].tasks:
            try:
                await task()
            except Exception as error:
                log.warning("a routine task failed, and will be tried again", routine=name, cause=str(error))

    async def _enqueue(self, name: str, at: float) -> None:
        self._next[name] = (id := new_id(name)), at
        await self._queues.enqueue_routine(id, at, name)
