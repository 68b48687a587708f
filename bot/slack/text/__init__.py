"""Text on its way into and out of Slack. Every function is pure."""

from bot.slack.text.characters import escape, visible
from bot.slack.text.context import notice, quote_context, without_tags
from bot.slack.text.incoming import mentioned_users, message_text, plain_request
from bot.slack.text.parts import Part, render_markdown

__all__ = [
    "Part",
    "escape",
    "mentioned_users",
    "message_text",
    "notice",
    "plain_request",
    "quote_context",
    "render_markdown",
    "visible",
    "without_tags",
]
