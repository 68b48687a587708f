"""Saying something: the message is stored in the transaction that gives rise to it, and delivered later."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

from sqlalchemy import bindparam, select

from bot.slack.blocks import Kind, Post, clip_markup, section
from bot.store.tables import OutboxItem, new_id
from bot.store.threads import Change

_ITEM = select(OutboxItem).filter_by(thread_id=bindparam("thread"), key=bindparam("key"))


@dataclass(frozen=True)
class Outbox:
    mask: Callable[[str], str]

    async def put(self, change: Change, key: str, post: Post) -> None:
        """Posts the message, or updates the one that has this key."""
        item = await change.session.scalar(_ITEM, {"thread": change.thread.id, "key": key})
        if item is None:
            self.add(change, post, key)
        else:
            item.body = asdict(post)
            item.revision += 1
            change.schedule("attend")

    def add(self, change: Change, post: Post, key: str | None = None) -> None:
        change.session.add(
            OutboxItem(thread_id=change.thread.id, key=key or new_id("post"), body=asdict(post))
        )
        change.schedule("attend")

    def say(self, change: Change, mrkdwn: str, kind: Kind = "notice", *, to: str | None = None) -> None:
        """A few lines in the thread, or privately `to` one person."""
        text = self.mask(mrkdwn)
        self.add(change, Post(kind, clip_markup(text, 3000), [section(text)], private_to=to))
