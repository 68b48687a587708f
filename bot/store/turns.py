"""Taking turns at the database, where what Slack is waiting for goes first."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sqlalchemy.exc import TimeoutError as PoolTimeout

LONGEST_WAIT = 60.0


class Turns:
    """A semaphore with two lines, each first come, first served."""

    def __init__(self, at_once: int) -> None:
        self._free = at_once
        self._urgent: deque[asyncio.Future[None]] = deque()
        self._others: deque[asyncio.Future[None]] = deque()

    @asynccontextmanager
    async def take(self, *, urgent: bool) -> AsyncIterator[None]:
        if self._free:
            self._free -= 1
        else:
            await self._wait_in(self._urgent if urgent else self._others)
        try:
            yield
        finally:
            self._pass_on()

    async def give_way(self) -> None:
        """Returns once nothing urgent waits."""
        if self._urgent:
            async with self.take(urgent=False):
                pass

    async def _wait_in(self, line: deque[asyncio.Future[None]]) -> None:
        turn = asyncio.get_running_loop().create_future()
        line.append(turn)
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
        while line := self._urgent or self._others:
            if not (turn := line.popleft()).cancelled():
                turn.set_result(None)
                return
        self._free += 1
