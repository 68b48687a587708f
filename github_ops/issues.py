"""Reading an issue or a pull request by its number, which does not say which of the two it is."""

from datetime import datetime

from github_ops.api import Rejected
from github_ops.app import GitHubApp
from github_ops.errors import NotFound
from github_ops.reads import Reads
from github_ops.records import Comment, Issue, PullRequest
from github_ops.tokens import Operation


class Issues:
    def __init__(self, app: GitHubApp) -> None:
        self._app = app
        self._reads = Reads(app)

    async def get(self, repo: str, number: int) -> Issue | PullRequest:
        """A pull request is tried first, because reading one needs no `issues` permission."""
        try:
            return await self._reads.pull_request(repo, number)
        except NotFound:
            return await self.issue(repo, number)

    async def issue(self, repo: str, number: int) -> Issue:
        async with self._app.token(repo, Operation.READ_ISSUES) as token:
            try:
                issue = Issue.parse(await token.api.get(f"/repos/{repo}/issues/{number:d}", token.secret))
            except NotFound:
                raise NotFound(f"{repo} has no issue or pull request #{number}. Check the number.") from None
            except Rejected as error:
                if error.status != 410:
                    raise
                raise NotFound(f"{repo}#{number} was deleted, or {repo} has turned issues off.") from None
        # GitHub redirects to a transferred issue, and whoever asked may not be a reader of its new home.
        if not issue.url.lower().endswith(f"/{repo.lower()}/issues/{number}"):
            raise NotFound(f"{repo}#{number} was moved to another repository. Use its new link.")
        return issue

    async def discussion(self, repo: str, subject: Issue | PullRequest) -> list[Comment]:
        """Its comments and, of a pull request, its reviews, oldest first."""
        if isinstance(subject, PullRequest):
            return await self._reads.discussion(repo, subject.number)
        async with self._app.token(repo, Operation.READ_ISSUES) as token:
            listed = token.api.pages(f"/repos/{repo}/issues/{subject.number:d}/comments", token.secret)
            return [Comment.parse("conversation", subject.number, item) async for item in listed]

    async def find_own_comment(self, repo: str, number: int, marker: str) -> Comment | None:
        """The App's comment or review with this marker. One that someone else copied does not count."""
        login, comments = (
            (await self._app.identity()).login,
            await self.discussion(repo, await self.get(repo, number)),
        )
        return next((each for each in comments if (each.author, each.marker) == (login, marker)), None)

    async def own(self, repo: str, *, since: datetime | None = None) -> list[Issue]:
        """The issues that the App created, newest first."""
        login, found = (await self._app.identity()).login, []
        async with self._app.token(repo, Operation.READ_ISSUES) as token:
            path = f"/repos/{repo}/issues"
            async for item in token.api.pages(path, token.secret, creator=login, state="all"):
                issue = Issue.parse(item)
                if since and issue.created_at and issue.created_at < since:
                    break
                if issue.author == login and "pull_request" not in item:
                    found.append(issue)
        return found

    async def find_own(self, repo: str, marker: str) -> Issue | None:
        return next((issue for issue in await self.own(repo) if issue.marker == marker), None)

    async def are_enabled(self, repo: str) -> bool:
        async with self._app.token(repo, Operation.READ_METADATA) as token:
            return bool((await token.api.get(f"/repos/{repo}", token.secret)).get("has_issues", True))
