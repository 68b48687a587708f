"""Check runs that the App itself reports."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self

from github_ops.api import Api, Bearer
from github_ops.names import check_object_id

CHECK_NAME = "Sayso"
_VERDICT = f"{CHECK_NAME} proof"  # starts the names of the job and the status in examples/sayso-proof.yml


def is_ci(name: str) -> bool:
    """An attestation and the verdict on it test no code: neither is a pass, nor a failure to fix."""
    return name != CHECK_NAME and not name.startswith(_VERDICT)


@dataclass(frozen=True)
class CheckReport:
    """`summary` and `text` are Markdown, of at most 65,535 characters each."""

    conclusion: Literal["success", "neutral"]
    title: str
    summary: str
    text: str


@dataclass(frozen=True)
class CheckRun:
    """`app` is the slug of the App that made it, and `marker` the id that the App gave it."""

    id: int
    url: str
    commit: str
    app: str
    marker: str
    text: str
    started_at: datetime | None

    @classmethod
    def parse(cls, item: Mapping[str, Any]) -> Self:
        return cls(
            item["id"],
            item.get("html_url") or "",
            item["head_sha"],
            (item.get("app") or {}).get("slug", ""),
            item.get("external_id") or "",
            (item.get("output") or {}).get("text") or "",
            datetime.fromisoformat(item["started_at"]) if item.get("started_at") else None,
        )


async def check_runs(api: Api, bearer: Bearer, repo: str, commit: str, name: str) -> list[CheckRun]:
    """Every one with this name, and not only the latest."""
    path = f"/repos/{repo}/commits/{check_object_id(commit)}/check-runs"
    items = api.pages(path, bearer, "check_runs", check_name=name, filter="all")
    return [CheckRun.parse(item) async for item in items if item["name"] == name]
