"""The tables. Times are seconds since the epoch; free text is kept in JSON, which can hold any character."""

import secrets
import time
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal

from pydantic import TypeAdapter
from sqlalchemy import (
    JSON,
    BigInteger,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    String,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, MappedAsDataclass, mapped_column

Json = dict[str, Any]
InboxKind = Literal["mention", "click", "link"]  # a request is a "mention", whatever its origin
InboxState = Literal["new", "joined", "heard", "unlinked", "done"]
Origin = Literal["mention", "check", "review", "alert", "schedule"]
RunState = Literal["queued", "running", "parked", "ended"]
EndStatus = Literal["succeeded", "failed", "stopped", "expired", "capped", "refused", "unlinked", "unposted"]
DecisionStatus = Literal["approved", "denied", "expired", "superseded"]
CardState = Literal["draft", "pending", "approved", "denied", "expired", "superseded"]
PermitState = Literal["proposed", "authorised", "started", "succeeded", "failed", "unknown", "withheld"]
SourceKind = Literal["team", "outside", "private"]
WorkspaceState = Literal["absent", "starting", "ready", "saving", "asleep"]

_SERIAL = BigInteger().with_variant(Integer, "sqlite")


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


class Base(MappedAsDataclass, DeclarativeBase, kw_only=True, eq=False, repr=False):
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        Json: JSON(none_as_null=True),
        list[str]: JSON,
        float: Double,
        bytes: LargeBinary,
        Literal: String,
    }


class Thread(Base, kw_only=True):
    """One Slack thread. Its row is locked by every change to the thread's other rows."""

    __tablename__ = "threads"

    id: Mapped[str] = mapped_column(primary_key=True)
    channel: Mapped[str]
    ts: Mapped[str]
    worker: Mapped[str] = mapped_column(index=True)
    epoch: Mapped[int] = mapped_column(default=0)  # goes up when the thread changes worker
    settled: Mapped[bool] = mapped_column(default=False)  # the repository, or the lack of one, is chosen
    repo: Mapped[str | None] = mapped_column(default=None)
    repo_id: Mapped[int | None] = mapped_column(BigInteger, default=None)  # GitHub's; a rename keeps it
    lineage: Mapped[Json | None] = mapped_column(default=None)
    fixes: Mapped[int | None] = mapped_column(default=None)  # the issue that its next pull request closes
    read_to: Mapped[str] = mapped_column(default="0")  # the last Slack message that the model has seen
    history_from: Mapped[int] = mapped_column(default=0)  # messages before this one were compacted
    notes: Mapped[list[str]] = mapped_column(default_factory=list)  # for the model, at its next step
    # When each queue next has work for this thread; empty when it has none.
    attend_at: Mapped[float | None] = mapped_column(default=None, index=True)
    advance_at: Mapped[float | None] = mapped_column(default=None, index=True)


class InboxItem(Base, kw_only=True):
    """Something a person did, stored before Slack is acknowledged."""

    __tablename__ = "inbox"
    __table_args__ = (Index("ix_inbox_thread_state", "thread_id", "state"),)

    id: Mapped[int] = mapped_column(_SERIAL, primary_key=True, init=False)
    key: Mapped[str] = mapped_column(unique=True)  # the same for every delivery of one event
    thread_id: Mapped[str]
    kind: Mapped[InboxKind]
    user: Mapped[str]
    body: Mapped[Json]
    state: Mapped[InboxState] = mapped_column(default="new", index=True)
    run_id: Mapped[str | None] = mapped_column(default=None)
    due_at: Mapped[float] = mapped_column(default_factory=time.time)
    waiting_since: Mapped[float | None] = mapped_column(default=None)  # for Slack or GitHub to come back


@dataclass(frozen=True)
class Wording:
    """The words for a pull request and its commit. With no `body`, `summary` goes above the template."""

    title: str
    body: str = ""
    message: str = ""
    summary: str = ""


class _Typed(TypeDecorator[Any]):
    """A dataclass, stored as JSON."""

    impl, cache_ok = JSON(none_as_null=True), True

    def __init__(self, shape: type) -> None:
        super().__init__()
        self.shape, self._adapter = shape, TypeAdapter[Any](shape)

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return value and asdict(value)

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return value and self._adapter.validate_python(value)


