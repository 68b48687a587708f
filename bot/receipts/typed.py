"""Filters as people type them, at the command line or in the viewer."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from bot.config import parse_duration, parse_repo
from bot.errors import ConfigError
from bot.receipts.query import Filter
from bot.receipts.receipt import STATUSES
from policies.actions import action_types

KINDS: tuple[str, ...] = tuple(action_types())
FILTER_STATUSES = (STATUSES[0], "errored", *STATUSES[1:])
FIELDS = ("repo", "person", "kind", "status", "run", "thread", "since", "until")
_OTHER_WORDS = {"pr": "pull_request", "command": "bash", "success": "succeeded", "failure": "failed"}


def parse_filter(typed: Mapping[str, str | None], prefix: str = "") -> Filter:
    """Blank means any. Raises ConfigError naming the field, with `prefix` before it."""
    values = {}
    for name in FIELDS:
        if text := (typed.get(name) or "").strip():
            try:
                values[name] = _parse(name, text)
            except ValueError as error:
                raise ConfigError(f"{prefix}{name} {error}; it was {text[:80]!r}.") from None
    wanted = Filter(**values)  # type: ignore[arg-type]
    if wanted.since and wanted.until and wanted.since >= wanted.until:
        raise ConfigError(f"{prefix}since must be earlier than {prefix}until. Swap them.")
    return wanted


def _parse(name: str, text: str) -> str | datetime:
    if len(text) > 400 or not text.isprintable():
        raise ValueError("must be one short line of text")
    match name:
        case "repo":
            return parse_repo(text)
        case "person":
            if found := re.fullmatch(r"<?@?([UW][A-Z0-9_]+|[uw]\d\w*)(?:\|[^>]*)?>?", text):
                return found[1].upper()
            raise ValueError("must be a Slack member id, such as U0123. A profile's menu has Copy member ID")
        case "kind":
            return _one_of(KINDS, text)
        case "status":
            return _one_of(FILTER_STATUSES, re.sub(r"(?i)^(?:exit code \d+|errors?)$", "errored", text))
        case "since" | "until":
            return _moment(text, end_of_day=name == "until")
        case _:
            return text


def _one_of(choices: Sequence[str], text: str) -> str:
    word = re.sub(r"[\s-]+", "_", text.lower())
    word = _OTHER_WORDS.get(word, word)
    if word not in choices:
        raise ValueError(f"must be one of {', '.join(choices)}")
    return word


def _moment(text: str, *, end_of_day: bool) -> datetime:
    now = datetime.now(UTC)
    with suppress(ValueError):
        return now - parse_duration(text.lower().removesuffix("ago"))
    days = {"today": now.date(), "yesterday": now.date() - timedelta(days=1)}
    with suppress(ValueError, OverflowError):
        day = days.get(text.lower()) or date.fromisoformat(text)
        return datetime(day.year, day.month, day.day, tzinfo=UTC) + timedelta(days=end_of_day)
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text.upper().removesuffix("UTC").strip())
        if end_of_day and (shown := re.fullmatch(r"(?i)[\d-]{10} \d\d:\d\d(:\d\d)?(?: UTC)?", text)):
            moment += timedelta(seconds=1 if shown[1] else 60)  # as a row shows it, so that row is included
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise ValueError(
        "must be an age such as 7d, a date such as 2026-03-31, or a time such as 2026-03-31T14:00Z"
    )
