"""A commit's CI results, from both of GitHub's channels: check runs, and commit statuses."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from github_ops import job_logs
from github_ops.app import GitHubApp
from github_ops.check_runs import is_ci
from github_ops.errors import GitHubError, MissingPermission, NotFound
from github_ops.names import check_object_id
from github_ops.records import Checks, FailedCheck
from github_ops.tokens import Operation, Token

MAX_LOGS = 5
MAX_LOG_DOWNLOAD = 64 * 1024 * 1024
MAX_ANNOTATIONS = 20
PASSING = ("success", "neutral", "skipped")
_NOT_ACTIONS = "It is not a GitHub Actions job, or its log is gone."


async def read_checks(app: GitHubApp, repo: str, commit: str) -> Checks:
    check_object_id(commit)
    token = await app.read_token(repo, Operation.READ_CHECKS)
    listed = token.pages(f"/commits/{commit}/check-runs", "check_runs")
    runs = [run async for run in listed if is_ci(run["name"])]
    done = [run for run in runs if run["status"] == "completed"]
    failed = [run for run in done if run["conclusion"] not in PASSING]
    failed.sort(key=lambda run: run["conclusion"] == "cancelled")  # usually the effect of another failure
    statuses = await _statuses(app, repo, commit)
    return Checks(
        failed=(*await _explained(app, token, failed), *statuses.failed),
        running=(*(run["name"] for run in runs if run["status"] != "completed"), *statuses.running),
        passed=(*(run["name"] for run in done if run["conclusion"] in PASSING), *statuses.passed),
        unread=statuses.unread,
    )


async def _statuses(app: GitHubApp, repo: str, commit: str) -> Checks:
    try:
        token = await app.read_token(repo, Operation.READ_STATUSES)
        # The combined status holds only the latest report of each context.
        listed = token.pages(f"/commits/{commit}/status", "statuses")
        latest = [status async for status in listed if is_ci(status["context"])]
    except MissingPermission as error:
        unread = f"Commit statuses, by which Jenkins and other outside CI report, could not be read. {error}"
        return Checks((), (), (), unread)
    no_log = "It is a commit status from outside GitHub Actions, so its log is at its link."
    return Checks(
        failed=tuple(
            FailedCheck(
                s["context"], s["state"], s.get("target_url") or "", s.get("description") or "", None, no_log
            )
            for s in latest
            if s["state"] not in ("success", "pending")
        ),
        running=tuple(status["context"] for status in latest if status["state"] == "pending"),
        passed=tuple(status["context"] for status in latest if status["state"] == "success"),
    )


async def _explained(app: GitHubApp, token: Token, runs: Sequence[Mapping[str, Any]]) -> list[FailedCheck]:
    first = []
    for run in runs[:MAX_LOGS]:
        failure = await _with_log(app, token.repo, run)
        first.append(replace(failure, annotations=await _annotations(token, run)))
    return first + [
        _failed(run, None, f"Only the first {MAX_LOGS} logs are read.") for run in runs[MAX_LOGS:]
    ]


async def _with_log(app: GitHubApp, repo: str, run: Mapping[str, Any]) -> FailedCheck:
    if (run.get("app") or {}).get("slug", "github-actions") != "github-actions":
        return _failed(run, None, _NOT_ACTIONS)
    path = f"/repos/{repo}/actions/jobs/{run['id']:d}/logs"
    try:
        token = await app.read_token(repo, Operation.READ_LOGS)
        log = await token.if_present(lambda bearer: token.api.tail(path, bearer, *[MAX_LOG_DOWNLOAD] * 2))
    except GitHubError as error:
        return _failed(run, None, str(error))
    if log is None:
        return _failed(run, None, _NOT_ACTIONS)
    return _failed(run, await asyncio.to_thread(job_logs.excerpt, log), None)


async def _annotations(token: Token, run: Mapping[str, Any]) -> tuple[str, ...]:
    if not (run.get("output") or {}).get("annotations_count"):
        return ()
    try:
        notes = await token.get(f"/check-runs/{run['id']:d}/annotations", per_page=100)
    except NotFound:
        return ()
    notes.sort(key=lambda note: note.get("annotation_level") != "failure")
    return tuple(
        f"{note['path']}:{note['start_line']}: {note.get('annotation_level')}: {note.get('message')}"[:500]
        for note in notes[:MAX_ANNOTATIONS]
    )


def _failed(run: Mapping[str, Any], log: str | None, no_log: str | None) -> FailedCheck:
    output = run.get("output") or {}
    summary = "\n".join(output[part] for part in ("title", "summary", "text") if output.get(part))
    return FailedCheck(run["name"], run["conclusion"], run.get("html_url") or "", summary[:2000], log, no_log)
