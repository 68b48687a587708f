"""Work that must finish even if its caller is cancelled, and work that another task can stop."""

import asyncio
from collections.abc import Awaitable, Coroutine
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from agent.errors import AgentError

T = TypeVar("T")


async def run_to_completion(work: Awaitable[T]) -> T:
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


async def exit_as_value(work: Awaitable[T]) -> T | BaseException:
    """For a task of its own, where an exit would stop the event loop before the caller could clean up."""
    try:
        return await work
    except (KeyboardInterrupt, SystemExit) as error:
        return error


def raise_exit(outcome: T | BaseException) -> T:
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


class Haltable:
    """Work that `halt` ends early, while whoever awaits it carries on."""

    def __init__(self) -> None:
        self._pieces: set[_Piece[Any]] = set()

    async def run(self, work: Coroutine[Any, Any, T]) -> T | None:
        """None if it was halted, even if it then failed for want of something that the halt took away."""
        self._pieces.add(piece := _Piece(work))
        try:
            outcome = await piece.task
        except (asyncio.CancelledError, AgentError):
            if piece.halted and not piece.caller_cancelled:
                return None
            raise
        finally:
            self._pieces.remove(piece)
            work.close()  # it may never have begun
        return raise_exit(outcome)

    def halt(self) -> list[asyncio.Task[Any]]:
        """Cancels each piece just once, so that its own clean-up can finish.

        Gives the tasks that can be waited for: all but those from within which this is called.
        """
        for piece in self._pieces:
            if not (piece.halted or piece.caller_cancelled):
                piece.task.cancel()
            piece.halted = True
        return [piece.task for piece in self._pieces.difference(_within.get())]

    def check(self) -> None:
        """Called from within the work, ends it if something swallowed its halt."""
        if any(piece.halted for piece in self._pieces.intersection(_within.get())):
            raise asyncio.CancelledError


class _Piece(Generic[T]):
    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        caller = asyncio.current_task()
        assert caller
        self._caller, self._cancellations = caller, caller.cancelling()
        self.halted = False
        self.task = asyncio.create_task(self._carry_out(work))

    @property
    def caller_cancelled(self) -> bool:
        return self._caller.cancelling() > self._cancellations

    async def _carry_out(self, work: Coroutine[Any, Any, T]) -> T | BaseException:
        _within.set((*_within.get(), self))
        return await exit_as_value(work)


_within: ContextVar[tuple[_Piece[Any], ...]] = ContextVar("within", default=())
