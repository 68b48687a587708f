"""Work that this worker repeats, such as housekeeping. Each round is a workflow that queues the next."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import structlog
from dbos import DBOS

from bot.engine.jobs import RETRIED
from bot.engine.queues import Queues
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
        self._process = new_id("process")  # each start begins its own rounds, and ends those of the last

        @DBOS.step(name="round", **RETRIED)
        async def perform_round(name: str) -> None:
            began = time.time()
            for task in routines[name].tasks:
                try:
                    await task()
                except Exception as error:
                    log.warning(
                        "a routine task failed, and will be tried again", routine=name, cause=str(error)
                    )
            await self._enqueue(name, began + routines[name].pause().total_seconds())

        @DBOS.workflow(name="routine", max_recovery_attempts=None)
        async def routine(name: str, process: str) -> None:
            if process == self._process:
                await perform_round(name)

    async def start(self) -> None:
        for name in self._routines:
            await self._enqueue(name, 0)

    async def _enqueue(self, name: str, at: float) -> None:
        await self._queues.enqueue_routine(new_id(name), at, name, self._process)
