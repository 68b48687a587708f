"""Receipts and verdicts as text for a terminal. Every control character in them is spelled out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields

from bot.receipts.format import Json, fingerprint
from bot.receipts.receipt import Receipt, visible
from bot.receipts.story import details, story
from bot.receipts.verifier import Verifier

_HEADINGS = ("WHEN (UTC)", "RECEIPT", "STATUS", "REPOSITORY", "ASKED BY", "DECIDED BY", "ACTION")


def table(receipts: Sequence[Receipt], *, headings: bool = True) -> Iterator[str]:
    rows = [_HEADINGS, *([visible(cell or "-") for cell in _cells(each)] for each in receipts)]
    widths = [max(len(row[column]) for row in rows) for column in range(len(_HEADINGS) - 1)]
    for row in rows if headings else rows[1:]:
        yield "  ".join([*map(str.ljust, row, widths), row[-1]])


def telling(receipt: Receipt) -> Iterator[str]:
    yield visible(f"{receipt.id}: {receipt.summary}")
    places = {
        "on GitHub": receipt.url,
        "in Slack": receipt.link,
        "run": receipt.run,
        "thread": receipt.thread,
        "diff": receipt.shown.get("diff") and f"sayso audit show {receipt.id} --diff",
    }
    yield from _section("", [*story(receipt), *details(places)])
    masked = " (secrets are masked; the digest is of the original)" if receipt.redacted else ""
    yield from _section(f"Action{masked}", details({**receipt.action, "digest": receipt.digest}))
    yield from _section("Entries", [(str(entry["seq"]), _entry(entry)) for entry in receipt.entries])


def timeline(run: str, starts: Sequence[Json], receipts: Sequence[Receipt]) -> Iterator[str]:
    """`starts` are the run's own entries, and `receipts` are oldest first."""
    for entry in starts:
        facts = {key: entry.get(key) for key in ("at", "requester", "repo", "link")}
        yield from _section(visible(run), details(facts | entry.get("enabled", {})))
    yield ""
    yield from table(receipts) if receipts else ["Nothing in this run has a receipt."]


def verdict(verifier: Verifier, trusted: str, *, had_head: bool) -> Iterator[str]:
    if not verifier.entries:
        yield "There are no entries yet."
        return
    entries = f"{verifier.entries} {'entry' if verifier.entries == 1 else 'entries'}"
    yield f"OK: {entries} verified with the key {fingerprint(trusted)}."
    yield visible(f"Head: {verifier.head} ({verifier.last_at})")
    if verifier.rotations:
        yield f"Key handovers: {verifier.rotations}"
    for receipt, seq in verifier.open_intents.items():
        yield visible(f"Intent with no outcome: {receipt} (entry {seq})")
    if verifier.untracked_intents:
        yield f"{verifier.untracked_intents} more intents were not followed, because too many were open."
    if not had_head:
        yield "A cut-off end would not show. To rule one out, give --head the hash on a recent card."


def _section(title: str, lines: Iterable[tuple[str, str]]) -> Iterator[str]:
    yield from ("", title) if title else ("",)
    for label, text in lines:
        for number, line in enumerate(text.split("\n")):
            yield f"  {visible(label) if number == 0 else '':<15} {visible(line)}".rstrip()


def as_json(receipt: Receipt) -> Json:
    values = {field.name: getattr(receipt, field.name) for field in fields(receipt)}
    return values | {"at": receipt.entries[-1]["at"], "summary": receipt.summary, "url": receipt.url}


def _cells(receipt: Receipt) -> tuple[str | None, ...]:
    by = receipt.authority.get("by")
    clicked = receipt.authority.get("denied_by") or ",".join(receipt.approvers)
    decided = clicked or (by if by != "approval" else None)
    when = f"{receipt.at:%Y-%m-%d %H:%M:%S}"
    number = receipt.evidence.get("number")
    action = f"{receipt.summary} (#{number})" if number else receipt.summary
    action += f" ({receipt.outcome})" if receipt.errored else ""
    return when, receipt.id, receipt.status, receipt.repo, receipt.requester, decided, action


def _entry(entry: Json) -> str:
    return f"{entry['at']}  {entry['type']:<8}  {entry.get('status', ''):<10}  {entry['hash']}"
