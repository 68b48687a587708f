"""A thread whose first message was deleted. Slack takes replies to it, and puts them in the channel."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from bot.chat.messages import Message
from bot.chat.service import SlackError
from bot.runs.queue import RunQueue
from bot.slack.api import Slack
from bot.store import runs
from bot.store.tables import Json, Thread
from bot.store.threads import Claim

STOPPED = "The message that I was answering was deleted, so I have stopped. Mention me to start again."


def is_post_of(slack: Slack, message: Json, key: str) -> bool:
    named = (message.get("metadata") or {}).get("event_payload", {}).get("key")
    return bool(named == key and message.get("bot_id") == slack.identity.bot_id)


@dataclass(frozen=True)
class DeletedThreads:
    slack: Slack
    queue: RunQueue
    _known: deque[str] = field(default_factory=lambda: deque(maxlen=1000))

    def includes(self, thread: Thread) -> bool:
        return thread.id in self._known

    async def look_into(self, thread: Thread, key: str) -> None:
        """After a sign that the thread is gone. If it is, this removes the post `key` from the channel."""
        try:
            await self.slack.read("conversations.replies", channel=thread.channel, ts=thread.ts, limit=1)
            return
        except SlackError as error:
            if error.code != "thread_not_found":
                raise
        async for message in self.slack.messages(thread.channel, None, oldest=thread.ts):
            if is_post_of(self.slack, message, key):
                with suppress(SlackError):
                    await self.slack.read("chat.delete", channel=thread.channel, ts=message["ts"])
                break
        self._known.append(thread.id)

    async def end_runs(self, claim: Claim) -> None:
        async with claim.change() as change:
            for run in await runs.open_in(change.session, change.thread.id):
                if not run.ending:
                    await self.queue.stop(change, run, run.requester)
                    notice = Message(
                        "notice", STOPPED, private_to=run.requester, channel=change.thread.channel
                    )
                    self.queue.outbox.add(change, notice)
