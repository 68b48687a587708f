"""REST routes for CI: check runs, their annotations and logs, and commit statuses."""

import secrets
from typing import Any

from aiohttp import web

from bot.demo.standins.github.records import CheckRun, Refusal
from bot.demo.standins.github.repository import Repository
from bot.demo.standins.github.state import REPO, Handler, Request


def check_json(repo: Repository, check: CheckRun) -> dict[str, Any]:
    output = {"title": None, "summary": check.summary or None, "text": None}
    return {
        "id": check.id,
        "name": check.name,
        "head_sha": check.sha,
        "status": "completed" if check.conclusion else "in_progress",
        "conclusion": check.conclusion,
        "completed_at": check.reported_at if check.conclusion else None,
        "html_url": f"{repo.url}/runs/{check.id}",
        "details_url": f"{repo.url}/actions/runs/{check.id}/job/{check.id}",
        "output": output | {"annotations_count": len(check.annotations)},
        "app": {"slug": "other-ci" if check.log is None else "github-actions"},
    }


async def commit_of(request: Request, repo: Repository) -> str:
    if not (sha := await repo.head(request["ref"])):
        raise Refusal(422, f"No commit found for SHA: {request['ref']}")
    return sha


async def list_checks(request: Request) -> web.Response:
    repo = request.repo("checks")
    sha = await commit_of(request, repo)
    checks = [check for check in repo.checks if check.sha == sha]
    if request.http.query.get("filter") != "all":
        checks = list({check.name: check for check in checks}.values())
    return request.page([check_json(repo, check) for check in checks], "check_runs")


async def list_annotations(request: Request) -> web.Response:
    repo = request.repo("checks")
    if not (check := next((each for each in repo.checks if each.id == int(request["id"])), None)):
        raise Refusal(404, "Not Found")
    unset = dict.fromkeys(("start_column", "end_column", "title", "raw_details"))
    notes = [
        {"path": path, "start_line": line, "end_line": line, "annotation_level": "failure", "message": text}
        | {"blob_href": f"{repo.url}/blob/{check.sha}/{path}", **unset}
        for path, line, text in check.annotations
    ]
    return request.page(notes)


async def combined_status(request: Request) -> web.Response:
    """With no status at all, GitHub calls the whole `pending`."""
    repo = request.repo("statuses")
    sha = await commit_of(request, repo)
    latest = {status.context: status for status in repo.statuses if status.sha == sha}.values()
    states = {status.state for status in latest}
    state = "failure" if states & {"failure", "error"} else "success" if states == {"success"} else "pending"
    statuses = [
        {
            "id": status.id,
            "context": status.context,
            "state": status.state,
            "description": status.description or None,
            "target_url": status.url,
            "created_at": status.created_at,
            "updated_at": status.created_at,
        }
        for status in latest
    ]
    return request.page(statuses, "statuses", beside={"state": state, "sha": sha})


async def job_log(request: Request) -> web.Response:
    logs = {check.id: check.log for check in request.repo("actions").checks}
    if (log := logs.get(int(request["id"]))) is None:
        raise Refusal(404, "Not Found")
    key, state = secrets.token_hex(), request.state
    state.log_links[key] = (log, state.clock.now() + 60)
    return web.Response(status=302, headers={"Location": f"{state.storage_url}/{key}"})


ROUTES: dict[str, Handler] = {
    f"GET {REPO}/commits/{{ref}}/check-runs": list_checks,
    f"GET {REPO}/commits/{{ref}}/status": combined_status,
    f"GET {REPO}/check-runs/{{id}}/annotations": list_annotations,
    f"GET {REPO}/actions/jobs/{{id}}/logs": job_log,
}
