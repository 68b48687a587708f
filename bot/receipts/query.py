"""Finds receipts through the indexes, so that the cost follows the page and not the chain."""

import json
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import ColumnElement, case, exists, func, select
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import InstrumentedAttribute, aliased

from bot.errors import ConfigError, SaysoError
from bot.receipts.format import Json
from bot.receipts.receipt import Receipt
from bot.store import Database
from bot.store.tables import Entry

_PAGE = 1000
_Choice = tuple[InstrumentedAttribute[str | None], str | list[str] | None]


class UnknownId(ConfigError):
    pass


@dataclass(frozen=True)
class Reader:
    """Someone who sees these repositories' receipts, and those of their own that have no repository."""

    user: str
    repos: Collection[str]


@dataclass(frozen=True)
class Filter:
    """Every given field must match. Times are compared with a receipt's latest entry.

    `person` asked, approved or denied. `status` is the latest, but `approved` also finds receipts that
    went on to an outcome, and `errored` those whose command or tool ended with an error.
    `before` is the `seq` of the last receipt on the page before.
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
    wanted, later = wanted or Filter(), aliased(Entry)
    is_latest = ~exists().where(later.receipt == Entry.receipt, later.seq > Entry.seq)
    has_receipt = Entry.type.in_(("decision", "intent", "outcome"))
    page = select(Entry.seq, Entry.receipt).order_by(Entry.seq.desc()).limit(limit)
    page = page.where(has_receipt, *await _period(session, wanted), *_history(wanted))
    found: list[tuple[int, str]] = []
    for choices in await _searches(session, wanted):
        rows = await session.execute(page.where(*_matching(choices), is_latest))
        found += [(seq, receipt) for seq, receipt in rows if receipt]
    return await _fold(session, [receipt for _, receipt in sorted(found, reverse=True)[:limit]])


async def pages_of(database: Database, wanted: Filter, size: int = _PAGE) -> AsyncIterator[list[Receipt]]:
    """All that match, newest first. No read stays open between two pages."""
    size = min(size, _PAGE)
    while True:
        async with database.read() as session:
            page = await receipts_of(session, wanted, limit=size)
        if page:
            yield page
        if len(page) < size:
            return
        wanted = replace(wanted, before=page[-1].seq)


async def run_entries(session: AsyncSession, run: str) -> list[Json]:
    """The entries that say what a run had enabled."""
    lines = await session.scalars(select(Entry.line).filter_by(run=run, type="run").order_by(Entry.seq))
    return [json.loads(line) for line in lines]


async def chain_head(session: AsyncSession) -> tuple[int, str]:
    seq, head = (
        await session.execute(select(Entry.seq, Entry.hash).order_by(Entry.seq.desc()).limit(1))
    ).one()
    return seq, head


async def handovers(session: AsyncSession) -> list[str]:
    """The entries in which a key named its successor, oldest first."""
    return list(await session.scalars(select(Entry.line).filter_by(status="retired").order_by(Entry.seq)))


async def find_receipt(session: AsyncSession, typed: str) -> Receipt:
    """By its id, or by the start of it, with or without `rcpt_`."""
    for start in (typed, typed.lower(), f"rcpt_{typed.lower()}") if typed else ():
        if found := await _completed(session, Entry.receipt, start):
            return (await _fold(session, [found]))[0]
    raise UnknownId(f"There is no receipt or run {typed[:80]!r}. `sayso audit list` shows their ids.")


async def find_run(session: AsyncSession, typed: str) -> str | None:
    """The id of the run that starts with this."""
    return await _completed(session, Entry.run, typed.lower()) if typed.lower().startswith("run_") else None


async def _completed(
    session: AsyncSession, column: InstrumentedAttribute[str | None], start: str
) -> str | None:
    following = select(column).where(column >= start).distinct().order_by(column).limit(2)
    ids = [each for each in await session.scalars(following) if each and each.startswith(start)]
    if len(ids) > 1 and start not in ids:
        raise ConfigError(f"More than one {column.key} starts with {start!r}. Give more of the id.")
    return ids[0] if ids else None


async def repositories(session: AsyncSession) -> list[str]:
    """Every repository that has an entry, in lower case."""
    return await _distinct(session, Entry.repo)


async def people(session: AsyncSession) -> set[str]:
    """Everyone who has asked or decided."""
    return {person for group in await _distinct(session, Entry.people) for person in group.split()}


async def related(session: AsyncSession, receipt: Receipt) -> Receipt | None:
    """The opening of the pull request that a commit or push belongs to, or the revocation of a share."""
    links = {
        "commit": ("pull_request", "branch"),
        "push": ("pull_request", "branch"),
        "share": ("unshare", "share"),
    }
    if receipt.kind not in links or not receipt.thread:
        return None
    kind, shared = links[receipt.kind]
    found = await receipts_of(session, Filter(thread=receipt.thread, kind=kind, status="succeeded"))
    key = receipt.repo, receipt.action.get(shared)
    return next((each for each in found if (each.repo, each.action.get(shared)) == key), None)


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


async def _searches(session: AsyncSession, wanted: Filter) -> list[list[_Choice]]:
    """Required values, the most selective first. A reader's OR is two searches, each with an index."""
    rare_status = wanted.status if wanted.status not in ("approved", "succeeded", "errored") else None
    narrow = [
        (Entry.receipt, wanted.receipt),
        (Entry.run, wanted.run),
        (Entry.thread, wanted.thread),
        (Entry.status, rare_status),
        (Entry.people, await _groups_with(session, wanted.person) if wanted.person else None),
        (Entry.repo, wanted.repo and wanted.repo.lower()),
    ]
    ran = wanted.status in ("succeeded", "errored")
    broad = [(Entry.kind, wanted.kind), (Entry.status, "succeeded" if ran else None)]
    scopes: list[list[_Choice]] = [[]]
    if reader := wanted.reader:
        readable = [repo.lower() for repo in reader.repos]
        scopes = [[(Entry.repo, readable)], [(Entry.repo, None), (Entry.requester, reader.user)]]
    first: list[_Choice] = [(column, value) for column, value in narrow if value is not None]
    last: list[_Choice] = [(column, value) for column, value in broad if value is not None]
    return [first + scope + last for scope in scopes]


