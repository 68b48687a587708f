"""What the bot did, by week and repository. Changes come from the chain, and the rest from runs and cards."""

import asyncio
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Self

from sqlalchemy import ColumnElement, Select, case, func, select
from sqlalchemy.orm import InstrumentedAttribute

from bot.store import Database
from bot.store.tables import Card, Entry, Permit, Run, Thread


@dataclass
class Figures:
    """`waits` has the seconds that each decided card waited. `unpriced` runs have no known cost."""

    changes: int = 0
    runs: int = 0
    unpriced: int = 0
    cost: float = 0.0
    cards: int = 0
    denials: int = 0
    waits: "array[float]" = field(default_factory=lambda: array("f"))

    @classmethod
    def sum(cls, parts: Iterable[Self]) -> Self:
        total = cls()
        for part in parts:
            for name, value in vars(part).items():
                setattr(total, name, getattr(total, name) + value)
        return total

    @property
    def cards_per_run(self) -> float | None:
        return self.cards / self.runs if self.runs else None

    @property
    def median_wait(self) -> float | None:
        """Of an even sample, if there are over 2,000."""
        return median(self.waits[:: len(self.waits) // 2000 + 1]) if self.waits else None


# By the week's place in the list, and the repository in lower case, or "" for none.
Counts = dict[tuple[int, str], Figures]


async def count(database: Database, weeks: Sequence[float], changing: Collection[str]) -> Counts:
    """`weeks` are their starts, oldest first. `changing` are the kinds of receipt that count as a change."""
    counts: Counts = defaultdict(Figures)
    repo = func.lower(Thread.repo)

    def week_of(at: InstrumentedAttribute[float]) -> ColumnElement[int]:
        return case(*((at >= start, n) for n, start in reversed(list(enumerate(weeks))))).label("week")

    async def rows(query: Select[*tuple[Any, ...]]) -> Sequence[Any]:
        async with database.read() as session:
            return (await session.execute(query)).all()

    [(first,)] = await rows(select(Entry.seq).where(Entry.at >= weeks[0]).order_by(Entry.at).limit(1)) or [
        (0,)
    ]
    changes = select(week_of(Entry.at), Entry.repo, func.count()).where(
        Entry.status == "succeeded",
        Entry.seq >= first,
        Entry.at + 0 >= weeks[0],
        Entry.kind.concat("").in_(changing),
    )
    for week, name, number in await rows(changes.group_by("week", Entry.repo)):
        counts[week, name or ""].changes = number

    costs = (func.count(), func.sum(case((Run.priced, 0), else_=1)), func.sum(Run.cost_usd))
    runs = select(week_of(Run.created_at), repo, *costs).join(Thread, Thread.id == Run.thread_id)
    runs = runs.where(Run.created_at >= weeks[0], Run.purpose == "task", Run.started_at > 0)
    for week, name, *numbers in await rows(runs.group_by("week", repo)):
        each = counts[week, name or ""]
        each.runs, each.unpriced, each.cost = numbers

    first_permit = (
        select(Permit.id).where(Permit.card_id == Card.id).limit(1).correlate(Card).scalar_subquery()
    )
    decided_at = select(Entry.at).where(Entry.receipt == first_permit).order_by(Entry.seq).limit(1)
    wait = case((Card.state.in_(("approved", "denied")), decided_at.scalar_subquery() - Card.created_at))
    cards = select(week_of(Card.created_at), repo, Card.state == "denied", wait)
    cards = cards.join(Thread, Thread.id == Card.thread_id).where(
        Card.created_at >= weeks[0], Card.state != "draft"
    )
    async with database.read() as session:
        async for batch in (await session.stream(cards)).partitions(2000):
            for week, name, denied, seconds in batch:
                each = counts[week, name or ""]
                each.cards, each.denials = each.cards + 1, each.denials + denied
                if seconds is not None:
                    each.waits.append(max(seconds, 0))
            await asyncio.sleep(0)
    return dict(counts)
