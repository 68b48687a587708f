"""Finds receipts through the indexes, so that the cost follows the page and not the chain."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, and_, exists, func, or_, select
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import InstrumentedAttribute, aliased

from bot.errors import ConfigError, SaysoError
from bot.receipts.receipt import Json, Receipt
from bot.store.tables import Entry


@dataclass(frozen=True)
class Reader:
    """Someone who sees these repositories' receipts, and those of their own that have no repository."""

    user: str
    repos: Collection[str]


@dataclass(frozen=True)
class Filter:
    """Every given field must match. Times are compared with a receipt's latest entry.

    `person` asked, approved or denied. `status` is the latest, but `approved` also finds receipts that
    went on to an outcome. `before` is the `seq` of the last receipt on the page before.
    """

    receipt: str | None = None
    repo: str | None = None
    person: str | None = None
    kind: str | None = None
    status: str | None = None
    run: str | None = None
    thread: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    before: int | None = None
    reader: Reader | None = None


async def receipts_of(
    session: AsyncSession, wanted: Filter | None = None, *, limit: int = 50
) -> list[Receipt]:
    """The newest `limit` receipts that match, newest first."""
    later = aliased(Entry)
    is_latest = ~exists().where(later.receipt == Entry.receipt, later.seq > Entry.seq)
    conditions = await _conditions(session, wanted or Filter())
    page = select(Entry.receipt).where(
        Entry.type.in_(("decision", "intent", "outcome")), *conditions, is_latest
    )
    ids = [each for each in await session.scalars(page.order_by(Entry.seq.desc()).limit(limit)) if each]
    return await _fold(session, ids)


async def run_entries(session: AsyncSession, run: str) -> list[Json]:
    """The entries that say what a run had enabled."""
    lines = await session.scalars(select(Entry.line).filter_by(run=run, type="run").order_by(Entry.seq))
    return [json.loads(line) for line in lines]


async def find_receipt(session: AsyncSession, typed: str) -> Receipt:
    """By its id, or by the start of it, with or without `rcpt_`."""
    for start in (typed, typed.lower(), f"rcpt_{typed.lower()}") if typed else ():
        following = select(Entry.receipt).where(Entry.receipt >= start).distinct().order_by(Entry.receipt)
        ids = [each for each in await session.scalars(following.limit(2)) if each and each.startswith(start)]
        if len(ids) == 1 or start in ids:
            return (await _fold(session, ids[:1]))[0]
        if ids:
            raise ConfigError(f"More than one receipt starts with {typed!r}. Give more of the id.")
    raise ConfigError(f"There is no receipt {typed[:80]!r}. `sayso audit list` shows their ids.")


async def repositories(session: AsyncSession) -> list[str]:
    """Every repository that has an entry, in lower case."""
    return await _distinct(session, Entry.repo)


async def _fold(session: AsyncSession, ids: Sequence[str]) -> list[Receipt]:
    lines: dict[str, list[str]] = {each: [] for each in ids}
    for start in range(0, len(ids), 500):
        chosen = select(Entry.receipt, Entry.line).where(Entry.receipt.in_(ids[start : start + 500]))
        for receipt, line in await session.execute(chosen.order_by(Entry.receipt, Entry.seq)):
            lines[str(receipt)].append(line)
    try:
        return [Receipt.fold([json.loads(line) for line in each]) for each in lines.values()]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise SaysoError("An entry in the database is damaged. `sayso audit verify` names it.") from None


async def _conditions(session: AsyncSession, wanted: Filter) -> list[ColumnElement[bool]]:
    # Most selective first. Only the first that is given may use its index: SQLite, which keeps no
    # statistics here, would as soon walk every `succeeded` entry as the three of one run.
    choices: list[tuple[InstrumentedAttribute[str | None], str | list[str] | None]] = [
        (Entry.receipt, wanted.receipt),
        (Entry.run, wanted.run),
        (Entry.thread, wanted.thread),
        (Entry.status, None if wanted.status in ("approved", "succeeded") else wanted.status),
        (Entry.people, await _groups_with(session, wanted.person) if wanted.person else None),
        (Entry.repo, wanted.repo and wanted.repo.lower()),
        (Entry.kind, wanted.kind),
        (Entry.status, "succeeded" if wanted.status == "succeeded" else None),
    ]
    conditions: list[ColumnElement[bool]] = []
    for column, value in choices:
        if value is not None:
            target = column.concat("") if conditions else column
            conditions.append(target == value if isinstance(value, str) else target.in_(value))
    if reader := wanted.reader:
        repo = Entry.repo.concat("")
        readable = repo.in_([each.lower() for each in reader.repos])
        conditions.append(or_(readable, and_(repo.is_(None), Entry.requester == reader.user)))
    if wanted.status == "approved":
        other = aliased(Entry)
        conditions.append(
            exists().where(other.receipt == Entry.receipt, other.status.concat("") == "approved")
        )
    if wanted.before is not None:
        conditions.append(Entry.seq < wanted.before)
    return conditions + await _period(session, wanted.since, wanted.until)


async def _period(
    session: AsyncSession, since: datetime | None, until: datetime | None
) -> list[ColumnElement[bool]]:
    """Times become a range of `seq`, which every index is ordered by. Workers' clocks may disagree."""
    if not since and not until:
        return []
    start, end = since.timestamp() if since else float("-inf"), until.timestamp() if until else float("inf")
    bounds = select(func.min(Entry.seq), func.max(Entry.seq)).where(Entry.at >= start, Entry.at < end)
    first, last = (await session.execute(bounds)).one()
    return [Entry.seq.between(first or 0, last or 0), Entry.at + 0 >= start, Entry.at + 0 < end]


async def _groups_with(session: AsyncSession, person: str) -> list[str]:
    return [group for group in await _distinct(session, Entry.people) if person in group.split()]


async def _distinct(session: AsyncSession, column: InstrumentedAttribute[str | None]) -> list[str]:
    """Hops through the column's index from value to value, where DISTINCT would read all of it."""
    values = select(func.min(column).label("value")).cte(recursive=True)
    following = select(func.min(column)).where(column > values.c.value).scalar_subquery()
    values = values.union_all(select(following).where(values.c.value.is_not(None)))
    return [value for value in await session.scalars(select(values.c.value)) if value]
