"""REST routes for CI: check runs, their annotations and logs, and commit statuses."""

import secrets
from typing import Any

from aiohttp import web

from bot.demo.standins.github.records import CheckRun, Refusal, Write
from bot.demo.standins.github.repository import Repository
from bot.demo.standins.github.state import REPO, Handler, Request

CONCLUSIONS = ("action_required", "cancelled", "failure", "neutral", "success", "skipped", "timed_out")
MAX_TEXT = 65_535


def check_json(repo: Repository, check: CheckRun) -> dict[str, Any]:
    output = {"title": check.title, "summary": check.summary or None, "text": check.text}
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
        "app": {"slug": check.app or ("other-ci" if check.log is None else "github-actions")},
        "external_id": check.external_id,
    }


async def commit_of(request: Request, repo: Repository) -> str:
    if not (sha := await repo.head(request["ref"])):
        raise Refusal(422, f"No commit found for SHA: {request['ref']}")
    return sha


async def list_checks(request: Request) -> web.Response:
    repo = request.repo("checks")
    sha = await commit_of(request, repo)
    # A workflow that fails to start has a run, but no job and so no check run.
    checks = [check for check in repo.checks if check.sha == sha and check.conclusion != "startup_failure"]
    checks = [check for check in checks if request.http.query.get("check_name", check.name) == check.name]
    if request.http.query.get("filter") != "all":
        checks = list({check.name: check for check in checks}.values())
    return request.page([check_json(repo, check) for check in checks], "check_runs")


async def create_check_run(request: Request) -> web.Response:
    repo, state, body = request.repo("checks", "write"), request.state, request.body
    name, commit, output = request.text("name"), request.text("head_sha"), body.get("output", {})
    if len(commit) != 40 or not await repo.head(commit):
        raise Refusal(422, f"No commit found for SHA: {commit}")
    if (body.get("status") == "completed" or "conclusion" in body) and body.get(
        "conclusion"
    ) not in CONCLUSIONS:
        raise Refusal(422, 'Invalid request.\n\n"conclusion" wasn\'t supplied.')
    if output and not (output.get("title") and output.get("summary")):
        raise Refusal(422, 'Invalid request.\n\n"summary", "title" weren\'t supplied.')
    if any(len(output.get(part, "")) > MAX_TEXT for part in ("summary", "text")):
        raise Refusal(422, f"Invalid request.\n\nOnly {MAX_TEXT} characters are allowed.")
    check = await repo.add_check(
        commit, name, body.get("conclusion"), log=None, summary=output.get("summary", "")
    )
    check.app, check.external_id = state.app.slug, body.get("external_id", "")
    check.title, check.text = output.get("title"), output.get("text")
    answer = check_json(repo, check)
    state.writes.append(
        Write("attestation", repo.name, request.credential, id=check.id, url=answer["html_url"])
    )
    return web.json_response(answer, status=201)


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
    f"POST {REPO}/check-runs": create_check_run,
    f"GET {REPO}/commits/{{ref}}/check-runs": list_checks,
    f"GET {REPO}/commits/{{ref}}/status": combined_status,
    f"GET {REPO}/check-runs/{{id}}/annotations": list_annotations,
    f"GET {REPO}/actions/jobs/{{id}}/logs": job_log,
}
