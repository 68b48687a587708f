"""A request to stop one run, checked by everything in it that could begin new work."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from agent.cancelling import Haltable

T = TypeVar("T")


class Stop:
    """A message goes out under `sending`, and only if no stop is requested.

    A stop from outside the run takes that lock before telling Coder, so no new turn can start meanwhile.
    """

    def __init__(self, sending: asyncio.Lock) -> None:
        self.sending, self.requested = sending, False
        self._work = Haltable()

    def request(self) -> None:
        self.requested = True
        self._work.halt()

    async def unless_requested(self, work: Coroutine[Any, Any, T]) -> T | None:
        """None if the stop comes before `work` has ended."""
        if self.requested:
            work.close()
            return None
        return await self._work.run(work)
