"""The stand-ins' time, and waiting for something to happen in them."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TypeVar

T = TypeVar("T")


class Clock:
    """Real time plus an offset. It moves the stand-ins only: the bot keeps its own time."""

    def __init__(self) -> None:
        self.offset = 0.0

    def now(self) -> float:
        return time.time() + self.offset

    def advance(self, seconds: float) -> None:
        self.offset += seconds

    def stamp(self, later: float = 0) -> str:
        return datetime.fromtimestamp(self.now() + later, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


async def until(condition: Callable[[], T | None], what: str = "the condition", timeout: float = 60) -> T:
    """Return the first truthy value of `condition`, or raise `TimeoutError` naming `what`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout:g} s for {what}.")
        await asyncio.sleep(0.02)
    return value
