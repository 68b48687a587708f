"""The limit on how many runs this worker starts at once. First come, first served."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Slots:
    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit = limit
        self._waiting: list[asyncio.Event] = []
        self.taken = 0

    async def wait(self, show_place: Callable[[int], None]) -> None:
        """Returns when a slot is free. Enter `hold` before awaiting anything else."""
        me = asyncio.Event()
        self._waiting.append(me)
        try:
            while (place := self._waiting.index(me) + 1) > self._limit() - self.taken:
                show_place(place)
                await me.wait()
                me.clear()
        finally:
            self._waiting.remove(me)
            self._nudge()

    @contextmanager
    def hold(self) -> Iterator[None]:
        """A run that resumes after a click holds one without waiting: someone is watching for its result."""
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1
            self._nudge()

    def _nudge(self) -> None:
        for waiter in self._waiting:
            waiter.set()
