"""Receipts as text for a terminal. Every control character in them is spelled out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields

from bot.receipts.receipt import Json, Receipt, visible
from bot.receipts.story import details, story

_HEADINGS = ("WHEN (UTC)", "RECEIPT", "STATUS", "REPOSITORY", "ASKED BY", "DECIDED BY", "ACTION")


def table(receipts: Sequence[Receipt], *, headings: bool = True) -> Iterator[str]:
    rows = [_HEADINGS, *([visible(cell or "-") for cell in _cells(each)] for each in receipts)]
    widths = [max(len(row[column]) for row in rows) for column in range(len(_HEADINGS) - 1)]
    for row in rows if headings else rows[1:]:
        yield "  ".join([*map(str.ljust, row, widths), row[-1]])


def telling(receipt: Receipt) -> Iterator[str]:
    yield visible(f"{receipt.id}: {receipt.summary}")
    places = {"link": receipt.url, "run": receipt.run, "thread": receipt.link or receipt.thread}
    yield from section("", [*story(receipt), *details(places)])
    masked = " (secrets are masked; the digest is of the original)" if receipt.redacted else ""
    yield from section(f"Action{masked}", details({**receipt.action, "digest": receipt.digest}))
    yield from section("Entries", [(str(entry["seq"]), _entry(entry)) for entry in receipt.entries])


def section(title: str, lines: Iterable[tuple[str, str]]) -> Iterator[str]:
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
    return when, receipt.id, receipt.status, receipt.repo, receipt.requester, decided, receipt.summary


def _entry(entry: Json) -> str:
    return f"{entry['at']}  {entry['type']:<8}  {entry.get('status', ''):<10}  {entry['hash']}"
