"""Compares the receipts with GitHub's own record, in both directions, while the bot may be running."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime, timedelta
from functools import partial

from bot.receipts.draft import Draft
from bot.receipts.format import Json
from bot.receipts.github_record import Audited, Period, Write, began
from bot.receipts.ledger import Ledger
from bot.receipts.query import Filter, pages_of, repositories
from bot.receipts.receipt import Receipt, visible
from bot.store import Database
from github_ops import BadCredentials, GitHubApp, GitHubError, Reads

# GitHub's lists can lag behind a write, so its silence proves nothing until this has passed.
SILENCE_COUNTS_AFTER = timedelta(minutes=5)
# A write and its receipt can fall on different sides of `since`.
_MARGIN = timedelta(days=1)


@dataclass(frozen=True)
class Finding:
    repo: str
    what: str
    receipt: str | None = None


@dataclass
class Report:
    repositories: list[str] = field(default_factory=list)
    matched: int = 0
    writes_without_receipt: list[Finding] = field(default_factory=list)
    receipts_without_write: list[Finding] = field(default_factory=list)
    unchecked: list[Finding] = field(default_factory=list)
    settled: list[Finding] = field(default_factory=list)
    still_open: list[Finding] = field(default_factory=list)

    @property
    def agrees(self) -> bool:
        return not (self.writes_without_receipt or self.receipts_without_write or self.unchecked)

    def lines(self) -> Iterator[str]:
        for label, findings in (
            ("Write with no receipt", self.writes_without_receipt),
            ("Receipt with no write", self.receipts_without_write),
            ("Could not be checked", self.unchecked),
            ("Settled", self.settled),
            ("Still open", self.still_open),
        ):
            for each in findings:
                yield visible(f"{label}: {' '.join(filter(None, (each.repo, each.receipt)))}: {each.what}")
        verdict = "OK: the receipts agree with GitHub" if self.agrees else "The receipts and GitHub differ"
        yield f"{verdict}. Repositories checked: {len(self.repositories)}. Writes matched: {self.matched}."


async def reconcile(
    database: Database,
    ledger: Ledger,
    github: GitHubApp,
    kinds: Sequence[Audited],
    *,
    repo: str | None = None,
    since: datetime | None = None,
    now: datetime | None = None,
) -> Report:
    """Covers the App's repositories, and any others in which a receipt claims a write."""
    report, now = Report(), now or datetime.now(UTC)
    installed = {name.lower() for name in ([repo] if repo else await github.repositories())}
    async with database.read() as session:
        names = installed if repo else installed.union(await repositories(session))
    wide = since and since - _MARGIN
    for name in sorted(names):
        before = {each.kind: await _attempts(database, name, each.kind, wide) for each in kinds}
        if not any(before.values()) and name not in installed:
            continue
        try:
            period = partial(Period, github, Reads(github), (await github.identity()).login, name, wide)
            found = {each.kind: await each.writes(period(before[each.kind], before)) for each in kinds}
        except BadCredentials:
            raise
        except GitHubError as error:
            report.unchecked.append(Finding(name, str(error)))
            continue
        report.repositories.append(name)
        for kind, listed in found.items():
            writes = [write for write in listed if not (wide and write.at and write.at < wide)]
            # Read again: a write made meanwhile has its intent by now. Only what stood still may be judged.
            receipts = await _attempts(database, name, kind, wide)
            steady = {receipt.seq for receipt in before[kind]}
            paired = _pair(receipts, writes)
            report.matched += len(paired)
            for write in _unpaired(writes, paired, since):
                report.writes_without_receipt.append(Finding(name, write.words))
            for receipt in receipts:
                if receipt.seq in steady and not (since and began(receipt) < since):
                    await _judge(database, ledger, report, receipt, paired.get(receipt.id), writes, now)
    return report


async def _judge(
    database: Database,
    ledger: Ledger,
    report: Report,
    receipt: Receipt,
    write: Write | None,
    writes: Sequence[Write],
    now: datetime,
) -> None:
    def finding(what: str = "") -> Finding:
        return Finding((receipt.repo or "").lower(), f"{receipt.summary}{what}", receipt.id)

    if receipt.status == "started":  # the bot's own recovery gives it its outcome
        report.still_open.append(finding(f" (no outcome yet; {'' if write else 'not '}on GitHub)"))
    elif write is None and any(each.fits(receipt) for each in writes):  # another receipt has that write
        if receipt.status == "unknown":
            report.still_open.append(finding(" (another receipt accounts for the same write)"))
    elif receipt.status == "succeeded":
        if write is None and now - receipt.at < SILENCE_COUNTS_AFTER:
            report.still_open.append(finding(" (not in GitHub's lists yet; too recent to judge)"))
        elif write is None:
            report.receipts_without_write.append(finding())
    elif write:
        await _settle(database, ledger, receipt, "succeeded", write.evidence)
        report.settled.append(finding(" (succeeded)"))
    elif now - receipt.at >= SILENCE_COUNTS_AFTER:
        await _settle(database, ledger, receipt, "failed", {"error": "GitHub has no record of this write."})
        report.settled.append(finding(" (failed)"))
    else:
        report.still_open.append(finding(" (not on GitHub yet; too recent to settle)"))


def _pair(receipts: Sequence[Receipt], writes: Sequence[Write]) -> dict[str, Write]:
    """A receipt accounts for one write at most. Those that claim success choose first."""
    free: dict[object, list[Write]] = defaultdict(list)
    for write in writes:
        free[write.evidence[write.key]].append(write)
    paired = {}
    for receipt in sorted(receipts, key=lambda each: (each.status != "succeeded", each.seq)):
        has_evidence = receipt.status == "succeeded" and writes
        groups = [free[receipt.evidence.get(writes[0].key)]] if has_evidence else list(free.values())
        for group in groups:
            if found := next((write for write in group if write.fits(receipt)), None):
                group.remove(found)
                paired[receipt.id] = found
                break
    return paired


def _unpaired(writes: Sequence[Write], paired: dict[str, Write], since: datetime | None) -> list[Write]:
    taken = set(paired.values())
    return [each for each in writes if each not in taken and not (since and each.at and each.at < since)]


async def _attempts(database: Database, repo: str, kind: str, since: datetime | None) -> list[Receipt]:
    """The receipts of writes that did happen or may have."""
    pages = pages_of(database, Filter(repo=repo, kind=kind, since=since))
    return [
        each async for page in pages for each in page if each.status in ("succeeded", "unknown", "started")
    ]


async def _settle(database: Database, ledger: Ledger, receipt: Receipt, status: str, evidence: Json) -> None:
    """Repeats the `unknown` outcome with what GitHub says."""
    repeated: Json = {each.name: receipt.entries[-1].get(each.name) for each in fields(Draft)}
    repeated.update(status=status, evidence=evidence | {"settled_by": "reconcile"})
    async with database.transaction() as session:
        await ledger.append(session, Draft(**repeated))