class Run(Base, kw_only=True):
    """`bot.store.runs` changes its state."""

    __tablename__ = "runs"
    __table_args__ = (Index("ix_runs_requester_due", "requester", "due_at"),)

    id: Mapped[str] = mapped_column(primary_key=True, default_factory=lambda: new_id("run"))
    thread_id: Mapped[str] = mapped_column(index=True)
    requester: Mapped[str]
    purpose: Mapped[str] = mapped_column(default="task")  # or the one tool that it runs, with no model
    undoes: Mapped[str | None] = mapped_column(default=None)  # the card whose inverse that tool proposes
    origin: Mapped[Origin] = mapped_column(default="mention")
    state: Mapped[RunState] = mapped_column(default="queued", index=True)
    login: Mapped[str | None] = mapped_column(default=None)
    due_at: Mapped[float] = mapped_column(default_factory=time.time)  # later, past the user's rate
    stopped_by: Mapped[str | None] = mapped_column(default=None)
    started_call: Mapped[str | None] = mapped_column(default=None)  # the tool call that is under way
    steps: Mapped[int] = mapped_column(default=0)
    tokens: Mapped[int] = mapped_column(BigInteger, default=0)
    cost_usd: Mapped[float] = mapped_column(default=0.0)
    priced: Mapped[bool] = mapped_column(default=True)
    title: Mapped[str] = mapped_column(JSON, default="")  # of its request
    start_tree: Mapped[str | None] = mapped_column(default=None)  # the working tree when it started
    heard: Mapped[bool] = mapped_column(default=False)  # a request of its has reached the model
    wording: Mapped[Wording | None] = mapped_column(_Typed(Wording), default=None)  # to publish with
    publish_deferred: Mapped[bool] = mapped_column(default=False)  # to its end, and a standing preference
    card_follows: Mapped[bool] = mapped_column(default=False)  # the preference covered only a part
    left_unpublished: Mapped[bool] = mapped_column(default=False)  # so its reply has a Publish button
    published: Mapped[str | None] = mapped_column(default=None)  # what it pushed, for the final reply
    ending: Mapped[EndStatus | None] = mapped_column(default=None)  # set early when it is told to end
    cause: Mapped[str] = mapped_column(JSON, default="")  # why it was told to
    created_at: Mapped[float] = mapped_column(default_factory=time.time)
    started_at: Mapped[float | None] = mapped_column(default=None)  # set once access is checked
    ended_at: Mapped[float | None] = mapped_column(default=None)


class StoredMessage(Base, kw_only=True):
    """The conversation. Compaction appends a shorter copy; the originals stay."""

    __tablename__ = "messages"

    thread_id: Mapped[str] = mapped_column(primary_key=True)
    seq: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str | None]  # empty in a compacted copy
    body: Mapped[Json]


class Card(Base, kw_only=True):
    __tablename__ = "cards"
    __table_args__ = (Index("ix_cards_thread_state", "thread_id", "state"),)

    id: Mapped[str] = mapped_column(primary_key=True, default_factory=lambda: new_id("card"))
    thread_id: Mapped[str]
    run_id: Mapped[str] = mapped_column(index=True)
    call: Mapped[str]
    kind: Mapped[str]
    view: Mapped[Json]  # what it shows; see `bot.chat.cards`
    state: Mapped[CardState] = mapped_column(default="draft", index=True)
    votes: Mapped[Json] = mapped_column(default_factory=dict)  # approver -> the button they chose
    choice: Mapped[str | None] = mapped_column(default=None)
    closed_because: Mapped[str | None] = mapped_column(default=None)
    head: Mapped[str | None] = mapped_column(default=None)  # the chain's head after its latest entry
    created_at: Mapped[float] = mapped_column(default_factory=time.time)
    remind_at: Mapped[float | None] = mapped_column(default=None)
    expires_at: Mapped[float] = mapped_column(default=0.0)


