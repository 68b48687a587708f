"""Reading an issue or a pull request by its number, which does not say which of the two it is."""

from contextlib import suppress
from datetime import datetime

from github_ops.api import Rejected
from github_ops.app import GitHubApp
from github_ops.errors import MissingPermission, NotFound
from github_ops.reads import Reads
from github_ops.records import Comment, Issue, PullRequest
from github_ops.tokens import Operation


class NoSuchNumber(NotFound):
    """There never was such an issue or pull request."""


class Issues:
    def __init__(self, app: GitHubApp) -> None:
        self._app = app
        self._reads = Reads(app)

    async def get(self, repo: str, number: int) -> Issue | PullRequest:
        """A pull request is tried first, because reading one needs no `issues` permission."""
        token = await self._app.read_token(repo, Operation.READ_PULL_REQUESTS)
        if pull := await token.find(f"/pulls/{number:d}"):
            return PullRequest.parse(pull)
        return await self.issue(repo, number)

    async def issue(self, repo: str, number: int) -> Issue:
        token = await self._app.read_token(repo, Operation.READ_ISSUES)
        try:
            item = await token.find(f"/issues/{number:d}")
        except Rejected as error:
            if error.status != 410:
                raise
            raise NotFound(f"{repo}#{number} was deleted, or {repo} has turned issues off.") from None
        if item is None:
            raise NoSuchNumber(f"{repo} has no issue or pull request #{number}. Check the number.")
        issue = Issue.parse(item)
        # GitHub redirects to a transferred issue, and whoever asked may not be a reader of its new home.
        if not issue.url.lower().endswith(f"/{repo.lower()}/issues/{number}"):
            raise NotFound(f"{repo}#{number} was moved to another repository. Use its new link.")
        return issue

    async def discussion(self, repo: str, subject: Issue | PullRequest) -> list[Comment]:
        """Its comments and, of a pull request, its reviews, oldest first."""
        if isinstance(subject, PullRequest):
            return await self._reads.discussion(repo, subject.number)
        token = await self._app.read_token(repo, Operation.READ_ISSUES)
        listed = token.pages(f"/issues/{subject.number:d}/comments")
        return [Comment.parse("conversation", subject.number, item) async for item in listed]

    async def reviews(self, repo: str, number: int) -> list[Comment]:
        """A pull request's, less the empty ones that GitHub wraps around single comments on lines."""
        token = await self._app.read_token(repo, Operation.READ_PULL_REQUESTS)
        listed = [
            Comment.parse("review", number, item) async for item in token.pages(f"/pulls/{number:d}/reviews")
        ]
        return [review for review in listed if review.body or review.verdict != "commented"]

    async def recent(self, repo: str, most: int) -> list[Issue | PullRequest]:
        """Up to `most` of each sort that changed last. Issues only if the App may read them."""
        query: dict[str, str | int] = {
            "state": "all",
            "sort": "updated",
            "direction": "desc",
            "per_page": most,
        }
        token = await self._app.read_token(repo, Operation.READ_PULL_REQUESTS)
        found: list[Issue | PullRequest] = [*map(PullRequest.parse, await token.get("/pulls", **query))]
        with suppress(MissingPermission):
            token = await self._app.read_token(repo, Operation.READ_ISSUES)
            found += [
                Issue.parse(item)
                for item in await token.get("/issues", **query)
                if "pull_request" not in item
            ]
        return found

    async def own_comments(self, repo: str, number: int) -> list[Comment]:
        """The App's comments and reviews there."""
        login = (await self._app.identity()).login
        comments = await self.discussion(repo, await self.get(repo, number))
        return [comment for comment in comments if comment.author == login]

    async def find_own_comment(self, repo: str, number: int, marker: str) -> Comment | None:
        """One that someone else copied the marker into does not count."""
        return next((each for each in await self.own_comments(repo, number) if each.marker == marker), None)

    async def own(self, repo: str, *, since: datetime | None = None) -> list[Issue]:
        """The issues that the App created, newest first."""
        login, found = (await self._app.identity()).login, []
        token = await self._app.read_token(repo, Operation.READ_ISSUES)
        async for item in token.pages("/issues", creator=login, state="all"):
            issue = Issue.parse(item)
            if since and issue.created_at and issue.created_at < since:
                break
            if issue.author == login and "pull_request" not in item:
                found.append(issue)
        return found

    async def find_own(self, repo: str, marker: str) -> Issue | None:
        return next((issue for issue in await self.own(repo) if issue.marker == marker), None)

    async def are_enabled(self, repo: str) -> bool:
        token = await self._app.read_token(repo, Operation.READ_METADATA)
        return bool((await token.get()).get("has_issues", True))
