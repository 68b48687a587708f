"""What each operation may do, and the token that does it."""

import base64
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from types import MappingProxyType
from typing import Any, TypeVar

from github_ops import retries
from github_ops.api import Api, Bearer, Rejected
from github_ops.errors import BadCredentials, MissingPermission, NotFound, NotInstalled

T = TypeVar("T")


class Operation(StrEnum):
    READ_METADATA = "read_metadata"
    READ_CONTENTS = "read_contents"
    READ_PULL_REQUESTS = "read_pull_requests"
    READ_CHECKS = "read_checks"
    READ_STATUSES = "read_statuses"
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
    ATTEST = "attest"


PERMISSIONS: Mapping[Operation, Mapping[str, str]] = MappingProxyType(
    {
        Operation.READ_METADATA: {"metadata": "read"},
        Operation.READ_CONTENTS: {"contents": "read"},
        Operation.READ_PULL_REQUESTS: {"pull_requests": "read"},
        Operation.READ_CHECKS: {"checks": "read"},
        Operation.READ_STATUSES: {"statuses": "read"},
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
        Operation.ATTEST: {"checks": "write"},
    }
)

# What an App can do without, and what each would let Sayso do. `doctor` names those that are missing.
OPTIONAL: Mapping[Operation, str] = MappingProxyType(
    {
        Operation.READ_STATUSES: "see the results of Jenkins and other CI that reports by commit statuses",
        Operation.READ_ISSUES: "read issues",
        Operation.WRITE_ISSUE: "create and comment on issues",
        Operation.RERUN: "re-run failed GitHub Actions jobs",
        Operation.ATTEST: "put a signed statement on each push, in repositories with `attest = true`",
        Operation.PUSH_WORKFLOWS: "change files under .github/workflows",
    }
)


def is_read(operation: Operation) -> bool:
    return set(PERMISSIONS[operation].values()) == {"read"}


def read_permissions(granted: Mapping[str, str]) -> dict[str, str]:
    """What all those reads need that `granted` allows."""
    reads = [each for each in Operation if is_read(each) and not lacking(granted, each)]
    return {name: "read" for operation in reads for name in PERMISSIONS[operation]}


def is_token_refusal(error: BaseException) -> bool:
    """Whether GitHub answers so, by REST or git, to a token that it does not know yet or any longer."""
    if isinstance(error, Rejected):
        return error.status == 403 and not re.search("archived|upgrade|locked", error.detail, re.IGNORECASE)
    return isinstance(error, BadCredentials | NotFound | MissingPermission | NotInstalled)


def lacking(granted: Mapping[str, str], operation: Operation) -> tuple[str, str] | None:
    """The first permission and level that `operation` needs and `granted` does not cover."""
    for name, level in PERMISSIONS[operation].items():
        if name != "metadata" and granted.get(name) not in (level, "write", "admin"):
            return name, level
    return None


@dataclass(eq=False)
class Token:
    """The right to do one operation on one repository. The paths that it takes follow /repos/owner/name.

    GitHub can refuse a token for some seconds after minting it. Until `young_until`, a refused request is
    therefore sent again, after `before_retry`. Give `Api` the token itself, not `secret`, to get that.
    """

    repo: str
    operation: Operation
    git_url: str
    api: Api = field(repr=False)
    secret: str = field(repr=False)
    young_until: float = field(default=0.0, repr=False)
    before_retry: Callable[[], Awaitable[object]] | None = field(default=None, repr=False)
    default_branch: str | None = field(default=None, kw_only=True)  # as GitHub gave it at the minting

    async def call(self, request: Callable[[], Awaitable[T]]) -> T:
        """`request` must be an async function, and read `secret` each time that it runs."""
        return await retries.until(self.young_until, is_token_refusal, self.before_retry)(request)

    async def get(self, path: str = "", **params: str | int) -> Any:
        """For what should be there. See `find`."""
        return await self.api.get(f"/repos/{self.repo}{path}", self, **params)

    def pages(self, path: str, key: str | None = None, /, **params: str | int) -> AsyncIterator[Any]:
        return self.api.pages(f"/repos/{self.repo}{path}", self, key, **params)

    async def find(self, path: str, **params: str | int) -> Any:
        """For what may well be absent: None then, without waiting to see if the token was too young."""
        return await self.if_present(
            lambda bearer: self.api.get(f"/repos/{self.repo}{path}", bearer, **params)
        )

    async def if_present(self, read: Callable[[Bearer], Awaitable[T]]) -> T | None:
        """A 404 means "absent" only from a token that has just been shown to see the repository."""
        try:
            return await read(_Seeking(self))
        except _Absent:
            await self.get()
        try:
            return await read(_Seeking(self))
        except _Absent:
            return None

    def git_config(self) -> dict[str, str]:
        """Settings that let git use the token. They must reach git by its environment alone."""
        header = f"Authorization: Basic {self._basic()}"
        return {f"http.{self.git_url}.extraHeader": header} if self.secret else {}

    def scrub(self, text: str) -> str:
        return text.replace(self.secret, "[token]").replace(self._basic(), "[token]") if self.secret else text

    def _basic(self) -> str:
        return base64.b64encode(f"x-access-token:{self.secret}".encode()).decode()


class _Absent(Exception):
    """A 404 that is not to be retried."""


class _Seeking:
    """A token whose 404s are passed on at once, while its other refusals are retried as usual."""

    def __init__(self, token: Token) -> None:
        self._token = token

    @property
    def secret(self) -> str:
        return self._token.secret

    async def call(self, request: Callable[[], Awaitable[T]]) -> T:
        async def unless_absent() -> T:
            try:
                return await request()
            except NotFound:
                raise _Absent from None

        return await self._token.call(unless_absent)
