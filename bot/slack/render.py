"""Messages as Slack blocks."""

from dataclasses import asdict

from bot.chat.cards import CardMessage
from bot.chat.markup import clip_markup
from bot.chat.messages import Message, Reply
from bot.slack.blocks import SECTION_LIMIT, Post, actions, context, section
from bot.slack.cards import card_post
from bot.slack.replies import reply_posts
from bot.store.tables import Json


def render(message: Message | CardMessage | Reply) -> list[Json]:
    if isinstance(message, Reply):
        return [*map(asdict, reply_posts(message.answer, message.remark, message.footer, message.publish))]
    return [asdict(card_post(message) if isinstance(message, CardMessage) else plain_post(message))]


def plain_post(message: Message) -> Post:
    blocks = [
        *([section(message.text)] if message.text else []),
        *map(context, message.details),
        *([actions(*message.buttons)] if message.buttons else []),
    ]
    preview = clip_markup(message.preview or message.text, SECTION_LIMIT)
    return Post(message.kind, preview, blocks, message.private_to, message.channel)
