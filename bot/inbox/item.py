"""One inbox item while it is handled. Its effects and its being done are one transaction."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import structlog

from bot.chat.markup import escape
from bot.chat.messages import Message
from bot.chat.outbox import Outbox
from bot.chat.service import Chat, SlackError
from bot.config import PolicyFile, RepoPolicy
from bot.store.tables import InboxItem
from bot.store.threads import Change, Claim
from policies import ApprovalRule, Person, may_deny

log = structlog.get_logger()

EXTERNAL_CHANNEL = (
    "I don't work in a channel that is shared with another organisation, or that I cannot look up. "
    "Ask me in an internal channel or a direct message."
)
LOOK_UP_SECONDS = 5  # a Stop in the same thread waits this long at most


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

    def whisper(self, change: Change, mrkdwn: str, key: str | None = None) -> None:
        """For the item's author alone, so it is not masked: it may hold their code or link."""
        # Slack shows a private reply only in a thread that is open, and a first message has none yet.
        channel = change.thread.channel if self.item.body.get("ts") == change.thread.ts else None
        self.outbox.add(change, Message("notice", mrkdwn, private_to=self.item.user, channel=channel), key)

    async def admit(self, listed: Iterable[str] = (), *, recent: bool = True) -> Person | None:
        """The author, with their groups among `listed`. None if they were turned away, with an answer.

        A failure that may pass is raised, so that the item waits. Membership of `listed` is never cached.
        """
        listed = tuple(listed)
        recent = recent and not listed
        try:
            async with asyncio.timeout(LOOK_UP_SECONDS):
                person = await self._look_up(listed, recent)
        except TimeoutError:
            raise SlackError("look-up of the channel and the person", "request_timeout") from None
        except SlackError as error:
            if error.is_passing:
                raise
            await self.answer(f"I could not check who you are, so I did nothing. {error} Please try again.")
            return None
        if person is None:
            await self.answer(EXTERNAL_CHANNEL)
        elif person.is_external or person.is_bot:
            await self.answer("I work only for people who are members of this Slack workspace.")
        else:
            return person
        return None

    async def may_halt(self, requester: str) -> bool:
        """For Stop and Deny. No failed look-up holds up the requester, or an approver who is named by id."""
        user, repo = self.item.user, self.repo_policy
        listed = (*(repo.approvers or ()), *(repo.command_approval_rule.approvers or ()))
        if user == requester:
            return True
        try:
            person = await self.admit(listed)
        except SlackError:
            if user in listed:
                return True
            raise
        if person and (refusal := may_deny(person, ApprovalRule(listed), requester=requester)):
            async with self.finish() as change:
                self.whisper(change, escape(refusal.sentence))
            return False
        return person is not None

    async def _look_up(self, listed: tuple[str, ...], recent: bool) -> Person | None:
        """None in an external channel, even if the person cannot be looked up."""
        is_shared, person = await asyncio.gather(
            self._in_external_channel(recent),
            self.chat.person(self.item.user, listed, recent=recent),
            return_exceptions=True,
        )
        if isinstance(is_shared, BaseException):
            raise is_shared
        if is_shared:
            return None
        if isinstance(person, BaseException):
            raise person
        return person

    async def _in_external_channel(self, recent: bool) -> bool:
        if self.policy.current.slack.allow_external_channels:
            return False
        try:
            channel = self.claim.thread.channel
            return bool(self.item.body.get("external")) or await self.chat.is_external(channel, recent=recent)
        except SlackError as error:
            if error.is_passing:
                raise
            log.warning("a channel cannot be looked up, so it counts as shared", cause=str(error))
            return True
