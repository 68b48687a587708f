"""The chain as CSV, an entry to a row, with nothing in it that a spreadsheet would run."""

import csv
import json
import re
from collections.abc import Iterable
from typing import Any, TextIO

from bot.errors import SaysoError
from bot.receipts.receipt import summarise, visible

HEADINGS = (
    *("seq", "at", "type", "receipt", "run", "thread", "requester", "repo", "kind", "status", "summary"),
    *("decided_by", "approvers", "denied_by", "url", "action", "digest", "redacted", "token", "evidence"),
    *("shown", "enabled", "link", "hash"),
)
_LONGEST_CELL = 32_000  # Excel's limit is 32,767
# Where lists are separated by semicolons, a spreadsheet starts a new cell at each.
_FORMULA = re.compile(r"""(^|;)(?=[ "]{0,64}[=+\-@＝＋－＠])""")


def write_csv(lines: Iterable[str], out: TextIO) -> None:
    writer = csv.writer(out)
    writer.writerow(HEADINGS)
    for number, line in enumerate(lines, 1):
        try:
            entry = json.loads(line)
            authority = entry.get("authority") or {}
            entry |= {
                "summary": summarise(entry["action"]) if entry.get("action") else None,
                "decided_by": authority.get("by"),
                "approvers": " ".join(map(str, authority.get("approvers") or ())),
                "denied_by": authority.get("denied_by"),
                "url": (entry.get("evidence") or {}).get("url"),
            }
        except (ValueError, AttributeError, TypeError):
            raise SaysoError(f"Entry {number} is damaged. `sayso audit verify` says how.") from None
        writer.writerow([cell(entry.get(heading)) for heading in HEADINGS])


def cell(value: Any) -> str:
    if value is None:
        return ""
    text = visible(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).strip()
    text = _FORMULA.sub(r"\1'", text)
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"
