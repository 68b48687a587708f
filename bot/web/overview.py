"""The front page's figures: counted in the background, and cut to what the visitor may see."""

import asyncio
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import structlog

from bot.chat.wording import money
from bot.receipts.figures import Counts, Figures, count
from bot.store import STORAGE_ERRORS, Database

log = structlog.get_logger()

WEEKS = 8
PAGE_WAITS_SECONDS = 0.3
LONG_COUNT_SECONDS = 1.0
REST_FACTOR = 20  # a long count is reused for this many times what it took


@dataclass(frozen=True)
class Measure:
    """One column of the tables, and one chart."""

    title: str
    value: Callable[[Figures], float | None]
    format: Callable[[float], str]

    def text(self, figures: Figures) -> str:
        return "–" if (value := self.value(figures)) is None else self.format(value)

    def bars(self, weeks: list[tuple[date, Figures]]) -> list[float]:
        """Each as a share of the tallest."""
        values = [self.value(figures) or 0 for _, figures in weeks]
        return [value / (max(values) or 1) for value in values]


def _short_span(seconds: float) -> str:
    unit, size = next(
        (each for each in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= 2 * each[1]), ("s", 1)
    )
    return f"{seconds / size:.0f} {unit}"


MEASURES = (
    Measure("Changes", lambda each: each.changes, "{:,.0f}".format),
    Measure("Cards per run", lambda each: each.cards_per_run, "{:.1f}".format),
    Measure("Denials", lambda each: each.denials, "{:,.0f}".format),
    Measure("Time to decide", lambda each: each.median_wait, _short_span),
    Measure("Cost", lambda each: None if each.unpriced and not each.cost else each.cost, money),
)


@dataclass(frozen=True)
class Overview:
    """`repos` has the busiest first."""

    as_of: datetime
    total: Figures
    weeks: list[tuple[date, Figures]]
    repos: list[tuple[str, Figures]]


class Overviews:
    def __init__(self, database: Database, changing: Collection[str]) -> None:
        self._database, self._changing = database, changing
        self._latest: tuple[datetime, Counts] | None = None
        self._good_until = 0.0
        self._task: asyncio.Task[None] | None = None

    async def of(self, may_see: Callable[[str], bool]) -> Overview | None:
        """Returns soon: with the last count while a long one runs, or None if there is none yet."""
        if (self._task is None or self._task.done()) and time.monotonic() >= self._good_until:
            self._task = asyncio.create_task(self._count())
            await asyncio.wait([self._task], timeout=PAGE_WAITS_SECONDS)
        if self._latest is None:
            return None
        as_of, counts = self._latest
        seen = {key: figures for key, figures in counts.items() if may_see(key[1])}
        weeks = [
            (monday.date(), Figures.sum(figures for (week, _), figures in seen.items() if week == n))
            for n, monday in enumerate(_mondays(as_of))
        ]
        repos = [
            (name, Figures.sum(seen[week, name] for week in range(WEEKS) if (week, name) in seen))
            for name in sorted({name for _, name in seen})
        ]
        repos.sort(key=lambda each: (-each[1].changes, -each[1].runs))
        return Overview(as_of, Figures.sum(figures for _, figures in weeks), weeks, repos)

    async def _count(self) -> None:
        began, now = time.monotonic(), datetime.now(UTC)
        try:
            weeks = [monday.timestamp() for monday in _mondays(now)]
            self._latest = now, await count(self._database, weeks, self._changing)
        except STORAGE_ERRORS as error:
            log.warning("the viewer's figures could not be counted", cause=str(error))
        if (took := time.monotonic() - began) > LONG_COUNT_SECONDS:
            self._good_until = time.monotonic() + REST_FACTOR * took


def _mondays(now: datetime) -> list[datetime]:
    latest = now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=now.weekday())
    return [latest - timedelta(weeks=back) for back in reversed(range(WEEKS))]
