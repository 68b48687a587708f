"""What GitHub says that the App wrote. Each kind of mutation lists its own writes in these terms."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from bot.receipts.format import Json
from bot.receipts.receipt import Receipt
from github_ops import Comment, GitHubApp, Issue, NotFound, Operation, PullRequest, Reads
from github_ops.issues import Issues
from policies.secrets import MASK

OTHERS = 100  # pull requests, and issues: each costs requests from a rate limit that the running bot shares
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
    all_receipts: Mapping[str, list[Receipt]] = field(default_factory=dict)  # by kind

    async def may(self, operation: Operation) -> bool:
        """Whether to look. An App that may not read a kind cannot write it, though it once may have."""
        return bool(self.receipts) or (await self.github.installation(self.repo)).allows(operation)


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


async def subjects(period: Period) -> list[Issue | PullRequest]:
    """Where to look: the App's pull requests, what receipts name, and the others that changed last."""
    issues, repo = Issues(period.github), period.repo
    listed = [*await period.reads.own_pull_requests(repo), *await issues.recent(repo, OTHERS)]
    found: dict[int, Issue | PullRequest] = {subject.number: subject for subject in listed}
    for number in {each.action["number"] for each in period.receipts if "number" in each.action} - {*found}:
        with suppress(NotFound):  # a receipt that names it is then reported
            found[number] = await issues.get(repo, number)
    return [found[number] for number in sorted(found)]


def marked_write(noun: str, written: Comment | Issue) -> Write:
    """For one that has its receipt's id hidden in it."""

    def carries_its_id(receipt: Receipt) -> bool:
        return (written.marker or "").endswith(receipt.id)

    key, value = ("id", written.id) if isinstance(written, Comment) else ("number", written.number)
    return Write(
        written.created_at, f"{noun} {written.url}", {key: value, "url": written.url}, key, carries_its_id
    )


def began(receipt: Receipt) -> datetime:
    intents = [entry for entry in receipt.entries if entry["type"] == "intent"]
    return datetime.fromisoformat(intents[0]["at"]) if intents else receipt.at


def is_on_branch(receipt: Receipt, branch: str) -> bool:
    return bool(receipt.action.get("branch") == branch or MASK in receipt.action.get("branch", ""))


def may_follow(written_at: datetime | None, receipt: Receipt) -> bool:
    """Whether a write is late enough to have come from this receipt's attempt."""
    return not written_at or (began(receipt) - written_at).total_seconds() <= _CLOCKS_DIFFER_SECONDS