def _matching(choices: Sequence[_Choice]) -> Iterator[ColumnElement[bool]]:
    """Only the first may use its index: SQLite would as soon walk every `succeeded` entry as one run's."""
    for position, (column, value) in enumerate(choices):
        target = column.concat("") if position else column
        yield target.in_(value) if isinstance(value, list) else target == value


def _history(wanted: Filter) -> Iterator[ColumnElement[bool]]:
    """What a receipt's other entries must be."""
    other = aliased(Entry)
    if wanted.status == "approved":
        yield exists().where(other.receipt == Entry.receipt, other.status.concat("") == "approved")
    elif wanted.status == "errored":
        # A quote inside a text is escaped, so these match only the names of fields.
        exited = Entry.line.contains('"exit_code":') & ~Entry.line.contains('"exit_code":0')
        yield (exited & ~Entry.line.contains('"exit_code":null')) | Entry.line.contains('"is_error":true')
    elif wanted.status == "started" and not (wanted.receipt or wanted.run or wanted.thread):
        # Nearly every intent has an outcome, and one pass over an index beats a look-up for each.
        latest, intent = func.max(other.seq), func.max(case((other.status == "started", other.seq)))
        yield Entry.seq.in_(select(latest).group_by(other.receipt).having(latest == intent))


async def _period(session: AsyncSession, wanted: Filter) -> list[ColumnElement[bool]]:
    """Times become a range of `seq`, which every index is ordered by. Workers' clocks may disagree."""
    paging = [] if wanted.before is None else [Entry.seq < wanted.before]
    if not wanted.since and not wanted.until:
        return paging
    start = wanted.since.timestamp() if wanted.since else float("-inf")
    end = wanted.until.timestamp() if wanted.until else float("inf")
    bounds = select(func.min(Entry.seq), func.max(Entry.seq)).where(Entry.at >= start, Entry.at < end)
    first, last = (await session.execute(bounds)).one()
    if wanted.before is not None:
        last = min(last or 0, wanted.before - 1)
    return [Entry.seq.between(first or 0, last or 0), Entry.at + 0 >= start, Entry.at + 0 < end]


async def _groups_with(session: AsyncSession, person: str) -> list[str]:
    return [group for group in await _distinct(session, Entry.people) if person in group.split()]


async def _distinct(session: AsyncSession, column: InstrumentedAttribute[str | None]) -> list[str]:
    """Hops through the column's index from value to value, where DISTINCT would read all of it."""
    values = select(func.min(column).label("value")).cte(recursive=True)
    following = select(func.min(column)).where(column > values.c.value).scalar_subquery()
    values = values.union_all(select(following).where(values.c.value.is_not(None)))
    return [value for value in await session.scalars(select(values.c.value)) if value]