class Permit(Base, kw_only=True):
    """One action on its way through the gate. Its id is its receipt's id."""

    __tablename__ = "permits"
    __table_args__ = (Index("ix_permits_thread_call", "thread_id", "call"),)

    id: Mapped[str] = mapped_column(primary_key=True, default_factory=lambda: new_id("rcpt"))
    thread_id: Mapped[str]
    run_id: Mapped[str] = mapped_column(index=True)
    requester: Mapped[str]
    call: Mapped[str]
    position: Mapped[int] = mapped_column(default=0)
    card_id: Mapped[str | None] = mapped_column(default=None, index=True)
    # Only `approve_separate` allows an alternative.
    alternative: Mapped[bool] = mapped_column(default=False, server_default=false())
    kind: Mapped[str]
    action: Mapped[Json]
    digest: Mapped[str]
    shown: Mapped[Json | None] = mapped_column(default=None)
    state: Mapped[PermitState] = mapped_column(default="proposed")
    authority: Mapped[Json | None] = mapped_column(default=None)
    token: Mapped[Json | None] = mapped_column(default=None)  # the token's scope, never the token
    evidence: Mapped[Json] = mapped_column(default_factory=dict)
    created_at: Mapped[float] = mapped_column(default_factory=time.time)


class OutboxItem(Base, kw_only=True):
    """How one Slack message should look. It is posted, or updated, until it does."""

    __tablename__ = "outbox"
    __table_args__ = (UniqueConstraint("thread_id", "key", name="uq_outbox_thread_key"),)

    id: Mapped[int] = mapped_column(_SERIAL, primary_key=True, init=False)
    thread_id: Mapped[str]
    key: Mapped[str]
    body: Mapped[Json]
    revision: Mapped[int] = mapped_column(default=1)
    delivered: Mapped[int] = mapped_column(default=0)  # the revision that Slack has
    attempts: Mapped[int] = mapped_column(default=0)  # counted before posting: over 0, look before posting
    ts: Mapped[str | None] = mapped_column(default=None)
    due_at: Mapped[float] = mapped_column(default=0.0)
    created_at: Mapped[float] = mapped_column(default_factory=time.time)


class WorkspaceRow(Base, kw_only=True):
    __tablename__ = "workspaces"

    thread_id: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[WorkspaceState] = mapped_column(default="absent")
    name: Mapped[str | None] = mapped_column(default=None)  # the sandbox's; a rebuild takes a new one
    backend: Mapped[str | None] = mapped_column(default=None)
    built: Mapped[bool] = mapped_column(default=False)  # the claim: set only once the start succeeded
    used_at: Mapped[float] = mapped_column(default_factory=time.time)


class ApprovedRecipe(Base, kw_only=True):
    """A repository's recipe from its latest `prepare` card."""

    __tablename__ = "recipes"

    repo: Mapped[str] = mapped_column(primary_key=True)  # in lower case
    recipe: Mapped[Json | None] = mapped_column(default=None)  # empty once withdrawn
    run_id: Mapped[str | None] = mapped_column(default=None)  # the run that asked for it
    withdrawals: Mapped[int] = mapped_column(default=0)  # each one outdates every worker's cache


class Blob(Base, kw_only=True):
    """Bytes that must outlive a worker's disk: checkpoints, uploads, proposed commits, diffs."""

    __tablename__ = "blobs"

    thread_id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    data: Mapped[bytes]


class Source(Base, kw_only=True):
    """Text that a thread has read: by the team, by someone outside it, or in another, private repository."""

    __tablename__ = "sources"

    thread_id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[SourceKind] = mapped_column(primary_key=True)
    place: Mapped[str] = mapped_column(primary_key=True)
    author: Mapped[str] = mapped_column(primary_key=True)
    read_at: Mapped[float] = mapped_column(default_factory=time.time)


class SharedPage(Base, kw_only=True):
    __tablename__ = "shares"

    id: Mapped[str] = mapped_column(primary_key=True, default_factory=lambda: new_id("share"))
    thread_id: Mapped[str] = mapped_column(index=True)
    run_id: Mapped[str]
    requester: Mapped[str]
    snapshot: Mapped[Json | None]  # erased when the share ends
    token_sha256: Mapped[str | None] = mapped_column(default=None, unique=True)  # set once approved
    expires_at: Mapped[float | None] = mapped_column(default=None)
    revoked: Mapped[bool] = mapped_column(default=False)


