"""One inbox item while it is handled. Its effects and its being done are one transaction."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from bot.chat.messages import Message
from bot.chat.outbox import Outbox
from bot.chat.service import Chat, SlackError
from bot.config import PolicyFile, RepoPolicy
from bot.store.tables import InboxItem
from bot.store.threads import Change, Claim
from policies import ApprovalRule, Person

EXTERNAL_CHANNEL = (
    "I don't work in a channel that is shared with another organisation, or that I cannot look up. "
    "Ask me in an internal channel or a direct message, or try again in a minute."
)


@dataclass
class Handling:
    chat: Chat
    policy: PolicyFile
    outbox: Outbox
    claim: Claim
    item: InboxItem

    @property
    def repo_policy(self) -> RepoPolicy:
        return self.policy.current.repo(self.claim.thread.repo)

    @property
    def rule(self) -> ApprovalRule:
        return self.repo_policy.approval_rule

    @asynccontextmanager
    async def finish(self) -> AsyncIterator[Change]:
        """Marks the item done, unless the block gives `self.item` another state."""
        async with self.claim.change() as change:
            self.item = await change.session.get_one(InboxItem, self.item.id)
            self.item.state = "done"
            yield change

    async def answer(self, mrkdwn: str) -> None:
        """Finishes with an answer: in the thread to a mention, and in private to anything else."""
        async with self.finish() as change:
            if self.item.kind == "mention":
                self.outbox.say(change, mrkdwn, "reply")
            else:
                self.whisper(change, mrkdwn)

    def whisper(self, change: Change, mrkdwn: str) -> None:
        """For the item's author alone, so it is not masked: it may hold their code or link."""
        # Slack shows a private reply only in a thread that is open, and a first message has none yet.
        channel = change.thread.channel if self.item.body.get("ts") == change.thread.ts else None
        self.outbox.add(change, Message("notice", mrkdwn, private_to=self.item.user, channel=channel))

    async def admit(self, listed: Iterable[str] = ()) -> Person | None:
        """The author, with their groups among `listed`. None if they were turned away, with an answer."""
        if await self._in_external_channel():
            await self.answer(EXTERNAL_CHANNEL)
            return None
        try:
            person = await self.chat.person(self.item.user, listed)
        except SlackError as error:
            await self.answer(f"I could not check who you are, so I did nothing. {error} Please try again.")
            return None
        if person.is_external or person.is_bot:
            await self.answer("I work only for people who are members of this Slack workspace.")
            return None
        return person

    async def _in_external_channel(self) -> bool:
        if self.policy.current.slack.allow_external_channels:
            return False
        try:
            channel = self.claim.thread.channel
            return bool(self.item.body.get("external")) or await self.chat.is_external(channel)
        except SlackError:
            return True
