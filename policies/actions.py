"""The things that need authority, and the digest that an approval binds."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Literal, Self, cast

import rfc8785


@dataclass(frozen=True)
class BaseAction:
    """`noun` names it on a card. `summary` is its line in a receipt, as a template over its fields."""

    kind: str = field(default="", kw_only=True)
    noun: ClassVar[str]
    summary: ClassVar[str]
    undone_by: ClassVar[str] = ""  # the tool that proposes its inverse, if it has one

    @classmethod
    def describe(cls, fields: Mapping[str, str]) -> str:
        return cls.summary.format_map(fields)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        values: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in data.items()
        }
        return cls(**values)


@dataclass(frozen=True)
class Bash(BaseAction):
    """A command in the sandbox. For another tool's call, `command` is its arguments as text."""

    command: str
    cwd: str
    tool: str = "bash"
    kind: Literal["bash"] = field(default="bash", kw_only=True)
    noun, undone_by = "command", "restore_files"

    @classmethod
    def describe(cls, fields: Mapping[str, str]) -> str:
        if fields.get("tool", "bash") != "bash":
            return f"Use {fields['tool']}: {fields['command']}"
        return "Run " + fields["command"].strip().replace("\n", " ⏎ ")


@dataclass(frozen=True)
class RestoreFiles(BaseAction):
    """Takes back what the command of receipt `command` did to the working tree, which becomes `tree`."""

    command: str
    tree: str
    kind: Literal["restore_files"] = field(default="restore_files", kw_only=True)
    noun, summary = "restore", "Restore the files changed by the command {command}"


@dataclass(frozen=True)
class Network(BaseAction):
    hosts: tuple[str, ...]
    kind: Literal["network"] = field(default="network", kw_only=True)
    noun, summary = "network", "Reach {hosts}"


@dataclass(frozen=True)
class Commit(BaseAction):
    repo: str
    branch: str
    sha: str
    message: str
    kind: Literal["commit"] = field(default="commit", kw_only=True)
    noun = "commit"

    @classmethod
    def describe(cls, fields: Mapping[str, str]) -> str:
        return f"Commit {fields['sha'][:7]}: " + fields["message"].strip().partition("\n")[0]


@dataclass(frozen=True)
class Push(BaseAction):
    """`old` is None when the push creates the branch."""

    repo: str
    branch: str
    old: str | None
    new: str
    kind: Literal["push"] = field(default="push", kw_only=True)
    noun, summary = "push", "Push {new:.7} to {branch}"
    undone_by = "publish"


@dataclass(frozen=True)
class PullRequest(BaseAction):
    repo: str
    branch: str
    sha: str
    base: str
    title: str
    body: str
    draft: bool = False
    kind: Literal["pull_request"] = field(default="pull_request", kw_only=True)
    noun, undone_by = "pull request", "edit_pull_request"

    @classmethod
    def describe(cls, fields: Mapping[str, str]) -> str:
        draft = "draft " if fields["draft"] == "True" else ""
        return f"Open a {draft}pull request into {fields['base']}: {fields['title']}"


@dataclass(frozen=True)
class Comment(BaseAction):
    repo: str
    number: int
    body: str
    reply_to: int | None = None
    kind: Literal["comment"] = field(default="comment", kw_only=True)
    noun, summary = "comment", "Comment on #{number}: {body}"
    undone_by = "delete_comment"


@dataclass(frozen=True)
class CommentDeletion(BaseAction):
    """`on_line` tells a comment on a line from one in the conversation: GitHub numbers them apart."""

    repo: str
    number: int
    id: int
    on_line: bool = False
    kind: Literal["comment_deletion"] = field(default="comment_deletion", kw_only=True)
    noun, summary = "deletion of the comment", "Delete comment {id} on #{number}"


@dataclass(frozen=True)
class LineComment:
    """Part of a review: on `line` of the new file, or on the lines from `start_line` to it."""

    path: str
    line: int
    body: str
    start_line: int | None = None


@dataclass(frozen=True)
class Review(BaseAction):
    """It only comments: it neither approves nor blocks."""

    repo: str
    number: int
    sha: str
    body: str
    comments: tuple[LineComment, ...] = ()
    kind: Literal["review"] = field(default="review", kw_only=True)
    noun, summary = "review", "Review #{number}: {body}"

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return super().from_json(
            {**data, "comments": [LineComment(**each) for each in data.get("comments", ())]}
        )


@dataclass(frozen=True)
class PullRequestEdit(BaseAction):
    """One call to GitHub. `before` is the title or description that `value` replaces."""

    repo: str
    number: int
    change: Literal[
        "title", "body", "state", "draft", "add_label", "remove_label", "add_reviewer", "remove_reviewer"
    ]
    value: str | bool
    before: str | None = None
    kind: Literal["pull_request_edit"] = field(default="pull_request_edit", kw_only=True)
    noun, undone_by = "edit", "edit_pull_request"

    @property
    def words(self) -> str:
        return self._words(self.change, str(self.value))

    @classmethod
    def describe(cls, fields: Mapping[str, str]) -> str:
        return f"{cls._words(fields['change'], fields['value'])} on pull request #{fields['number']}"

    @staticmethod
    def _words(change: str, value: str) -> str:
        return {
            "title": f"Set the title “{value}”",
            "body": "Replace the description",
            "state": f"Set the state to {value}",
            "draft": "Set to draft" if value == "True" else "Set to ready for review",
            "add_label": f"Add the label “{value}”",
            "remove_label": f"Remove the label “{value}”",
            "add_reviewer": f"Request a review from {value}",
            "remove_reviewer": f"Withdraw the request for a review from {value}",
        }.get(change, "Make a change")


