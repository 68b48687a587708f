"""What people do: ask for work, or click a button. Each is stored in the thread's inbox as it arrives."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import ClassVar, Self

from bot.store.tables import InboxItem, InboxKind, Json, Origin


@dataclass(frozen=True)
class _Event:
    """`key` is the same for every delivery of one event, which then counts once."""

    kind: ClassVar[InboxKind]
    key: str
    person: str

    def to_item(self, thread_id: str) -> InboxItem:
        body = asdict(self)
        return InboxItem(
            key=body.pop("key"), thread_id=thread_id, kind=self.kind, user=body.pop("person"), body=body
        )

    @classmethod
    def of(cls, item: InboxItem) -> Self:
        return cls(item.key, item.user, **item.body)


@dataclass(frozen=True)
class Request(_Event):
    """The one way in for work. `text` is in Slack's markup, and `ts` is its place in the thread."""

    kind = "mention"
    text: str = ""
    files: Sequence[Json] = ()
    origin: Origin = "mention"
    ts: str = "0"
    attachments: Sequence[Json] = ()  # forwarded messages, which reach the model as quoted data
    external: bool = False  # it came through a channel that is shared with another organisation
    quoted: Sequence[tuple[str, str]] = ()  # an alert, a review or a log, as (author, plain text)
    tool: str = ""  # the one tool to run for it, with no model


@dataclass(frozen=True)
class Click(_Event):
    """`value` is the id of the card, run or share. `channel` and `message` say where the button was."""

    kind = "click"
    button: str
    value: str
    channel: str | None = None
    message: str | None = None
    text: str = ""  # typed in the form that the button opened


@dataclass(frozen=True)
class Alert:
    """Another bot's message at the top of a channel, in plain text."""

    channel: str
    bot: str
    ts: str
    text: str
    files: Sequence[Json] = ()
    external: bool = False

    @property
    def key(self) -> str:
        return f"{self.channel}:{self.ts}"
