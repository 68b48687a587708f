"""The few Block Kit shapes that the bot uses. Only `mrkdwn` arguments are markup; escape what goes in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bot.chat.markup import clip, clip_markup
from bot.chat.messages import Button, MessageKind

Block = dict[str, Any]
SECTION_LIMIT = 3000


@dataclass(frozen=True)
class Post:
    """One Slack message. It goes to the thread unless it names a `channel` or is `private_to` someone.

    `ahead` is what was split off because Slack found it too long: the blocks of messages to send first.
    """

    kind: MessageKind
    text: str
    blocks: list[Block]
    private_to: str | None = None
    channel: str | None = None
    ahead: Sequence[list[Block]] = ()


def markup(mrkdwn: str) -> Block:
    return {"type": "mrkdwn", "text": clip_markup(mrkdwn, SECTION_LIMIT), "verbatim": True}


def literal(text: str) -> Block:
    return {"type": "plain_text", "text": clip(text, SECTION_LIMIT) or " ", "emoji": False}


def section(mrkdwn: str) -> Block:
    return {"type": "section", "text": markup(mrkdwn)}


def context(mrkdwn: str) -> Block:
    return {"type": "context", "elements": [markup(mrkdwn)]}


def small_print(text: str) -> Block:
    return {"type": "context", "elements": [literal(text)]}


def code(text: str) -> Block:
    """Shown character for character: unlike a fence, nothing in the text can end it."""
    preformatted = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text or " "}]}
    return {"type": "rich_text", "elements": [preformatted]}


def actions(*buttons: Button) -> Block:
    elements = [
        {"type": "button", "action_id": each.action, "text": literal(each.label), "value": each.value}
        | ({"style": each.style} if each.style else {})
        for each in buttons
    ]
    return {"type": "actions", "elements": elements}
