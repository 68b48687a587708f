"""What each operation may do, and the token that does it."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from types import MappingProxyType

from github_ops.api import Api


class Operation(StrEnum):
    READ_METADATA = "read_metadata"
    READ_CONTENTS = "read_contents"
    READ_PULL_REQUESTS = "read_pull_requests"
    READ_CHECKS = "read_checks"
    READ_LOGS = "read_logs"
    READ_ISSUES = "read_issues"
    PUSH = "push"
    PUSH_WORKFLOWS = "push_workflows"
    OPEN_PULL_REQUEST = "open_pull_request"
    OPEN_PULL_REQUEST_READING_REFS = "open_pull_request_reading_refs"
    COMMENT = "comment"
    REVIEW = "review"
    EDIT_PULL_REQUEST = "edit_pull_request"
    CHANGE_DRAFT = "change_draft"
    WRITE_ISSUE = "write_issue"
    RERUN = "rerun"


PERMISSIONS: Mapping[Operation, Mapping[str, str]] = MappingProxyType(
    {
        Operation.READ_METADATA: {"metadata": "read"},
        Operation.READ_CONTENTS: {"contents": "read"},
        Operation.READ_PULL_REQUESTS: {"pull_requests": "read"},
        Operation.READ_CHECKS: {"checks": "read"},
        Operation.READ_LOGS: {"actions": "read"},
        Operation.READ_ISSUES: {"issues": "read"},
        Operation.PUSH: {"contents": "write"},
        Operation.PUSH_WORKFLOWS: {"contents": "write", "workflows": "write"},
        Operation.OPEN_PULL_REQUEST: {"pull_requests": "write"},
        # Only after `RefsUnreadable`, which GitHub is reported to answer for private repositories.
        Operation.OPEN_PULL_REQUEST_READING_REFS: {"pull_requests": "write", "contents": "read"},
        Operation.COMMENT: {"pull_requests": "write"},
        Operation.REVIEW: {"pull_requests": "write"},
        Operation.EDIT_PULL_REQUEST: {"pull_requests": "write"},
        # GitHub refuses to mark a pull request as ready or draft without `contents: write`.
        Operation.CHANGE_DRAFT: {"pull_requests": "write", "contents": "write"},
        Operation.WRITE_ISSUE: {"issues": "write"},
        Operation.RERUN: {"actions": "write"},
    }
)


def lacking(granted: Mapping[str, str], operation: Operation) -> tuple[str, str] | None:
    """The first permission and level that `operation` needs and `granted` does not cover."""
    for name, level in PERMISSIONS[operation].items():
        if name != "metadata" and granted.get(name) not in (level, "write", "admin"):
            return name, level
    return None


@dataclass(frozen=True, eq=False)
class Token:
    """The right to do one operation on one repository, inside `GitHubApp.token`'s block."""

    repo: str
    operation: Operation
    git_url: str
    api: Api = field(repr=False)
    secret: str = field(repr=False)

    def git_config(self) -> dict[str, str]:
        """Settings that let git use the token. They must reach git by its environment alone."""
        return {f"http.{self.git_url}.extraHeader": f"Authorization: Basic {self._basic()}"}

    def scrub(self, text: str) -> str:
        return text.replace(self.secret, "[token]").replace(self._basic(), "[token]")

    def _basic(self) -> str:
        return base64.b64encode(f"x-access-token:{self.secret}".encode()).decode()
