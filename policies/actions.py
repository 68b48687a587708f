"""The things that need authority, and the digest that an approval binds."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

import rfc8785


@dataclass(frozen=True)
class Bash:
    """A command in the sandbox. For another tool's call, `command` is its arguments as text."""

    command: str
    cwd: str
    tool: str = "bash"
    kind: Literal["bash"] = field(default="bash", kw_only=True)


@dataclass(frozen=True)
class Network:
    hosts: tuple[str, ...]
    kind: Literal["network"] = field(default="network", kw_only=True)


@dataclass(frozen=True)
class Commit:
    repo: str
    branch: str
    sha: str
    message: str
    kind: Literal["commit"] = field(default="commit", kw_only=True)


@dataclass(frozen=True)
class Push:
    """`old` is None when the push creates the branch."""

    repo: str
    branch: str
    old: str | None
    new: str
    kind: Literal["push"] = field(default="push", kw_only=True)


@dataclass(frozen=True)
class PullRequest:
    repo: str
    branch: str
    sha: str
    base: str
    title: str
    body: str
    draft: bool = False
    kind: Literal["pull_request"] = field(default="pull_request", kw_only=True)


@dataclass(frozen=True)
class Comment:
    repo: str
    number: int
    body: str
    reply_to: int | None = None
    kind: Literal["comment"] = field(default="comment", kw_only=True)


@dataclass(frozen=True)
class CommentDeletion:
    """`on_line` tells a comment on a line from one in the conversation: GitHub numbers them apart."""

    repo: str
    number: int
    id: int
    on_line: bool = False
    kind: Literal["comment_deletion"] = field(default="comment_deletion", kw_only=True)


@dataclass(frozen=True)
class LineComment:
    """Part of a review: on `line` of the new file, or on the lines from `start_line` to it."""

    path: str
    line: int
    body: str
    start_line: int | None = None


@dataclass(frozen=True)
class Review:
    """It only comments: it neither approves nor blocks."""

    repo: str
    number: int
    sha: str
    body: str
    comments: tuple[LineComment, ...] = ()
    kind: Literal["review"] = field(default="review", kw_only=True)


@dataclass(frozen=True)
class PullRequestEdit:
    """One call to GitHub: `change` becomes `value`, or, for labels and reviewers, gains or loses it."""

    repo: str
    number: int
    change: Literal[
        "title", "body", "state", "draft", "add_labels", "remove_label", "add_reviewers", "remove_reviewers"
    ]
    value: str | bool | tuple[str, ...]
    kind: Literal["pull_request_edit"] = field(default="pull_request_edit", kw_only=True)


@dataclass(frozen=True)
class Issue:
    repo: str
    title: str
    body: str
    labels: tuple[str, ...] = ()
    kind: Literal["issue"] = field(default="issue", kw_only=True)


@dataclass(frozen=True)
class IssueClosure:
    repo: str
    number: int
    kind: Literal["issue_closure"] = field(default="issue_closure", kw_only=True)


@dataclass(frozen=True)
class Rerun:
    """The jobs that failed in attempt number `attempt` of the GitHub Actions workflow run `run`."""

    repo: str
    sha: str
    workflow: str
    run: int
    attempt: int
    kind: Literal["rerun"] = field(default="rerun", kw_only=True)


@dataclass(frozen=True)
class Share:
    """`share` is the share's id, never its link. `sha256` is of the frozen snapshot."""

    share: str
    sha256: str
    lifetime_seconds: int
    kind: Literal["share"] = field(default="share", kw_only=True)


@dataclass(frozen=True)
class Unshare:
    share: str
    kind: Literal["unshare"] = field(default="unshare", kw_only=True)


@dataclass(frozen=True)
class Upload:
    """A file sent to the thread."""

    name: str
    size: int
    sha256: str
    kind: Literal["upload"] = field(default="upload", kw_only=True)


@dataclass(frozen=True)
class CloudSandbox:
    backend: str
    name: str
    change: Literal["create", "delete"]
    kind: Literal["sandbox"] = field(default="sandbox", kw_only=True)


@dataclass(frozen=True)
class McpCall:
    """`arguments` is JSON text, because receipts hold no fractional numbers."""

    server: str
    tool: str
    arguments: str
    kind: Literal["mcp"] = field(default="mcp", kw_only=True)


Action = (
    Bash
    | Network
    | Commit
    | Push
    | PullRequest
    | PullRequestEdit
    | Comment
    | CommentDeletion
    | Review
    | Issue
    | IssueClosure
    | Rerun
    | Share
    | Unshare
    | Upload
    | CloudSandbox
    | McpCall
)


def as_json(action: Action) -> dict[str, Any]:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(action).items()}


def from_json(data: Mapping[str, Any]) -> Action:
    """The inverse of `as_json`. Raises ValueError for anything that it could not have written."""
    kinds = {shape.kind: shape for shape in get_args(Action)}
    kind = data.get("kind")
    if not isinstance(kind, str) or kind not in kinds:
        raise ValueError(f"{kind!r} is not a kind of action. The kinds are {', '.join(kinds)}.")
    values = {key: tuple(value) if isinstance(value, list) else value for key, value in data.items()}
    try:
        if kind == Review.kind:
            values["comments"] = tuple(LineComment(**comment) for comment in data.get("comments", ()))
        action: Action = kinds[kind](**values)
    except TypeError as error:
        raise ValueError(f"This is not a {kind} action: {error}") from None
    return action


def digest(action: Action) -> str:
    """SHA-256, in hex, of the action's RFC 8785 form."""
    return hashlib.sha256(rfc8785.dumps(as_json(action))).hexdigest()
