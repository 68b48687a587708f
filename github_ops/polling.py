"""Conditional requests, for watching pull requests. An answer that has not changed costs no rate limit."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Literal, TypeVar, cast
from urllib.parse import quote

from cachetools import TTLCache

from github_ops.app import GitHubApp
from github_ops.check_runs import is_ci
from github_ops.checks import PASSING
from github_ops.errors import MissingPermission
from github_ops.names import check_branch, check_object_id
from github_ops.records import Comment, PullRequest
from github_ops.tokens import Operation

T = TypeVar("T")
PAGE = 100
MAX_PAGES = 10
REMEMBERED = 20_000  # answers; an ETag belongs to the token that got it, which lives for an hour


@dataclass(frozen=True)
class CheckResult:
    """A check run or a commit status. `id` changes when it is run again."""

    id: int
    name: str
    state: Literal["running", "passed", "failed"]
    ended_at: float = 0.0
    started: bool = True  # False for a workflow that GitHub could not start, which has no check run


@dataclass(frozen=True)
class _Run:
    id: int
    attempt: int
    workflow: int
    name: str
    commit: str
    status: str
    conclusion: str | None


@dataclass(frozen=True)
class PullStatus:
    """`mergeable` is None while GitHub works it out. `unread` names the results that the App may not read."""

    pull: PullRequest
    mergeable: bool | None
    checks: tuple[CheckResult, ...]
    discussion: tuple[Comment, ...]
    unread: str = ""


@dataclass(frozen=True)
class Feed:
    """A repository's latest changes, which tell which of its pull requests are worth a look.

    `updated` has the 100 pull requests that changed last, and is whole back to `since`.
    """

    updated: Mapping[int, float]
    since: float
    heads: Mapping[str, str]
    workflow_runs: Mapping[str, str]  # commit -> the state of its recent runs


class Polls:
    def __init__(self, app: GitHubApp) -> None:
        self._app = app
        self._answers: TTLCache[tuple[str, str], tuple[str, str, Any, bool]] = TTLCache(REMEMBERED, 3600)

    async def feed(self, repo: str, bases: Collection[str]) -> Feed:
        path = "/pulls?state=all&sort=updated&direction=desc"
        pulls = await self._list(repo, Operation.READ_PULL_REQUESTS, path, _updated, pages=1)
        heads = {}
        for base in bases:  # this route gives an empty list, not an error, for a branch that is gone
            path = f"/git/matching-refs/heads/{quote(check_branch(base))}?"
            refs, _ = await self._get(repo, Operation.READ_CONTENTS, path, _heads)
            heads[base] = refs.get(f"refs/heads/{base}", "")
        runs: dict[str, str] = {}
        for run in await self._workflow_runs(repo, ""):
            state = f"{run.id}.{run.attempt}.{run.conclusion}.{run.status}"
            runs[run.commit] = f"{runs.get(run.commit, '')} {state}"
        return Feed(dict(pulls), pulls[-1][1] if len(pulls) == PAGE else 0.0, heads, runs)

    async def status(self, repo: str, number: int) -> PullStatus:
        read = Operation.READ_PULL_REQUESTS
        (pull, mergeable), _ = await self._get(repo, read, f"/pulls/{number:d}?", _pull)
        if pull.state != "open":
            return PullStatus(pull, mergeable, (), ())
        reviews = await self._list(
            repo, read, f"/pulls/{number:d}/reviews?", partial(Comment.parse, "review", number)
        )
        talk = await self._list(
            repo, read, f"/issues/{number:d}/comments?", partial(Comment.parse, "conversation", number)
        )
        checks, unread = await self.checks(repo, pull.head)
        return PullStatus(pull, mergeable, checks, (*reviews, *talk), unread)

    async def checks(self, repo: str, commit: str) -> tuple[tuple[CheckResult, ...], str]:
        """The results, and the name of those that the App may not read."""
        root, unread = f"/commits/{check_object_id(commit)}", ""
        found = await self._list(repo, Operation.READ_CHECKS, f"{root}/check-runs?", _check_run, "check_runs")
        try:
            found += await self._list(repo, Operation.READ_STATUSES, f"{root}/status?", _status, "statuses")
        except MissingPermission:
            unread = "commit statuses"
        found = [each for each in found if is_ci(each.name)]
        runs = await self._workflow_runs(repo, f"head_sha={commit}")
        latest = {run.workflow: run for run in reversed(runs)}.values()
        found += [
            CheckResult(run.id, run.name, "failed", started=False)
            for run in latest
            if run.conclusion == "startup_failure"
        ]
        # A job that waits for another has no check run yet, but its workflow run is unfinished.
        if any(run.status != "completed" for run in runs) and all(each.state != "running" for each in found):
            found.append(CheckResult(0, "GitHub Actions", "running"))
        return tuple(found), unread

    async def _workflow_runs(self, repo: str, query: str) -> list[_Run]:
        try:
            return await self._list(
                repo, Operation.READ_LOGS, f"/actions/runs?{query}", _run, "workflow_runs", 1
            )
        except MissingPermission:
            return []

    async def _list(
        self,
        repo: str,
        operation: Operation,
        path: str,
        parse: Callable[[Any], T],
        key: str = "",
        pages: int = MAX_PAGES,
    ) -> list[T]:
        found: list[T] = []
        for page in range(1, pages + 1):
            items, has_more = await self._get(
                repo,
                operation,
                f"{path}&per_page={PAGE}&page={page}",
                lambda body: [parse(item) for item in (body[key] if key else body)],
            )
            found += items
            if not (has_more or len(items) == PAGE):  # a full page keeps its ETag when the next one begins
                break
        return found

    async def _get(
        self, repo: str, operation: Operation, path: str, parse: Callable[[Any], T]
    ) -> tuple[T, bool]:
        """The parsed answer, and whether it has a next page."""
        token = await self._app.read_token(repo, operation)
        secret, etag, value, has_more = self._answers.get((repo, path)) or ("", "", None, False)
        headers = {"If-None-Match": etag} if etag and secret == token.secret else {}
        response = await token.api.repeatable("GET", f"/repos/{repo}{path}", token, headers=headers)
        if response.status_code != 304:
            etag, value, has_more = (
                response.headers.get("ETag", ""),
                parse(response.json()),
                "next" in response.links,
            )
            self._answers[repo, path] = token.secret, etag, value, has_more
        return cast(T, value), has_more


def _updated(item: Any) -> tuple[int, float]:
    return item["number"], _seconds(item["updated_at"])


def _heads(items: Any) -> dict[str, str]:
    return {item["ref"]: item["object"]["sha"] for item in items}


def _pull(item: Any) -> tuple[PullRequest, bool | None]:
    return PullRequest.parse(item), item.get("mergeable")


def _run(item: Any) -> _Run:
    return _Run(
        item["id"],
        item.get("run_attempt", 1),
        item["workflow_id"],
        item.get("name") or item["path"],
        item["head_sha"],
        item["status"],
        item["conclusion"],
    )


def _check_run(item: Any) -> CheckResult:
    if item["status"] != "completed":
        return CheckResult(item["id"], item["name"], "running")
    passed = item["conclusion"] in PASSING
    return CheckResult(
        item["id"], item["name"], "passed" if passed else "failed", _seconds(item.get("completed_at"))
    )


def _status(item: Any) -> CheckResult:
    if item["state"] == "pending":
        return CheckResult(item["id"], item["context"], "running")
    passed = item["state"] == "success"
    return CheckResult(
        item["id"], item["context"], "passed" if passed else "failed", _seconds(item["updated_at"])
    )


def _seconds(stamp: str | None) -> float:
    return datetime.fromisoformat(stamp).timestamp() if stamp else 0.0
