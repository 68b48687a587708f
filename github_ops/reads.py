"""Questions to GitHub. Each mints its own read token and revokes it."""

import math
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any
from urllib.parse import quote

from github_ops.api import Rejected
from github_ops.app import GitHubApp
from github_ops.errors import EmptyRepository, GitHubError, MissingPermission, NotFound
from github_ops.names import check_branch, check_login, check_object_id
from github_ops.records import (
    Access,
    Activity,
    Checks,
    Comment,
    FailedCheck,
    Feedback,
    PullRequest,
    Repository,
)
from github_ops.tokens import PERMISSIONS, Operation, Token

MAX_LOGS = 5
LOG_TAIL = 8_000
MAX_LOG_DOWNLOAD = 64 * 1024 * 1024
_PASSING = ("success", "neutral", "skipped")
_LOG_NOISE = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z |\x1b\[[0-9;]*[A-Za-z]|\r", re.MULTILINE)


class Reads:
    def __init__(self, app: GitHubApp) -> None:
        self._app = app

    async def repository(self, repo: str) -> Repository:
        """Raises `NotInstalled` unless the App can see it."""
        async with self._token(repo, Operation.READ_METADATA) as token:
            item = await _get(token, "")
        return Repository(
            name=item["full_name"],
            default_branch=item["default_branch"],
            private=item.get("private", True),
            archived=item.get("archived", False),
            url=item.get("html_url") or f"{self._app.server_url}/{item['full_name']}",
        )

    async def access(self, repo: str, login: str) -> Access:
        """What a person may do there. A failed look-up raises; it never gives a guess."""
        path = f"/collaborators/{quote(check_login(login))}/permission"
        async with self._token(repo, Operation.READ_METADATA) as token:
            try:
                level: Access = (await _get(token, path))["permission"]
            except NotFound:
                return "none"
        return level if level in ("admin", "write", "read") else "none"

    async def branch_head(self, repo: str, branch: str) -> str | None:
        async with self._token(repo, Operation.READ_CONTENTS) as token:
            return await head_of(token, branch)

    async def branch_rules(self, repo: str, branch: str) -> frozenset[str]:
        """The types of the ruleset rules on a branch, which need not exist: `required_signatures`, ..."""
        path = f"/rules/branches/{quote(check_branch(branch))}"
        async with self._token(repo, Operation.READ_METADATA) as token:
            try:
                return frozenset([rule["type"] async for rule in _pages(token, path)])
            except NotFound:  # a server without rulesets
                return frozenset()
            except Rejected as error:
                if "upgrade" in error.detail.lower():  # a plan without rulesets
                    return frozenset()
                raise

    async def pull_request(self, repo: str, number: int) -> PullRequest:
        async with self._token(repo, Operation.READ_PULL_REQUESTS) as token:
            return PullRequest.parse(await _get(token, f"/pulls/{number:d}"))

    async def find_pull_request(self, repo: str, branch: str) -> PullRequest | None:
        """The branch's open pull request, or else its newest."""
        head = f"{repo.partition('/')[0]}:{check_branch(branch)}"
        async with self._token(repo, Operation.READ_PULL_REQUESTS) as token:
            found = [PullRequest.parse(i) async for i in _pages(token, "/pulls", head=head, state="all")]
        return max(found, key=lambda pull: (pull.state == "open", pull.number), default=None)

    async def find_comment(self, repo: str, number: int, marker: str) -> Comment | None:
        """The App's own comment with this marker. One that someone else copied does not count."""
        return next((c for c in await self.own_comments(repo, number) if c.marker == marker), None)

    async def discussion(self, repo: str, number: int) -> list[Comment]:
        """A pull request's reviews, comments on lines and conversation, oldest first."""
        async with self._token(repo, Operation.READ_PULL_REQUESTS) as token:
            path = f"/pulls/{number:d}/reviews"
            reviews = [Comment.parse("review", number, item) async for item in _pages(token, path)]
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
        """A commit's checks, with the last `LOG_TAIL` characters of the first `MAX_LOGS` failed jobs."""
        path = f"/commits/{check_object_id(commit)}/check-runs"
        async with self._token(repo, Operation.READ_CHECKS) as token:
            runs = [run async for run in token.api.pages(f"/repos/{repo}{path}", token.secret, "check_runs")]
        done = [run for run in runs if run["status"] == "completed"]
        failed = [run for run in done if run["conclusion"] not in _PASSING]
        failed.sort(key=lambda run: run["conclusion"] == "cancelled")  # usually the effect of another failure
        return Checks(
            failed=tuple(await self._with_logs(repo, failed)) if failed else (),
            running=tuple(run["name"] for run in runs if run["status"] != "completed"),
            passed=tuple(run["name"] for run in done if run["conclusion"] in _PASSING),
        )

    async def activity(
        self, repo: str, *, branch: str | None = None, since: datetime | None = None
    ) -> list[Activity]:
        """Everyone's changes to branches, newest first. The App's have `AppIdentity.login` as `actor`."""
        query = {"ref": f"refs/heads/{check_branch(branch)}"} if branch else {}
        found = []
        async with self._token(repo, Operation.READ_CONTENTS) as token:
            async for item in _pages(token, "/activity", **query):
                change = Activity.parse(item)
                if since and change.at and change.at < since:
                    break
                found.append(change)
        return found

    async def own_pull_requests(self, repo: str, *, since: datetime | None = None) -> list[PullRequest]:
        """The pull requests that the App opened, newest first."""
        login, found = (await self._app.identity()).login, []
        async with self._token(repo, Operation.READ_PULL_REQUESTS) as token:
            async for item in _pages(token, "/pulls", state="all", sort="created", direction="desc"):
                pull = PullRequest.parse(item)
                if since and pull.created_at and pull.created_at < since:
                    break
                if pull.author == login:
                    found.append(pull)
        return found

    async def own_comments(self, repo: str, number: int) -> list[Comment]:
        """The App's comments and replies on one pull request."""
        login = (await self._app.identity()).login
        async with self._token(repo, Operation.READ_PULL_REQUESTS) as token:
            return [comment for comment in await _comments(token, number) if comment.author == login]

    async def _with_logs(self, repo: str, runs: Sequence[Mapping[str, Any]]) -> list[FailedCheck]:
        try:
            async with self._token(repo, Operation.READ_LOGS) as token:
                read = [await _with_log(token, run) for run in runs[:MAX_LOGS]]
        except MissingPermission as error:
            return [_failed(run, None, str(error)) for run in runs]
        skipped = f"Only the first {MAX_LOGS} logs are read."
        return read + [_failed(run, None, skipped) for run in runs[MAX_LOGS:]]

    @asynccontextmanager
    async def _token(self, repo: str, operation: Operation) -> AsyncIterator[Token]:
        async with self._app.token(repo, operation) as token:
            try:
                yield token
            except Rejected as error:
                if "not accessible by integration" in error.detail:
                    raise MissingPermission(repo, *next(iter(PERMISSIONS[operation].items()))) from None
                raise


async def head_of(token: Token, branch: str) -> str | None:
    try:
        ref = await _get(token, f"/git/ref/heads/{quote(check_branch(branch))}")
    except NotFound:
        return None
    except Rejected as error:
        if error.status == 409:
            raise EmptyRepository(token.repo) from None
        raise
    return check_object_id(ref["object"]["sha"])


async def _get(token: Token, path: str) -> Any:
    return await token.api.get(f"/repos/{token.repo}{path}", token.secret)


def _pages(token: Token, path: str, **params: str) -> AsyncIterator[Any]:
    return token.api.pages(f"/repos/{token.repo}{path}", token.secret, None, **params)


async def _comments(token: Token, number: int) -> list[Comment]:
    talk = [item async for item in _pages(token, f"/issues/{number:d}/comments")]
    lines = [item async for item in _pages(token, f"/pulls/{number:d}/comments")]
    return [
        *(Comment.parse("conversation", number, item) for item in talk),
        *(Comment.parse("line", number, item) for item in lines),
    ]


async def _with_log(token: Token, run: Mapping[str, Any]) -> FailedCheck:
    path = f"/repos/{token.repo}/actions/jobs/{run['id']:d}/logs"
    try:
        tail = await token.api.tail(path, token.secret, 4 * LOG_TAIL, MAX_LOG_DOWNLOAD)
    except NotFound:
        return _failed(run, None, "It is not a GitHub Actions job, or its log is gone.")
    except GitHubError as error:
        return _failed(run, None, str(error))
    return _failed(run, _LOG_NOISE.sub("", tail.decode(errors="replace"))[-LOG_TAIL:], None)


def _failed(run: Mapping[str, Any], log: str | None, no_log: str | None) -> FailedCheck:
    output = run.get("output") or {}
    summary = "\n".join(output[part] for part in ("title", "summary", "text") if output.get(part))
    return FailedCheck(run["name"], run["conclusion"], run.get("html_url") or "", summary[:2000], log, no_log)
