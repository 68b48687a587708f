"""A run's final reply: the model's answer, then what the bot itself knows."""

import json
from collections.abc import Sequence

from bot.chat.markup import clip_markup
from bot.chat.messages import Button
from bot.slack.blocks import Block, Post, actions, context, section
from bot.slack.text import render_markdown

MAX_ANSWER = 100_000  # about ten messages
CUT = f":warning: I cut the answer at {MAX_ANSWER:,} characters. Ask me to attach it as a file."
_MAX_MESSAGE = 12_500  # Slack refuses blocks from about 13,000 characters


def reply_posts(answer: str, remark: str, footer: Sequence[str], publish: str | None) -> list[Post]:
    """The last is the reply. `answer` is Markdown and the rest mrkdwn. `publish` is its button's value."""
    parts = render_markdown(answer[:MAX_ANSWER]) if answer.strip() else []
    posts = [Post("part", part.text, part.blocks) for part in parts]
    remark = "\n".join(filter(None, [CUT if len(answer) > MAX_ANSWER else "", remark]))
    blocks = [
        *([section(remark)] if remark else []),
        *([context("\n".join(footer))] if footer else []),
        *([actions(Button("publish", "Publish", publish, "primary"))] if publish else []),
    ]
    text = clip_markup(remark or "\n".join(footer), 1000)
    if posts and _size([*posts[-1].blocks, *blocks]) <= _MAX_MESSAGE:
        last = posts.pop()
        text, blocks = f"{last.text} {clip_markup(remark, 1000)}".strip(), [*last.blocks, *blocks]
    return [*posts, Post("reply", text, blocks)]


def _size(blocks: list[Block]) -> int:
    return len(json.dumps(blocks, ensure_ascii=False).encode("utf-16-le", "surrogatepass")) // 2
