"""Storing what arrives, and the `attend` job: the inbox first, then the card's timers, then the outbox."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import structlog

from bot.chat.access import HELD, Access, Unlinked
from bot.chat.markup import escape
from bot.chat.outbox import Outbox
from bot.chat.requests import Click, Request
from bot.chat.service import Chat, SlackError
from bot.config import PolicyFile
from bot.gate import EXPLAINED, Approvals
from bot.gate.outages import Outages, is_passing
from bot.inbox.clicks import Clicks
from bot.inbox.commands import Command, Commands
from bot.inbox.item import Handling
from bot.inbox.linking import Linking, next_look
from bot.inbox.order import not_held_up
from bot.inbox.replies_to_cards import CardReplies
from bot.runs.queue import RunQueue
from bot.store import STORAGE_ERRORS, Session, cards, mail, runs
from bot.store.tables import Card, InboxItem, OutboxItem, Run, SharedPage, Thread
from bot.store.threads import Change, Claim, Fenced, Threads, thread_id
from bot.telemetry import Telemetry

log = structlog.get_logger()

SILENT_WAIT = 10  # seconds; after that, a click with no effect looks lost
WAITING_FOR_GITHUB = "GitHub is busy or not answering. I have kept this, and will act when it is back."
_BUTTON_TARGETS: dict[str, type[Card | Run | SharedPage]] = {"card": Card, "run": Run, "share": SharedPage}


@dataclass(frozen=True)
class Inbox:
    """Any worker stores any event. Its `attend` job then runs on the worker that has the thread."""

    threads: Threads
    telemetry: Telemetry

    async def receive(self, channel: str, ts: str, request: Request) -> None:
        """The one function by which work enters. `ts` is that of the thread's first message."""
        new = Thread(id=thread_id(channel, ts), channel=channel, ts=ts, worker=self.threads.worker)
        await self._store(request.to_item(new.id), new)

    async def receive_click(self, click: Click) -> None:
        if table := _BUTTON_TARGETS.get(click.value.partition("_")[0]):
            async with self.threads.database.read() as session:
                target = await session.get(table, click.value)
            if isinstance(target, Card | Run | SharedPage):
                await self._store(click.to_item(target.thread_id))

    async def add(self, change: Change, item: InboxItem) -> None:
        """For a source that has a transaction of its own open on the thread."""
        if not await mail.received(change.session, key=item.key):
            change.session.add(item)
            await self.threads.adopt_if_orphaned(change)
            change.schedule("attend")
            self.telemetry.event_received(item.body.get("origin", item.kind))

    async def _store(self, item: InboxItem, new: Thread | None = None) -> None:
        async with self.threads.change(item.thread_id, new=new, urgent=True) as change:
            await self.add(change, item)


class Courier(Protocol):
    async def deliver_next(self, claim: Claim, items: Sequence[OutboxItem]) -> bool:
        """Sends the first of `items` that is due. False if none is."""


