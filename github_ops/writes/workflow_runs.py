"""Re-running GitHub Actions jobs."""

from github_ops.tokens import Token
from github_ops.writes.request import send


async def rerun_failed_jobs(token: Token, *, run: int) -> None:
    """Starts the run's next attempt, which `WorkflowRuns.attempt` finds."""
    await send(token, "POST", f"/actions/runs/{run:d}/rerun-failed-jobs")
