"""What the bot says. Text is mrkdwn, so escape what goes into it."""

from dataclasses import dataclass
from typing import Literal

MessageKind = Literal["progress", "card", "reply", "part", "notice", "share", "audit", "watch"]


@dataclass(frozen=True)
class Button:
    action: str
    label: str
    value: str
    style: Literal["primary", "danger"] | None = None


@dataclass(frozen=True)
class Message:
    """It goes to the thread unless it names a `channel` or is `private_to` someone."""

    kind: MessageKind
    text: str = ""
    details: tuple[str, ...] = ()  # in small print
    buttons: tuple[Button, ...] = ()
    preview: str = ""  # for the notification, in place of `text`
    private_to: str | None = None
    channel: str | None = None


@dataclass(frozen=True)
class Reply:
    """A run's last message: the model's Markdown, then what the bot itself knows."""

    answer: str
    remark: str
    footer: tuple[str, ...]
    publish: str | None  # the run whose work a Publish button offers
