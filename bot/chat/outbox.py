"""Saying something: the message is stored in the transaction that gives rise to it, and delivered later."""

from collections.abc import Callable
from dataclasses import dataclass

from bot.chat.cards import CardMessage
from bot.chat.messages import Message, MessageKind, Reply
from bot.store import mail
from bot.store.tables import Json, OutboxItem, new_id
from bot.store.threads import Change


@dataclass(frozen=True)
class Outbox:
    """`render` comes from `bot.slack`. It gives a body for each Slack message that it takes."""

    mask: Callable[[str], str]
    render: Callable[[Message | CardMessage | Reply], list[Json]]

    async def put(self, change: Change, key: str, message: Message | CardMessage) -> None:
        """Posts the message, or updates the one that has this key."""
        if item := await mail.outgoing(change.session, change.thread.id, key):
            (item.body,) = self.render(message)
            item.revision += 1
            change.schedule("attend")
        else:
            self.add_rendered(change, self.render(message), key)

    def add(self, change: Change, message: Message, key: str | None = None) -> None:
        self.add_rendered(change, self.render(message), key)

    def add_rendered(self, change: Change, bodies: list[Json], key: str | None) -> None:
        """`key` names the last of them."""
        for body in bodies:
            name = key if key and body is bodies[-1] else new_id("post")
            change.session.add(OutboxItem(thread_id=change.thread.id, key=name, body=body))
        change.schedule("attend")

    def say(self, change: Change, mrkdwn: str, kind: MessageKind = "notice") -> None:
        """A few lines in the thread, with secrets masked."""
        self.add(change, Message(kind, self.mask(mrkdwn)))
