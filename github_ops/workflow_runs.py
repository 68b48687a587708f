"""Reading GitHub Actions' workflow runs, to re-run those that failed."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from github_ops.app import GitHubApp
from github_ops.names import check_object_id
from github_ops.tokens import Operation

_FAILED = ("failure", "timed_out", "cancelled")


@dataclass(frozen=True)
class WorkflowRun:
    """One attempt of a run. `conclusion` is None until all of its jobs have ended."""

    id: int
    attempt: int
    workflow: str
    commit: str
    conclusion: str | None
    url: str
    started_by: str
    started_at: datetime

    @property
    def failed(self) -> bool:
        return self.conclusion in _FAILED

    @classmethod
    def parse(cls, item: Mapping[str, Any]) -> Self:
        return cls(
            id=item["id"],
            attempt=item.get("run_attempt", 1),
            workflow=item.get("name") or item["path"],
            commit=item["head_sha"],
            conclusion=item["conclusion"] if item["status"] == "completed" else None,
            url=item["html_url"],
            started_by=(item.get("triggering_actor") or {}).get("login", "ghost"),
            started_at=datetime.fromisoformat(item.get("run_started_at") or item["created_at"]),
        )


class WorkflowRuns:
    def __init__(self, app: GitHubApp) -> None:
        self._app = app

    async def on_commit(self, repo: str, commit: str) -> list[WorkflowRun]:
        """The newest run of each workflow and event, at its latest attempt."""
        newest: dict[tuple[int, str], WorkflowRun] = {}
        for item in await self._list(repo, head_sha=check_object_id(commit)):
            newest.setdefault((item["workflow_id"], item["event"]), WorkflowRun.parse(item))
        return list(newest.values())

    async def attempt(self, repo: str, run: int, attempt: int) -> WorkflowRun | None:
        token = await self._app.read_token(repo, Operation.READ_LOGS)
        found = await token.find(f"/actions/runs/{run:d}/attempts/{attempt:d}")
        return WorkflowRun.parse(found) if found else None

    async def own_reruns(self, repo: str, *, since: datetime | None = None) -> list[WorkflowRun]:
        """The attempts that the App started, among the 1,000 newest runs."""
        login, found = (await self._app.identity()).login, []
        query = {"created": f">={since.astimezone(UTC):%Y-%m-%d}"} if since else {}
        for item in await self._list(repo, **query):
            for number in range(2, item.get("run_attempt", 1) + 1):
                attempt = await self.attempt(repo, item["id"], number)
                if attempt and attempt.started_by == login:
                    found.append(attempt)
        return found

    async def _list(self, repo: str, **query: str) -> list[Mapping[str, Any]]:
        runs = []
        token = await self._app.read_token(repo, Operation.READ_LOGS)
        async for item in token.pages("/actions/runs", "workflow_runs", **query):
            runs.append(item)
            if len(runs) == 1000:
                break
        return runs
