"""Questions to GitHub. Those about one repository share one read token."""

import math
from datetime import datetime
from urllib.parse import quote

from github_ops.api import Rejected
from github_ops.app import GitHubApp
from github_ops.checks import MAX_LOG_DOWNLOAD, MAX_LOGS, read_checks
from github_ops.errors import EmptyRepository, NotFound, NotInstalled
from github_ops.git import remote
from github_ops.job_logs import LOG_TAIL
from github_ops.names import check_branch, check_login, check_object_id
from github_ops.records import Access, Activity, Checks, Comment, Feedback, PullRequest, Repository
from github_ops.renames import led_to_by
from github_ops.rules import rules_on
from github_ops.tokens import Operation, Token

__all__ = ["LOG_TAIL", "MAX_LOGS", "MAX_LOG_DOWNLOAD", "Reads", "head_of"]


class Reads:
    def __init__(self, app: GitHubApp) -> None:
        self._app = app

    async def repository(self, repo: str) -> Repository:
        """The one that has this name, or else last had it. Raises `NotInstalled` unless the App sees it."""
        try:
            item = await (await self._app.read_token(repo, Operation.READ_METADATA, as_written=True)).get()
        except NotInstalled:
            moved = self._app.renamed.get(repo.lower()) or await led_to_by(self._app, repo)
            item = await (await self._app.read_token(moved, Operation.READ_METADATA)).get()
        return Repository(
            name=item["full_name"],
            default_branch=item["default_branch"],
            private=item.get("private", True),
            archived=item.get("archived", False),
            url=item.get("html_url") or f"{self._app.server_url}/{item['full_name']}",
            id=item["id"],
        )

    async def access(self, repo: str, login: str) -> Access:
        """What a person may do there. A failed look-up raises; it never gives a guess."""
        path = f"/collaborators/{quote(check_login(login))}/permission"
        token = await self._app.read_token(repo, Operation.READ_METADATA)
        try:
            level: Access = (await token.get(path))["permission"]
        except NotFound:
            return "none"
        return level if level in ("admin", "write", "read") else "none"

    async def branch_head(self, repo: str, branch: str, *, expected: str | None = None) -> str | None:
        """Give `expected` after a push: see `head_of`."""
        return await head_of(await self._app.read_token(repo, Operation.READ_CONTENTS), branch, expected)

    async def branch_rules(self, repo: str, branch: str) -> frozenset[str]:
        """The types of the ruleset rules on a branch, which need not exist: `required_signatures`, ..."""
        token = await self._app.read_token(repo, Operation.READ_METADATA)
        return frozenset(rule["type"] for rule in await rules_on(token, branch))

    async def pull_request(self, repo: str, number: int) -> PullRequest:
        token = await self._app.read_token(repo, Operation.READ_PULL_REQUESTS)
        if (item := await token.find(f"/pulls/{number:d}")) is None:
            raise NotFound(f"{repo} has no pull request #{number}. Check the number.")
        return PullRequest.parse(item)

    async def find_pull_request(self, repo: str, branch: str) -> PullRequest | None:
        """The branch's open pull request, or else its newest."""
        head = f"{self._app.current_name(repo).partition('/')[0]}:{check_branch(branch)}"
        token = await self._app.read_token(repo, Operation.READ_PULL_REQUESTS)
        found = [PullRequest.parse(item) async for item in token.pages("/pulls", head=head, state="all")]
        return max(found, key=lambda pull: (pull.state == "open", pull.number), default=None)

    async def find_comment(self, repo: str, number: int, marker: str) -> Comment | None:
        """The App's own comment with this marker. One that someone else copied does not count."""
        return next((c for c in await self.own_comments(repo, number) if c.marker == marker), None)

    async def discussion(self, repo: str, number: int) -> list[Comment]:
        """A pull request's reviews, comments on lines and conversation, oldest first."""
        token = await self._app.read_token(repo, Operation.READ_PULL_REQUESTS)
        path = f"/pulls/{number:d}/reviews"
        reviews = [Comment.parse("review", number, item) async for item in token.pages(path)]
        comments = await _comments(token, number)
        # Each comment on a line makes an empty review, which says nothing.
        comments += [r for r in reviews if r.verdict != "pending" and (r.body or r.verdict != "commented")]
        comments.sort(key=lambda comment: comment.created_at.timestamp() if comment.created_at else 0)
        return comments

    async def feedback(self, repo: str, number: int, page: int = 1, per_page: int = 30) -> Feedback:
        """One page of the `discussion`. A page out of range gives the nearest."""
        comments = await self.discussion(repo, number)
        pages = max(1, math.ceil(len(comments) / per_page))
        page = min(max(page, 1), pages)
        return Feedback(tuple(comments[(page - 1) * per_page : page * per_page]), page, pages, len(comments))

    async def ci_logs(self, repo: str, commit: str) -> Checks:
        """A commit's check runs and statuses, with log excerpts for the first `MAX_LOGS` failures."""
        return await read_checks(self._app, repo, commit)

    async def activity(
        self, repo: str, *, branch: str | None = None, since: datetime | None = None
    ) -> list[Activity]:
        """Everyone's changes to branches, newest first. The App's have `AppIdentity.login` as `actor`."""
        query = {"ref": f"refs/heads/{check_branch(branch)}"} if branch else {}
        found = []
        token = await self._app.read_token(repo, Operation.READ_CONTENTS)
        async for item in token.pages("/activity", **query):
            change = Activity.parse(item)
            if since and change.at and change.at < since:
                break
            found.append(change)
        return found

    async def own_pull_requests(self, repo: str, *, since: datetime | None = None) -> list[PullRequest]:
        """The pull requests that the App opened, newest first."""
        login, found = (await self._app.identity()).login, []
        token = await self._app.read_token(repo, Operation.READ_PULL_REQUESTS)
        async for item in token.pages("/pulls", state="all", sort="created", direction="desc"):
            pull = PullRequest.parse(item)
            if since and pull.created_at and pull.created_at < since:
                break
            if pull.author == login:
                found.append(pull)
        return found

    async def own_comments(self, repo: str, number: int) -> list[Comment]:
        """The App's comments and replies on one pull request."""
        login = (await self._app.identity()).login
        token = await self._app.read_token(repo, Operation.READ_PULL_REQUESTS)
        return [comment for comment in await _comments(token, number) if comment.author == login]


async def head_of(token: Token, branch: str, expected: str | None = None) -> str | None:
    """The REST API can lag behind a push, so an answer other than `expected` is checked with git."""
    try:
        ref = await token.find(f"/git/ref/heads/{quote(check_branch(branch))}")
    except Rejected as error:
        if error.status == 409:
            raise EmptyRepository(token.repo) from None
        raise
    head = check_object_id(ref["object"]["sha"]) if ref else None
    if expected in (None, head):
        return head
    return (await remote.refs(token, "--heads", f"refs/heads/{branch}")).get(f"refs/heads/{branch}")


async def _comments(token: Token, number: int) -> list[Comment]:
    talk = [item async for item in token.pages(f"/issues/{number:d}/comments")]
    lines = [item async for item in token.pages(f"/pulls/{number:d}/comments")]
    return [
        *(Comment.parse("conversation", number, item) for item in talk),
        *(Comment.parse("line", number, item) for item in lines),
    ]
