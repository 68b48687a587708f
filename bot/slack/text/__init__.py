"""Text on its way into and out of Slack. Every function is pure."""

from bot.slack.text.incoming import mentioned_users, message_text, plain_request
from bot.slack.text.parts import Part, render_markdown

__all__ = ["Part", "mentioned_users", "message_text", "plain_request", "render_markdown"]
