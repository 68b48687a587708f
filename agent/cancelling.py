"""Two departures from plain cancellation: work that must not be cut short, and work that others may end."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

from agent.errors import AgentError

T = TypeVar("T")


async def uncut(work: Awaitable[T]) -> T:
    """Awaits `work` to its end, and only then raises a cancellation that came meanwhile.

    It is for work with a time limit of its own that would leave something behind if it were dropped.
    """
    task, cancellation = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation from (None if task.cancelled() else task.exception())
    return task.result()


class Haltable:
    """Work that `halt` ends early, while whoever awaits it carries on."""

    def __init__(self) -> None:
        self._halted: dict[asyncio.Task[Any], bool] = {}

    async def run(self, work: Coroutine[Any, Any, T]) -> T | None:
        """None if it was halted, even if it then failed for want of something that the halt took away."""
        caller, task = asyncio.current_task(), asyncio.create_task(work)
        assert caller
        cancellations, self._halted[task] = caller.cancelling(), False
        try:
            return await task
        except (asyncio.CancelledError, AgentError):
            if self._halted[task] and caller.cancelling() == cancellations:
                return None
            raise
        finally:
            del self._halted[task]

    def halt(self) -> None:
        """Cancels each piece of work just once, so that its own clean-up can finish."""
        for task, already in self._halted.items():
            if not already:
                self._halted[task] = True
                task.cancel()

    def check(self) -> None:
        """Called from within the work, ends it if something swallowed its halt."""
        if (task := asyncio.current_task()) and self._halted.get(task):
            raise asyncio.CancelledError