@dataclass(frozen=True)
class Issue(BaseAction):
    repo: str
    title: str
    body: str
    labels: tuple[str, ...] = ()
    kind: Literal["issue"] = field(default="issue", kw_only=True)
    noun, summary = "issue", "Open an issue: {title}"
    undone_by = "close_issue"


@dataclass(frozen=True)
class IssueClosure(BaseAction):
    repo: str
    number: int
    kind: Literal["issue_closure"] = field(default="issue_closure", kw_only=True)
    noun, summary = "closing of the issue", "Close issue #{number}"


@dataclass(frozen=True)
class Rerun(BaseAction):
    """The jobs that failed in attempt number `attempt` of the GitHub Actions workflow run `run`."""

    repo: str
    sha: str
    workflow: str
    run: int
    attempt: int
    kind: Literal["rerun"] = field(default="rerun", kw_only=True)
    noun, summary = "re-run", "Re-run the failed jobs of {workflow} on {sha:.7}"


@dataclass(frozen=True)
class Attestation(BaseAction):
    """`push` is the receipt of the push that the signed statement is about."""

    repo: str
    sha: str
    push: str
    kind: Literal["attestation"] = field(default="attestation", kw_only=True)
    noun, summary = "attestation", "Put a signed statement on {sha:.7}"


@dataclass(frozen=True)
class Share(BaseAction):
    """`share` is the share's id, never its link. `sha256` is of the frozen snapshot."""

    share: str
    sha256: str
    lifetime_seconds: int
    kind: Literal["share"] = field(default="share", kw_only=True)
    noun, summary = "share", "Share the thread by link"


@dataclass(frozen=True)
class Unshare(BaseAction):
    share: str
    kind: Literal["unshare"] = field(default="unshare", kw_only=True)
    noun, summary = "revocation", "Revoke the shared link"


@dataclass(frozen=True)
class Upload(BaseAction):
    """A file sent to the thread."""

    name: str
    size: int
    sha256: str
    kind: Literal["upload"] = field(default="upload", kw_only=True)
    noun, summary = "file", "Send {name} to the thread ({size} bytes)"


@dataclass(frozen=True)
class Environment(BaseAction):
    """Approving a repository's recipe for all of its threads, or withdrawing it."""

    repo: str
    change: Literal["approve", "withdraw"]
    setup: str = ""
    setup_inputs: tuple[str, ...] | None = None
    hosts: tuple[str, ...] = ()
    start: str = ""
    checks: tuple[str, ...] = ()
    kind: Literal["environment"] = field(default="environment", kw_only=True)
    noun = "environment"

    @classmethod
    def describe(cls, fields: Mapping[str, str]) -> str:
        if fields["change"] == "withdraw":
            return f"Forget the environment of {fields['repo']}"
        first = (fields["setup"] or fields["start"] or fields["checks"]).replace("\n", " ⏎ ")
        return f"Set up the environment of {fields['repo']}: {first}"


@dataclass(frozen=True)
class CloudSandbox(BaseAction):
    backend: str
    name: str
    change: Literal["create", "delete"]
    kind: Literal["sandbox"] = field(default="sandbox", kw_only=True)
    noun = "sandbox"

    @classmethod
    def describe(cls, fields: Mapping[str, str]) -> str:
        return f"{fields['change'].capitalize()} the {fields['backend']} sandbox {fields['name']}"


@dataclass(frozen=True)
class McpCall(BaseAction):
    """`arguments` is JSON text, because receipts hold no fractional numbers."""

    server: str
    tool: str
    arguments: str
    kind: Literal["mcp"] = field(default="mcp", kw_only=True)
    noun, summary = "MCP call", "Call {tool} on {server} with {arguments}"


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
    | RestoreFiles
    | Attestation
    | Share
    | Unshare
    | Upload
    | Environment
    | CloudSandbox
    | McpCall
)


def as_json(action: BaseAction) -> dict[str, Any]:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(action).items()}


def action_types() -> dict[str, type[BaseAction]]:
    """By kind. Defining a subclass of `BaseAction` is what adds one."""
    return {shape.kind: shape for shape in BaseAction.__subclasses__()}


def from_json(data: Mapping[str, Any]) -> Action:
    """The inverse of `as_json`. Raises ValueError for anything that it could not have written."""
    kinds, kind = action_types(), data.get("kind")
    if not isinstance(kind, str) or kind not in kinds:
        raise ValueError(f"{kind!r} is not a kind of action. The kinds are {', '.join(kinds)}.")
    try:
        return cast(Action, kinds[kind].from_json(data))
    except TypeError as error:
        raise ValueError(f"This is not a {kind} action: {error}") from None


def describe(action: Mapping[str, Any]) -> str:
    """An action's JSON in words, even if it is incomplete or of a kind that is not known here."""
    if (shape := action_types().get(str(action.get("kind")))) is None:
        return str(action.get("kind") or "An unknown action")
    texts = {
        key: ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        for key, value in action.items()
    }
    return shape.describe(defaultdict(lambda: "?", texts))


def digest(action: BaseAction) -> str:
    """SHA-256, in hex, of the action's RFC 8785 form."""
    return hashlib.sha256(rfc8785.dumps(as_json(action))).hexdigest()
