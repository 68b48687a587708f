"""The `attend` job: the inbox first, then the card's timers, then the outbox."""

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

import structlog
from sqlalchemy import bindparam, select
from sqlalchemy.ext.asyncio import AsyncSession

from bot.engine.dispatch import STORAGE_ERRORS
from bot.gate.approvals import pending_card
from bot.gate.perform import EXPLAINED
from bot.inbox.item import Handling
from bot.services import Services
from bot.slack.api import SlackError
from bot.slack.delivery import Delivery, deliverable
from bot.slack.progress import UpdateBudget
from bot.slack.text import escape
from bot.slack.views import load_view
from bot.slack.wording import moment, people
from bot.store.tables import Card, InboxItem, InboxKind, Run
from bot.store.threads import Change, Claim, Fenced

log = structlog.get_logger()

_NEXT_ITEM = (
    select(InboxItem)
    .filter_by(thread_id=bindparam("thread"), state="new")
    .order_by(InboxItem.due_at, InboxItem.id)
    .limit(1)
)


@dataclass
class Attend:
    services: Services
    handlers: Mapping[InboxKind, Callable[[Handling], Awaitable[None]]]
    budget: UpdateBudget

    def __post_init__(self) -> None:
        self._delivery = Delivery(
            self.services.slack, self.budget, self.services.gate.fence, self._card_was_refused
        )

    async def step(self, claim: Claim) -> bool:
        async with claim.read() as session:
            item = await _next_item(session, claim.thread.id)
            if item is None or item.due_at > time.time():
                item = None
                card = await pending_card(session, claim.thread.id)
                posts = await deliverable(session, claim.thread.id)
        if item:
            await self._handle(Handling(self.services, claim, item))
        elif card and _card_due(card) <= time.time():
            await self._remind_or_expire(claim)
        else:
            return await self._delivery.deliver_next(claim, posts)
        return True

    async def next_due(self, change: Change) -> float | None:
        session, thread_id = change.session, change.thread.id
        times = [post.due_at or time.time() for post in await deliverable(session, thread_id)]
        if item := await _next_item(session, thread_id):
            times.append(item.due_at)
        if card := await pending_card(session, thread_id):
            times.append(_card_due(card))
        return min(times, default=None)

    async def release(self, thread_id: str) -> None:
        """Nothing is held between steps."""

    async def _handle(self, handling: Handling) -> None:
        try:
            await self.handlers[handling.item.kind](handling)
        except (Fenced, *STORAGE_ERRORS):
            raise
        except EXPLAINED as error:
            await handling.answer(escape(str(error)))
        except Exception:
            log.exception("an inbox item could not be handled")
            await handling.answer(
                "That failed through a fault in Sayso. An operator will find it in the log."
            )

    async def _remind_or_expire(self, claim: Claim) -> None:
        async with claim.change() as change:
            card = await pending_card(change.session, change.thread.id)
            if card is None:
                return
            if card.expires_at <= time.time():
                await self.services.approvals.expire(change, card)
            elif card.remind_at:
                card.remind_at, view = None, load_view(card.view)
                who = people(person for person in view.approvers[:20] if person not in card.votes)
                reminder = (
                    f"{who} Reminder: the card above still waits, and expires {moment(card.expires_at)}."
                )
                self.services.outbox.say(change, reminder.strip())

    async def _card_was_refused(self, change: Change, card_id: str, error: SlackError) -> None:
        card = await change.session.get_one(Card, card_id)
        if card.state == "pending":
            await self.services.approvals.supersede(change, card, "because it could not be posted")
            run = await change.session.get_one(Run, card.run_id)
            run.ending, run.memo = "unposted", run.memo | {"cause": str(error)}


async def _next_item(session: AsyncSession, thread_id: str) -> InboxItem | None:
    return await session.scalar(_NEXT_ITEM, {"thread": thread_id})


def _card_due(card: Card) -> float:
    return card.remind_at or card.expires_at
