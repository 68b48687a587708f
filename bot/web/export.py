"""What a filter shows, as a download: a row for each receipt, with no limit on their number."""

import asyncio
import csv
import io
import json
from collections.abc import AsyncIterator, Callable, Iterable, Sequence

from bot.receipts import Filter, Receipt, story
from bot.receipts.query import pages_of
from bot.receipts.spreadsheet import cell
from bot.receipts.terminal import as_json
from bot.store import Database
from bot.web.access import Access

FORMATS = {"csv": "text/csv", "jsonl": "application/jsonl"}
HEADINGS = (
    *("at", "receipt", "repo", "kind", "status", "exit_code", "summary", "requester", "asked_by", "decision"),
    *("url", "link", "run"),
)
_PAGE = 200


async def exported(database: Database, access: Access, wanted: Filter, format: str) -> AsyncIterator[bytes]:
    if format == "csv":
        yield _csv([HEADINGS]).encode("utf-8-sig")  # Excel takes a file with no mark for Windows-1252
    async for page in pages_of(database, wanted, _PAGE):
        name = await access.names({user for receipt in page for user in receipt.people})
        yield (await asyncio.to_thread(_lines, page, name, format)).encode(errors="replace")


def _lines(receipts: Sequence[Receipt], name: Callable[[str], str], format: str) -> str:
    if format == "jsonl":
        return "".join(json.dumps(as_json(receipt)) + "\n" for receipt in receipts)
    return _csv(
        (
            *(
                each.entries[-1]["at"],
                each.id,
                each.repo,
                each.kind,
                each.status,
                each.evidence.get("exit_code"),
            ),
            *(
                each.summary,
                each.requester,
                each.requester and name(each.requester),
                story.decision(each, name),
            ),
            *(each.url, each.link, each.run),
        )
        for each in receipts
    )


def _csv(rows: Iterable[Sequence[object]]) -> str:
    out = io.StringIO()
    csv.writer(out).writerows([cell(value) for value in row] for row in rows)
    return out.getvalue()
