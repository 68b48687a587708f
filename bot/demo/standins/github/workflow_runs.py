"""REST routes for GitHub Actions' workflow runs.

Each check that has a log is a workflow of one job. Checks of the same name and commit are its attempts.
"""

from dataclasses import replace
from typing import Any

from aiohttp import web

from bot.demo.standins.github.records import CheckRun, Refusal, Write
from bot.demo.standins.github.repository import Repository
from bot.demo.standins.github.rest import repo_json
from bot.demo.standins.github.state import REPO, Handler, Request, State

LINKS = ("", "html_", "jobs_", "logs_", "check_suite_", "artifacts_", "cancel_", "rerun_", "workflow_")


def run_json(state: State, repo: Repository, attempts: list[CheckRun]) -> dict[str, Any]:
    first, last = attempts[0], attempts[-1]
    url = f"{repo.url}/actions/runs/{first.id}"
    return {f"{link}url": url for link in LINKS} | {
        **dict.fromkeys(["id", "run_number", "workflow_id"], first.id),
        **dict.fromkeys(["name", "display_title"], first.name),
        **dict.fromkeys(["created_at", "updated_at", "run_started_at"], state.clock.stamp()),
        **dict.fromkeys(["repository", "head_repository"], repo_json(state, repo)),
        **dict.fromkeys(["head_branch", "head_commit"]),
        "node_id": f"WFR_{first.id}",
        "path": ".github/workflows/ci.yml",
        "event": "push",
        "pull_requests": [],
        "head_sha": first.sha,
        "status": "completed" if last.conclusion else "in_progress",
        "conclusion": last.conclusion,
        "run_attempt": len(attempts),
        "actor": state.add_user(first.started_by),
        "triggering_actor": state.add_user(last.started_by),
    }


def _runs(repo: Repository) -> list[list[CheckRun]]:
    runs: dict[tuple[str, str], list[CheckRun]] = {}
    for check in repo.checks:
        if check.log is not None:
            runs.setdefault((check.sha, check.name), []).append(check)
    return list(runs.values())


def _find_run(request: Request, level: str = "read") -> tuple[Repository, list[CheckRun]]:
    repo = request.repo("actions", level)
    for attempts in _runs(repo):
        if attempts[0].id == int(request["id"]):
            return repo, attempts
    raise Refusal(404, "Not Found")


async def list_runs(request: Request) -> web.Response:
    repo, sha = request.repo("actions"), request.http.query.get("head_sha")
    runs = [run_json(request.state, repo, run) for run in _runs(repo) if sha in (None, run[0].sha)]
    return request.page(runs[::-1], "workflow_runs")


async def get_attempt(request: Request) -> web.Response:
    (repo, attempts), number = _find_run(request), int(request["number"])
    if not 0 < number <= len(attempts):
        raise Refusal(404, "Not Found")
    return web.json_response(run_json(request.state, repo, attempts[:number]))


async def rerun_failed_jobs(request: Request) -> web.Response:
    """The new attempt is the last of `repo.checks`, and runs until a test sets its conclusion."""
    (repo, attempts), state = _find_run(request, "write"), request.state
    if attempts[-1].conclusion is None:
        raise Refusal(403, "This workflow is already running")
    if attempts[-1].conclusion in ("success", "skipped", "neutral"):
        raise Refusal(403, "This workflow run cannot be retried")
    repo.checks.append(replace(attempts[-1], id=next(state.ids), conclusion=None, started_by=state.app.login))
    state.writes.append(
        Write("rerun", repo.name, request.credential, number=len(attempts), id=attempts[0].id)
    )
    return web.json_response({}, status=201)


ROUTES: dict[str, Handler] = {
    f"GET {REPO}/actions/runs": list_runs,
    f"GET {REPO}/actions/runs/{{id}}/attempts/{{number}}": get_attempt,
    f"POST {REPO}/actions/runs/{{id}}/rerun-failed-jobs": rerun_failed_jobs,
}