@dataclass(frozen=True)
class Seen:
    """A watched pull request as of the last look."""

    head: str = ""
    first_head: str = ""  # when the watch began
    base: str = ""
    lines: tuple[str, ...] = ()  # what its message says
    marks: tuple[str, str, str] = ("", "", "")  # what the repository's feed said of it
    unsettled: bool = True  # checks are running, or a problem waits for its turn
    answered: tuple[str, ...] = ()  # the problems that have had a run
    left: tuple[str, ...] = ()  # those that were left alone


class Watch(Base, kw_only=True):
    """The pull request that a thread follows. `owner`'s access and budget pay for its runs."""

    __tablename__ = "watches"

    thread_id: Mapped[str] = mapped_column(primary_key=True)
    owner: Mapped[str]
    number: Mapped[int]
    url: Mapped[str]
    seen: Mapped[Seen] = mapped_column(_Typed(Seen), default=Seen())
    rounds: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[float] = mapped_column(default_factory=time.time)
    changed_at: Mapped[float] = mapped_column(default_factory=time.time)
    looked_at: Mapped[float] = mapped_column(default=0.0)
    ended_at: Mapped[float | None] = mapped_column(default=None, index=True)


class TriggerState(Base, kw_only=True):
    __tablename__ = "triggers"

    name: Mapped[str] = mapped_column(primary_key=True)
    definition: Mapped[str]  # the digest of its section of the policy file
    active_since: Mapped[float] = mapped_column(default_factory=time.time)
    paused_because: Mapped[str] = mapped_column(JSON, default="")


class Firing(Base, kw_only=True):
    """One time of a schedule, or one alert. An alert's text is not kept here."""

    __tablename__ = "firings"
    __table_args__ = (Index("ix_firings_trigger_at", "trigger", "at"),)

    key: Mapped[str] = mapped_column(primary_key=True)
    trigger: Mapped[str]
    outcome: Mapped[Literal["opening", "started", "failed", "folded", "capped"]]
    thread_id: Mapped[str | None] = mapped_column(default=None)
    fingerprint: Mapped[str] = mapped_column(default="")
    error: Mapped[str] = mapped_column(JSON, default="")
    at: Mapped[float] = mapped_column(default_factory=time.time)


class User(Base, kw_only=True):
    __tablename__ = "users"

    id: Mapped[str] = mapped_column(primary_key=True)
    github_login: Mapped[str | None] = mapped_column(default=None)
    github_id: Mapped[int | None] = mapped_column(BigInteger, default=None)
    auto_push: Mapped[bool] = mapped_column(default=False)
    auto_pr: Mapped[bool] = mapped_column(default=False)


class RepositoryName(Base, kw_only=True):
    """A name that a repository has, or has had."""

    __tablename__ = "repository_names"

    github_id: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)
    name: Mapped[str] = mapped_column(primary_key=True)  # in lower case
    current: Mapped[str]  # as GitHub spells it
    seen_at: Mapped[float] = mapped_column(default_factory=time.time)  # when the name last led to it


class Worker(Base, kw_only=True):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    beat: Mapped[int] = mapped_column(BigInteger, default=0)  # a counter, so that no two clocks are compared


class Entry(Base, kw_only=True):
    """The receipt chain. `line` is the signed entry; the other columns only find it. Append-only."""

    __tablename__ = "entries"
    __table_args__ = (
        Index("ix_entries_receipt", "receipt", "seq", "status"),
        *(
            Index(f"ix_entries_{name}", name, "seq")
            for name in ("at", "run", "thread", "people", "repo", "kind", "status")
        ),
    )

    seq: Mapped[int] = mapped_column(_SERIAL, primary_key=True, autoincrement=False)
    hash: Mapped[str]
    signer: Mapped[str]  # the public key, as in the line
    at: Mapped[float]
    type: Mapped[str]
    receipt: Mapped[str | None]
    run: Mapped[str | None]
    thread: Mapped[str | None]
    requester: Mapped[str | None]
    people: Mapped[str | None]  # the requester and whoever decided, with spaces between
    repo: Mapped[str | None]  # in lower case
    kind: Mapped[str | None]
    status: Mapped[str | None]  # "started" for an intent
    line: Mapped[str] = mapped_column(Text)
