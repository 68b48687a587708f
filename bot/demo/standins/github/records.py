"""What the GitHub stand-in remembers besides git's own objects."""

from dataclasses import dataclass, field
from typing import Any, Literal

ZERO = "0" * 40


class Refusal(Exception):
    """An error answer, as GitHub words it."""

    def __init__(self, status: int, message: str, **detail: str) -> None:
        super().__init__(message)
        self.status = status
        self.body: dict[str, Any] = {"message": message, "status": str(status)}
        if detail:
            self.body["errors"] = [detail]


def invalid(resource: str, **detail: str) -> Refusal:
    refusal = Refusal(422, "Validation Failed")
    refusal.body["errors"] = [{"resource": resource, **detail}]
    return refusal


@dataclass(frozen=True)
class Write:
    """One change that the App made."""

    kind: Literal[
        "push",
        "pull_request",
        "pull_request_edit",
        "comment",
        "comment_deletion",
        "review",
        "issue",
        "issue_closure",
        "rerun",
        "attestation",
    ]
    repo: str
    token: str = field(repr=False)
    ref: str | None = None
    before: str | None = None
    after: str | None = None
    forced: bool = False
    number: int | None = None
    id: int | None = None
    url: str | None = None
    request: dict[str, Any] = field(default_factory=dict, compare=False)
    """For an edit, what was asked."""


@dataclass(frozen=True)
class Activity:
    id: int
    ref: str
    before: str
    after: str
    activity_type: str
    actor: str
    timestamp: str


@dataclass
class Comment:
    """A comment in the conversation or, when it has a `path`, on a line."""

    id: int
    author: str
    body: str
    created_at: str
    url: str
    path: str | None = None
    line: int | None = None
    in_reply_to: int | None = None
    review: int | None = None
    start_line: int | None = None


@dataclass
class Review:
    id: int
    author: str
    state: str
    body: str
    submitted_at: str
    commit: str | None = None


@dataclass(frozen=True)
class Event:
    """A line of an issue's or pull request's history. `subject` is the label, reviewer, title or body."""

    id: int
    event: str
    actor: str
    created_at: str
    subject: str = ""
    before: str = ""


@dataclass
class Issue:
    number: int
    title: str
    body: str
    author: str
    url: str
    created_at: str
    closed_at: str | None = None
    comments: list[Comment] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    locked: bool = False
    deleted: bool = False

    @property
    def state(self) -> str:
        return "closed" if self.closed_at else "open"


@dataclass
class Pull:
    number: int
    title: str
    body: str
    head: str
    base: str
    author: str
    draft: bool
    url: str
    created_at: str
    head_sha: str
    base_sha: str
    closed_at: str | None = None
    merge_sha: str | None = None
    comments: list[Comment] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    reviewers: list[str] = field(default_factory=list)
    """Logins, and teams as org/slug."""
    events: list[Event] = field(default_factory=list)
    locked: bool = False
    fork: str | None = None
    """The repository that `head` is a branch of, if it is another."""
    pushed_at: str = ""

    @property
    def updated_at(self) -> str:
        """As on GitHub, checks and the base do not move it."""
        said = [*(each.created_at for each in self.comments), *(each.submitted_at for each in self.reviews)]
        edited = [each.created_at for each in self.events]
        return max(self.created_at, self.pushed_at, self.closed_at or "", *said, *edited)

    @property
    def state(self) -> str:
        return "closed" if self.closed_at else "open"

    @property
    def merged(self) -> bool:
        return self.merge_sha is not None


@dataclass
class CheckRun:
    id: int
    sha: str
    name: str
    conclusion: str | None
    """None while it runs."""
    summary: str
    log: str | None
    """None for a check that is not an Actions job."""
    started_by: str = "octo-dev"
    annotations: list[tuple[str, int, str]] = field(default_factory=list)
    """As (path, line, message)."""
    app: str | None = None
    """The slug of the App, if it is the one that reported it."""
    external_id: str = ""
    title: str | None = None
    text: str | None = None
    reported_at: str | None = None


@dataclass(frozen=True)
class Status:
    """A commit status, by which CI outside GitHub Actions often reports."""

    id: int
    sha: str
    context: str
    state: str
    description: str
    url: str | None
    created_at: str
