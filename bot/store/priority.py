"""Who writes next: first what Slack is waiting for, and last the runs that are only starting."""

import asyncio
import heapq
import itertools
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

from sqlalchemy.exc import TimeoutError as PoolTimeout

LONGEST_WAIT = 60.0
LOW_PRIORITY_SECONDS = 20.0
_URGENT = float("-inf")

_low_until: ContextVar[float] = ContextVar("low_until", default=0.0)


@contextmanager
def low_priority() -> Iterator[None]:
    """Lets other writers go first, for no more than `LOW_PRIORITY_SECONDS` in all.

    A burst of runs then gets under way one after another, instead of all late.
    """
    before = _low_until.set(time.monotonic() + LOW_PRIORITY_SECONDS)
    try:
        yield
    finally:
        _low_until.reset(before)


class PrioritySemaphore:
    """First come, first served, but for urgent and low-priority waiters."""

    def __init__(self, at_once: int) -> None:
        self._free = at_once
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    @asynccontextmanager
    async def take(self, *, urgent: bool) -> AsyncIterator[None]:
        if self._free:
            self._free -= 1
        else:
            await self._wait(_URGENT if urgent else max(time.monotonic(), _low_until.get()))
        try:
            yield
        finally:
            self._pass_on()

    async def give_way(self) -> None:
        """Returns once nothing urgent waits."""
        if self._waiting and self._waiting[0][0] == _URGENT:
            async with self.take(urgent=False):
                pass

    async def _wait(self, rank: float) -> None:
        waiter = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (rank, next(self._arrivals), waiter))
        try:
            async with asyncio.timeout(LONGEST_WAIT):
                await waiter
        except (asyncio.CancelledError, TimeoutError) as error:
            if not waiter.cancelled():  # it came in the same moment
                self._pass_on()
            if isinstance(error, TimeoutError):
                raise PoolTimeout(f"The database stayed busy for {LONGEST_WAIT:.0f} seconds.") from None
            raise

    def _pass_on(self) -> None:
        while self._waiting:
            if not (waiter := heapq.heappop(self._waiting)[2]).cancelled():
                waiter.set_result(None)
                return
        self._free += 1
