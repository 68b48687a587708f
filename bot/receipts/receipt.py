"""A receipt: the entries of one action, folded into what a person asks about it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from bot.receipts.format import Json
from policies.actions import describe

STATUSES = ("succeeded", "failed", "unknown", "started", "approved", "denied", "expired", "superseded")
SUMMARY_CHARACTERS = 160


@dataclass(frozen=True)
class Receipt:
    """`status`, `at`, `seq` and `evidence` are the latest entry's. `started` is an intent with no outcome."""

    id: str
    kind: str
    status: str
    at: datetime
    seq: int
    requester: str | None
    approvers: tuple[str, ...]
    run: str | None
    thread: str | None
    repo: str | None
    link: str | None
    digest: str | None
    action: Json
    authority: Json
    token: Json
    shown: Json
    evidence: Json
    redacted: bool
    entries: tuple[Json, ...]

    @classmethod
    def fold(cls, entries: Sequence[Json]) -> Self:
        """`entries` are one receipt's, oldest first."""
        known = {name: value for entry in entries for name, value in entry.items() if value}
        last = entries[-1]
        return cls(
            id=last["receipt"],
            kind=known.get("kind", ""),
            status="started" if last["type"] == "intent" else last.get("status", ""),
            at=datetime.fromisoformat(last["at"]),
            seq=last["seq"],
            requester=known.get("requester"),
            approvers=tuple(known.get("authority", {}).get("approvers") or ()),
            run=known.get("run"),
            thread=known.get("thread"),
            repo=known.get("repo"),
            link=known.get("link"),
            digest=known.get("digest"),
            action=known.get("action", {}),
            authority=known.get("authority", {}),
            token=known.get("token", {}),
            shown=known.get("shown", {}),
            evidence=last.get("evidence", {}),
            redacted=known.get("redacted", False),
            entries=tuple(entries),
        )

    @property
    def summary(self) -> str:
        return summarise(self.action or {"kind": self.kind})

    @property
    def tokens(self) -> list[Json]:
        """The scope of each token that was tried. A wider one has an intent of its own."""
        return [entry["token"] for entry in self.entries if entry["type"] == "intent" and entry.get("token")]

    @property
    def had_card(self) -> bool:
        """False if a preference or the policy allowed it, so that nobody was shown anything."""
        return self.authority.get("by") not in ("preference", "policy")

    @property
    def url(self) -> str | None:
        """Where the result can be seen, such as the pull request."""
        return web_address(self.evidence.get("url") or self.shown.get("pull_request"))

    @property
    def errored(self) -> bool:
        """Whether it is a command or tool call that ran, and ended with an error."""
        return self.status == "succeeded" and bool(
            self.evidence.get("exit_code") or self.evidence.get("is_error")
        )

    @property
    def outcome(self) -> str:
        """Its status for people, to whom a command that exited with 1 has not succeeded."""
        if not self.errored:
            return self.status
        return f"exit code {code}" if (code := self.evidence.get("exit_code")) else "error"

    @property
    def people(self) -> set[str]:
        return set(filter(None, (self.requester, self.authority.get("denied_by"), *self.approvers)))


def web_address(value: Any) -> str | None:
    """The value, if it is safe to make a link of."""
    return value if isinstance(value, str) and re.fullmatch(r"https?://[!#-;=?-{}~]+", value) else None


def summarise(action: Mapping[str, Any]) -> str:
    """One line of plain text on an action. It holds people's words: escape it for wherever it goes."""
    line = visible(" ".join(describe(action)[: SUMMARY_CHARACTERS * 20].split()))
    return line if len(line) <= SUMMARY_CHARACTERS else line[: SUMMARY_CHARACTERS - 1] + "…"


def visible(text: str, keep: str = "") -> str:
    """Spells out the characters that could move a cursor, reorder text or hide in it."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else c.encode("unicode_escape").decode() for c in text)
