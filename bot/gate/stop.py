"""Breaking into a run's waits, for Stop and for shutdown. Transactions and GitHub writes are never cut."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from bot.errors import SaysoError


class Stopped(SaysoError):
    """Stop prevented or killed an action. The gate records that as its outcome."""


class Interrupted(Exception):
    """The run must not go on. Its row says whether it was stopped; if not, it will be resumed."""


class Interrupt:
    def __init__(self) -> None:
        self.stopped = False
        self.draining = False
        self.report: Callable[[str], None] = lambda status: None  # shows people what the run waits for
        self._waits: dict[asyncio.Timeout, bool] = {}  # -> whether shutdown may cut it too

    def check(self) -> None:
        if self.stopped or self.draining:
            raise Interrupted

    @asynccontextmanager
    async def during(self, *, repeatable: bool) -> AsyncIterator[None]:
        """Stop cancels the block. Shutdown does so only if it can be repeated after the restart."""
        if self.stopped or (self.draining and repeatable):
            raise Interrupted
        wait = asyncio.timeout(None)
        try:
            async with wait:
                self._waits[wait] = repeatable
                yield
        except TimeoutError:
            if wait.expired():
                raise Interrupted from None
            raise
        finally:
            self._waits.pop(wait, None)

    def fire(self) -> None:
        for wait, repeatable in self._waits.items():
            if (self.stopped or repeatable) and not wait.expired():
                wait.reschedule(0)


class Interrupts:
    """The runs that are under way in this process."""

    def __init__(self) -> None:
        self.draining = False
        self._runs: dict[str, Interrupt] = {}

    @contextmanager
    def watch(self, run_id: str) -> Iterator[Interrupt]:
        interrupt = self._runs[run_id] = Interrupt()
        interrupt.draining = self.draining
        try:
            yield interrupt
        finally:
            del self._runs[run_id]

    def of(self, run_id: str) -> Interrupt:
        return self._runs.get(run_id) or Interrupt()

    def stop(self, run_id: str) -> None:
        if interrupt := self._runs.get(run_id):
            interrupt.stopped = True
            interrupt.fire()

    def drain(self) -> None:
        self.draining = True
        for interrupt in self._runs.values():
            interrupt.draining = True
            interrupt.fire()
