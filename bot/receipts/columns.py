"""The columns that an entry is found by. They are not signed, so verifying checks them against the line."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

_COPIED = ("type", "receipt", "run", "thread", "requester", "kind")
_LONGEST = 400  # Postgres refuses to index much more

COLUMNS = (*_COPIED, "seq", "hash", "signer", "at", "people", "repo", "status")


def columns_of(entry: Mapping[str, Any]) -> tuple[Any, ...]:
    """In the order of `COLUMNS`."""
    authority = entry.get("authority") or {}
    people = (entry.get("requester"), *(authority.get("approvers") or ()), authority.get("denied_by"))
    return (
        *[_text(entry.get(name)) for name in _COPIED],
        entry["seq"],
        entry["hash"],
        entry["key"],
        datetime.fromisoformat(entry["at"]).timestamp(),
        _text(" ".join(sorted({str(person) for person in people if person}))),
        _text(str(entry.get("repo", "")).lower()),
        "started" if entry["type"] == "intent" else _text(entry.get("status")),
    )


def _text(value: Any) -> str | None:
    return str(value).replace("\0", "\ufffd")[:_LONGEST] if value else None