@dataclass(frozen=True)
class Attend:
    chat: Chat
    policy: PolicyFile
    outbox: Outbox
    courier: Courier
    access: Access
    approvals: Approvals
    queue: RunQueue
    commands: Commands
    clicks: Clicks
    linking: Linking
    replies: CardReplies
    outages: Outages
    telemetry: Telemetry

    async def step(self, claim: Claim) -> bool:
        async with claim.read() as session:
            items = await self._next_items(session, claim.thread.id)
            if not (item := next((item for item in items if item.due_at <= time.time()), None)):
                card = await _timed_card(session, claim.thread.id, items)
                posts = await mail.deliverable(session, claim.thread.id)
        if item:
            await self._handle(Handling(self.chat, self.policy, self.outbox, claim, item))
        elif card and _card_due(card) <= time.time():
            async with claim.change() as change:
                if card := await cards.pending(change.session, change.thread.id):
                    await self.approvals.keep_time(change, card)
        else:
            return await self.courier.deliver_next(claim, posts) or await self.linking.release(claim)
        return True

    async def next_due(self, change: Change) -> float | None:
        session, id = change.session, change.thread.id
        times: list[float | None] = [
            post.due_at or time.time() for post in await mail.deliverable(session, id)
        ]
        items = await self._next_items(session, id)
        times += [item.due_at for item in items]
        times += map(next_look, await mail.received(session, thread_id=id, state="unlinked"))
        if card := await _timed_card(session, id, items):
            times.append(_card_due(card))
        return min(filter(None, times), default=None)

    async def release(self, thread_id: str) -> None:
        """Nothing is held between steps."""

    async def _next_items(self, session: Session, thread_id: str) -> list[InboxItem]:
        return list(
            not_held_up(await mail.received(session, thread_id=thread_id, state="new"), self._is_stop)
        )

    async def _handle(self, handling: Handling) -> None:
        try:
            handlers = {"mention": self._request, "click": self.clicks.handle, "link": self.linking.poll}
            await handlers[handling.item.kind](handling)
        except (Fenced, *STORAGE_ERRORS):
            raise
        except EXPLAINED as error:
            if not (is_passing(error) and await self._put_off(handling, error)):
                await handling.answer(escape(str(error)))
        except Exception:
            log.exception("an inbox item could not be handled")
            self.telemetry.gave_up("event")
            await handling.answer(
                "That failed through a fault in Sayso. An operator will find it in the log."
            )

    async def _put_off(self, handling: Handling, error: Exception) -> bool:
        """False if it has waited long enough."""
        since = handling.item.waiting_since or time.time()
        if pause := self.outages.pause(error, time.time() - since):
            async with handling.finish() as change:
                handling.item.state, handling.item.waiting_since = "new", since
                handling.item.due_at = time.time() + pause
                if handling.item.due_at - since > SILENT_WAIT and not isinstance(error, SlackError):
                    await self._say_why_it_waits(handling, change)
        return pause is not None

    async def _say_why_it_waits(self, handling: Handling, change: Change) -> None:
        if not await mail.outgoing(change.session, change.thread.id, key := f"waiting:{handling.item.id}"):
            handling.whisper(change, WAITING_FOR_GITHUB, key)

    def _is_stop(self, item: InboxItem) -> bool:
        return self._command(Request.of(item)) == self.commands.stopping.command

    def _command(self, request: Request) -> Command | None:
        return self.commands.match(self.chat.plain(request)) if _is_plain(request) else None

    async def _request(self, handling: Handling) -> None:
        """A command is carried out here. Anything else goes to a run."""
        if not (self._is_stop(handling.item) or await handling.admit()):
            return
        if command := self._command(request := Request.of(handling.item)):
            await command(handling)
            return
        if _is_plain(request) and await self.replies.point_to_button(handling, self.chat.plain(request)):
            return
        try:
            await self._check_before_waiting(handling.claim, request.person)
        except Unlinked as error:
            async with handling.finish() as change:
                handling.item.state = "unlinked"
                self.outbox.say(change, f"<@{request.person}> {escape(str(error))}{HELD}", "reply")
            return
        async with handling.finish() as change:
            await self.queue.submit(change, handling.item)

    async def _check_before_waiting(self, claim: Claim, user: str) -> None:
        """Every run checks access as it starts. Someone who would be refused should not wait for that."""
        if claim.thread.repo:
            async with claim.read() as session:
                ahead = await runs.open_in(session, claim.thread.id)
            if ahead and all(run.requester != user for run in ahead):
                await self.access.require(user, claim.thread.repo, "read")


def _is_plain(request: Request) -> bool:
    return request.origin == "mention" and not request.files and not request.attachments


async def _timed_card(session: Session, thread_id: str, items: Sequence[InboxItem]) -> Card | None:
    """A card does not expire under a click that is waiting for a service."""
    is_clicked = any(item.kind == "click" and item.waiting_since for item in items)
    return None if is_clicked else await cards.pending(session, thread_id)


def _card_due(card: Card) -> float:
    return card.remind_at or card.expires_at
