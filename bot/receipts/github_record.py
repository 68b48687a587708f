"""What GitHub says that the App wrote. Each kind of mutation lists its own writes in these terms."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime

from bot.receipts.format import Json
from bot.receipts.receipt import Receipt
from github_ops import GitHubApp, Reads
from policies.secrets import MASK

_CLOCKS_DIFFER_SECONDS = 300


@dataclass(frozen=True)
class Period:
    """What to list. `login` is the App's, and `receipts` are those of the kind that claim a write."""

    github: GitHubApp
    reads: Reads
    login: str
    repo: str
    since: datetime | None
    receipts: list[Receipt]


@dataclass(frozen=True, eq=False)
class Write:
    """`evidence` is what its receipt should hold, and `key` names the item of that which identifies it.

    `could_be` recognises a receipt that has no evidence. If `strict`, every receipt must pass it.
    """

    at: datetime | None
    words: str
    evidence: Json
    key: str
    could_be: Callable[[Receipt], bool]
    strict: bool = False

    def fits(self, receipt: Receipt) -> bool:
        if receipt.status == "succeeded" and not self.strict:
            return bool(receipt.evidence.get(self.key) == self.evidence[self.key])
        return self.could_be(receipt)


@dataclass(frozen=True)
class Audited:
    """`writes` gives the oldest first."""

    kind: str
    writes: Callable[[Period], Awaitable[list[Write]]]


def began(receipt: Receipt) -> datetime:
    intents = [entry for entry in receipt.entries if entry["type"] == "intent"]
    return datetime.fromisoformat(intents[0]["at"]) if intents else receipt.at


def is_on_branch(receipt: Receipt, branch: str) -> bool:
    return bool(receipt.action.get("branch") == branch or MASK in receipt.action.get("branch", ""))


def may_follow(written_at: datetime | None, receipt: Receipt) -> bool:
    """Whether a write is late enough to have come from this receipt's attempt."""
    return not written_at or (began(receipt) - written_at).total_seconds() <= _CLOCKS_DIFFER_SECONDS
