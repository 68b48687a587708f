"""What GitHub says, as plain data. All of its text is other people's and must be treated so."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

from github_ops.errors import InvalidName

Access = Literal["admin", "write", "read", "none"]

_MARKER = re.compile(r"[\w.:-]{1,200}", re.ASCII)
_MARKED = re.compile(r"<!-- sayso:([\w.:-]+) -->\s*\Z", re.ASCII)


@dataclass(frozen=True)
class Repository:
    """`name` is owner/name as GitHub spells it."""

    name: str
    default_branch: str
    private: bool
    archived: bool
    url: str
    id: int = field(default=0, compare=False)


@dataclass(frozen=True)
class PullRequest:
    """`reviewers` have been asked and have not answered: logins, and teams as org/slug."""

    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    title: str
    body: str
    branch: str
    head: str
    base: str
    draft: bool
    author: str
    created_at: datetime | None
    from_fork: bool = False
    base_commit: str = ""
    labels: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()
    locked: bool = False
    node_id: str = ""

    @classmethod
    def parse(cls, item: Mapping[str, Any]) -> Self:
        # The head's repository is null once a fork is deleted.
        head_repo, base_repo = (
            (item.get(side, {}).get("repo") or {}).get("full_name", "") for side in ("head", "base")
        )
        teams = (
            f"{base_repo.partition('/')[0]}/{team['slug']}" for team in item.get("requested_teams") or ()
        )
        return cls(
            number=item["number"],
            url=item["html_url"],
            state="merged" if item.get("merged_at") or item.get("merged") else item.get("state", "open"),
            title=item.get("title", ""),
            body=item.get("body") or "",
            branch=item.get("head", {}).get("ref", ""),
            head=item.get("head", {}).get("sha", ""),
            base=item.get("base", {}).get("ref", ""),
            draft=bool(item.get("draft")),
            author=_login(item.get("user")),
            created_at=_time(item.get("created_at")),
            from_fork=head_repo != base_repo,
            base_commit=item.get("base", {}).get("sha", ""),
            labels=_labels(item),
            reviewers=(*map(_login, item.get("requested_reviewers") or ()), *teams),
            locked=bool(item.get("locked")),
            node_id=item.get("node_id", ""),
        )


@dataclass(frozen=True)
class Issue:
    number: int
    url: str
    state: Literal["open", "closed"]
    title: str
    body: str
    author: str
    created_at: datetime | None
    labels: tuple[str, ...]
    locked: bool

    @property
    def marker(self) -> str | None:
        return _marker(self.body)

    @classmethod
    def parse(cls, item: Mapping[str, Any]) -> Self:
        return cls(
            number=item["number"],
            url=item["html_url"],
            state=item["state"],
            title=item["title"],
            body=item.get("body") or "",
            author=_login(item.get("user")),
            created_at=_time(item.get("created_at")),
            labels=_labels(item),
            locked=bool(item.get("locked")),
        )


@dataclass(frozen=True)
class Comment:
    """A review, a comment on a line, or a comment in the conversation of issue or pull request `number`.

    `reply_to` is the id to give when answering; only comments on lines have one.
    `verdict` is a review's: approved, changes_requested, commented or dismissed.
    `review` is the id of the review that a comment on a line belongs to.
    """

    kind: Literal["review", "line", "conversation"]
    id: int
    number: int
    url: str
    author: str
    body: str
    created_at: datetime | None
    verdict: str | None = None
    path: str | None = None
    line: int | None = None
    diff_hunk: str | None = None
    reply_to: int | None = None
    review: int | None = None

    @property
    def marker(self) -> str | None:
        """The hidden marker that the body ends with."""
        return _marker(self.body)

    @classmethod
    def parse(
        cls, kind: Literal["review", "line", "conversation"], number: int, item: Mapping[str, Any]
    ) -> Self:
        return cls(
            kind=kind,
            id=item["id"],
            number=number,
            url=item.get("html_url", ""),
            author=_login(item.get("user")),
            body=item.get("body") or "",
            created_at=_time(item.get("created_at") or item.get("submitted_at")),
            verdict=item.get("state", "").lower() if kind == "review" else None,
            path=item.get("path"),
            line=item.get("line") or item.get("original_line"),
            diff_hunk=item.get("diff_hunk"),
            reply_to=(item.get("in_reply_to_id") or item["id"]) if kind == "line" else None,
            review=item.get("pull_request_review_id"),
        )


@dataclass(frozen=True)
class Feedback:
    """One page, oldest first, of `total` comments."""

    comments: tuple[Comment, ...]
    page: int
    pages: int
    total: int


@dataclass(frozen=True)
class FailedCheck:
    """`log` is the part of the job's log that leads to its errors. When it is None, `no_log` says why."""

    name: str
    conclusion: str
    url: str
    summary: str
    log: str | None
    no_log: str | None
    annotations: tuple[str, ...] = ()


@dataclass(frozen=True)
class Checks:
    """The check runs and statuses of one commit. `passed` and `running` are names.

    `unread` says which results could not be read. With it, no failure does not mean that none exists.
    """

    failed: tuple[FailedCheck, ...]
    running: tuple[str, ...]
    passed: tuple[str, ...]
    unread: str | None = None


@dataclass(frozen=True)
class Activity:
    """A change to a branch. `before` is None at its creation, and `after` at its deletion.

    `kind` is GitHub's word: push, force_push, branch_creation, branch_deletion, pr_merge and so on.
    """

    kind: str
    branch: str
    before: str | None
    after: str | None
    actor: str
    at: datetime | None

    @classmethod
    def parse(cls, item: Mapping[str, Any]) -> Self:
        return cls(
            kind=item["activity_type"],
            branch=item["ref"].removeprefix("refs/heads/"),
            before=item["before"] if item["before"].strip("0") else None,
            after=item["after"] if item["after"].strip("0") else None,
            actor=_login(item.get("actor")),
            at=_time(item.get("timestamp")),
        )


def with_marker(body: str, marker: str) -> str:
    """A comment's body as it is sent."""
    if not _MARKER.fullmatch(marker) or "--" in marker:
        raise InvalidName("A comment's marker is 1 to 200 letters, digits, dots, colons and single dashes.")
    return f"{body}\n\n<!-- sayso:{marker} -->"


def _marker(body: str) -> str | None:
    return found[1] if (found := _MARKED.search(body)) else None


def _labels(item: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(label["name"] for label in item.get("labels") or ())


def _login(user: Mapping[str, Any] | None) -> str:
    return str(user["login"]) if user else "ghost"


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
