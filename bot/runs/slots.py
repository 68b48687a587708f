"""The limit on how many runs this worker starts at once. First come, first served."""

import asyncio
import bisect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(eq=False)
class Ticket:
    since: float
    moved: asyncio.Event = field(default_factory=asyncio.Event)


class Slots:
    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit = limit
        self._waiting: list[Ticket] = []
        self._reserved: dict[str, Ticket] = {}
        self._taken = 0

    def reserve(self, thread_id: str, since: float) -> None:
        """Keeps a place for a run from before a restart, since their jobs come back in any order."""
        self._reserved[thread_id] = self._join(since)

    def unreserve(self, thread_id: str) -> None:
        if ticket := self._reserved.pop(thread_id, None):
            self._waiting.remove(ticket)
            self._nudge()

    @contextmanager
    def line_up(self, since: float) -> Iterator[Ticket]:
        """Once the ticket's `place` is 0, leave the block and enter `hold` before awaiting anything."""
        ticket = self._join(since)
        try:
            yield ticket
        finally:
            self._waiting.remove(ticket)
            self._nudge()

    def place(self, ticket: Ticket) -> int:
        """From 1, or 0 if a slot is free for it. `ticket.moved` is set when that may have changed."""
        ticket.moved.clear()
        free = max(self._limit() - self._taken, 0)
        return max(self._waiting.index(ticket) + 1 - free, 0)

    @contextmanager
    def hold(self) -> Iterator[None]:
        """A run that resumes after a click holds one without waiting: someone is watching for its result."""
        self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1
            self._nudge()

    def _join(self, since: float) -> Ticket:
        ticket = Ticket(since)
        bisect.insort(self._waiting, ticket, key=lambda each: each.since)
        return ticket

    def _nudge(self) -> None:
        for ticket in self._waiting:
            ticket.moved.set()
