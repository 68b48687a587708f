"""Taking turns at the database: first what Slack is waiting for, and last the runs that are only starting."""

import asyncio
import heapq
import itertools
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

from sqlalchemy.exc import TimeoutError as PoolTimeout

LONGEST_WAIT = 60.0
JUNIOR_SECONDS = 20.0
_URGENT = float("-inf")

_junior_until: ContextVar[float] = ContextVar("junior_until", default=0.0)


@contextmanager
def junior() -> Iterator[None]:
    """Lets all other work go first, and earlier juniors too, but for no more than `JUNIOR_SECONDS` in all.

    A burst of runs then gets under way one after another, instead of all late, and each has its sandbox built
    while the next is still at the database. Nothing waits unless the database is busy.
    """
    before = _junior_until.set(time.monotonic() + JUNIOR_SECONDS)
    try:
        yield
    finally:
        _junior_until.reset(before)


class Turns:
    """A semaphore that is first come, first served, but for the urgent and the junior."""

    def __init__(self, at_once: int) -> None:
        self._free = at_once
        self._line: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    @asynccontextmanager
    async def take(self, *, urgent: bool) -> AsyncIterator[None]:
        if self._free:
            self._free -= 1
        else:
            await self._wait(_URGENT if urgent else max(time.monotonic(), _junior_until.get()))
        try:
            yield
        finally:
            self._pass_on()

    async def give_way(self) -> None:
        """Returns once nothing urgent waits."""
        if self._line and self._line[0][0] == _URGENT:
            async with self.take(urgent=False):
                pass

    async def _wait(self, rank: float) -> None:
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._line, (rank, next(self._arrivals), turn))
        try:
            async with asyncio.timeout(LONGEST_WAIT):
                await turn
        except (asyncio.CancelledError, TimeoutError) as error:
            if not turn.cancelled():  # it came in the same moment
                self._pass_on()
            if isinstance(error, TimeoutError):
                raise PoolTimeout(f"The database stayed busy for {LONGEST_WAIT:.0f} seconds.") from None
            raise

    def _pass_on(self) -> None:
        while self._line:
            if not (turn := heapq.heappop(self._line)[2]).cancelled():
                turn.set_result(None)
                return
        self._free += 1
