"""What GitHub says that the App wrote."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from bot.receipts.format import Json
from bot.receipts.receipt import Receipt
from github_ops import Activity, Comment, GitHubApp, NotFound, Operation, PullRequest, Reads
from policies.secrets import MASK

# Each costs two requests from a rate limit that the running bot shares.
OTHER_PULL_REQUESTS = 100
_CLOCKS_DIFFER_SECONDS = 300


@dataclass(frozen=True, eq=False)
class Write:
    """`evidence` is what the write's receipt should hold."""

    kind: str
    at: datetime | None
    words: str
    evidence: Json
    branch: str = ""
    marker: str = ""

    def fits(self, receipt: Receipt) -> bool:
        action = receipt.action
        if receipt.kind != self.kind:
            return False
        on_branch = action.get("branch") == self.branch or MASK in action.get("branch", "")
        if self.kind == "push":
            return on_branch and self.evidence == {"sha": action.get("new"), "before": action.get("old")}
        if receipt.status == "succeeded":
            name = "id" if self.kind == "comment" else "number"
            return bool(receipt.evidence.get(name) == self.evidence[name])
        if self.kind == "comment":
            return self.marker.endswith(receipt.id)
        too_early = self.at and (began(receipt) - self.at).total_seconds() > _CLOCKS_DIFFER_SECONDS
        return on_branch and not too_early


def began(receipt: Receipt) -> datetime:
    intents = [entry for entry in receipt.entries if entry["type"] == "intent"]
    return datetime.fromisoformat(intents[0]["at"]) if intents else receipt.at


async def writes_in(github: GitHubApp, repo: str, since: datetime | None, commented: set[int]) -> list[Write]:
    """Oldest first within each kind. `commented` are pull requests that receipts say have a comment."""
    reads, login = Reads(github), (await github.identity()).login
    changes = [change for change in await reads.activity(repo, since=since) if change.actor == login]
    pulls = await reads.own_pull_requests(repo)
    comments = await _comments(github, repo, commented | {pull.number for pull in pulls})
    own = [comment for comment in comments if comment.author == login]
    writes = [*map(_push, changes[::-1]), *map(_pull_request, pulls[::-1]), *map(_comment, own)]
    return [write for write in writes if not (since and write.at and write.at < since)]


async def _comments(github: GitHubApp, repo: str, numbers: set[int]) -> list[Comment]:
    """On these pull requests and the most recently updated others, all with one token."""
    found = []
    async with github.token(repo, Operation.READ_PULL_REQUESTS) as token:
        api, root = token.api, f"/repos/{repo}"
        recent = await api.get(
            f"{root}/pulls",
            token.secret,
            state="all",
            sort="updated",
            direction="desc",
            per_page=OTHER_PULL_REQUESTS,
        )
        for number in sorted(numbers | {pull["number"] for pull in recent}):
            with suppress(NotFound):  # a receipt that names it is then reported
                talk = api.pages(f"{root}/issues/{number:d}/comments", token.secret)
                found += [Comment.parse("conversation", number, item) async for item in talk]
                lines = api.pages(f"{root}/pulls/{number:d}/comments", token.secret)
                found += [Comment.parse("line", number, item) async for item in lines]
    return found


def _push(change: Activity) -> Write:
    words = (
        f"{change.kind.replace('_', ' ')} on {change.branch} ({(change.after or change.before or '')[:7]})"
    )
    return Write("push", change.at, words, {"sha": change.after, "before": change.before}, change.branch)


def _pull_request(pull: PullRequest) -> Write:
    evidence = {"number": pull.number, "url": pull.url}
    return Write("pull_request", pull.created_at, f"pull request {pull.url}", evidence, pull.branch)


def _comment(comment: Comment) -> Write:
    evidence = {"id": comment.id, "url": comment.url}
    return Write(
        "comment", comment.created_at, f"comment {comment.url}", evidence, marker=comment.marker or ""
    )
