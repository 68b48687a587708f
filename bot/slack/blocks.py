"""The few Block Kit shapes that the bot uses. Only `mrkdwn` arguments are markup; escape what goes in."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from bot.slack.text import escape, visible

Block = dict[str, Any]
Kind = Literal["progress", "card", "reply", "part", "notice", "share", "audit"]
SECTION_LIMIT = 3000


@dataclass(frozen=True)
class Post:
    """One Slack message. It goes to the thread unless it names a `channel` or is `private_to` someone."""

    kind: Kind
    text: str
    blocks: list[Block]
    private_to: str | None = None
    channel: str | None = None


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def clip_markup(mrkdwn: str, limit: int) -> str:
    """Never cuts inside an escape, a link or a mention."""
    if len(mrkdwn) <= limit:
        return mrkdwn
    return re.sub(r"&\w{0,3}$|<[^<>]*$", "", mrkdwn[: limit - 1]) + "…"


def fit(text: str, limit: int) -> str:
    """Plain text as at most `limit` characters of mrkdwn."""
    return clip_markup(escape(text), limit)


def inline_code(text: str) -> str:
    """mrkdwn. Slack has no escape for a backtick, and ends the span at a new line."""
    return "`" + escape(visible(" ".join(text.replace("`", "'").split()))) + "`"


def markup(mrkdwn: str) -> Block:
    return {"type": "mrkdwn", "text": clip_markup(mrkdwn, SECTION_LIMIT), "verbatim": True}


def literal(text: str) -> Block:
    return {"type": "plain_text", "text": clip(text, SECTION_LIMIT) or " ", "emoji": False}


def section(mrkdwn: str) -> Block:
    return {"type": "section", "text": markup(mrkdwn)}


def context(mrkdwn: str) -> Block:
    return {"type": "context", "elements": [markup(mrkdwn)]}


def code(text: str) -> Block:
    """Shown character for character: unlike a fence, nothing in the text can end it."""
    preformatted = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text or " "}]}
    return {"type": "rich_text", "elements": [preformatted]}


def button(action_id: str, label: str, value: str, style: str | None = None) -> Block:
    element = {"type": "button", "action_id": action_id, "text": literal(label), "value": value}
    return element | {"style": style} if style else element


def actions(*buttons: Block) -> Block:
    return {"type": "actions", "elements": list(buttons)}
