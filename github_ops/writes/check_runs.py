"""Reporting a check run."""

from github_ops.check_runs import CheckReport, CheckRun
from github_ops.names import check_object_id
from github_ops.tokens import Token
from github_ops.writes.request import send


async def create_check_run(
    token: Token, *, name: str, commit: str, report: CheckReport, marker: str
) -> CheckRun:
    """A finished one. `marker` finds it again after a crash."""
    request = {
        "name": name,
        "head_sha": check_object_id(commit),
        "external_id": marker,
        "status": "completed",
        "conclusion": report.conclusion,
        "output": {"title": report.title, "summary": report.summary, "text": report.text},
    }
    return CheckRun.parse(await send(token, "POST", "/check-runs", request))
