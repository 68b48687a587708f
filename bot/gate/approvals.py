"""A card's life: opened, voted on, and closed once, with a decision entry for each of its actions."""

import time
from dataclasses import dataclass, replace

from sqlalchemy import bindparam, select
from sqlalchemy.ext.asyncio import AsyncSession

from bot.config import PolicyFile
from bot.gate.journal import DecisionStatus, Journal
from bot.slack.cards import card_post
from bot.slack.outbox import Outbox
from bot.slack.views import dump_view, load_view
from bot.slack.wording import people
from bot.store.tables import Card, Entry, Json, Permit, Run
from bot.store.threads import Change
from bot.telemetry import Telemetry
from policies import ApprovalRule

# From the least to the most that a click allows. Several approvers allow what all of them did.
CHOICES = ("approve_commit", "approve_push", "approve", "approve_run")
_ONLY = {"approve_commit": ("commit",), "approve_push": ("commit", "push")}
_SCOPES = {
    "approve_commit": " (commit only)",
    "approve_push": " (commit and push only)",
    "approve_run": " for this run",
}
REMIND_AFTER = 0.5  # of the card's life
_PENDING = select(Card).filter_by(thread_id=bindparam("thread"), state="pending")
_PERMITS = select(Permit).filter_by(card_id=bindparam("card")).order_by(Permit.position)


async def pending_card(session: AsyncSession, thread_id: str) -> Card | None:
    return await session.scalar(_PENDING, {"thread": thread_id})


async def permits_of(session: AsyncSession, card: Card) -> list[Permit]:
    return list(await session.scalars(_PERMITS, {"card": card.id}))


@dataclass(frozen=True)
class Approvals:
    """Every method runs inside the thread's locked transaction, which makes a decision a compare-and-set."""

    journal: Journal
    outbox: Outbox
    policy: PolicyFile
    telemetry: Telemetry

    async def open(self, change: Change, card: Card) -> None:
        life = self.policy.current.approval_ttl.total_seconds()
        card.state, card.created_at = "pending", time.time()
        card.remind_at, card.expires_at = card.created_at + life * REMIND_AFTER, card.created_at + life
        await self._draw(change, card)
        change.after_commit.append(lambda: self.telemetry.card_raised(card.kind))

    async def vote(self, change: Change, card: Card, user: str, choice: str, rule: ApprovalRule) -> None:
        """`rule` is the one in force now, which may not be the one that the card went up with."""
        card.votes = card.votes | {user: choice}
        if len(card.votes) < rule.approvals_needed:
            view = load_view(card.view)
            card.view = dump_view(
                replace(
                    view, approvers=rule.approvers or view.approvers, approvals_needed=rule.approvals_needed
                )
            )
            await self._draw(change, card)
            return
        card.choice = min(card.votes.values(), key=CHOICES.index)
        because = f"by {people(card.votes)}{_SCOPES.get(card.choice, '')}"
        await self._close(
            change, card, "approved", because, {"approvers": list(card.votes), "choice": card.choice}
        )

    async def deny(self, change: Change, card: Card, user: str) -> None:
        await self._close(change, card, "denied", f"by <@{user}>", {"approvers": [user], "denied_by": user})

    async def expire(self, change: Change, card: Card) -> None:
        await self._close(change, card, "expired", "before anyone decided. Nothing was done.", {})
        (await change.session.get_one(Run, card.run_id)).ending = "expired"

    async def supersede(self, change: Change, card: Card, because: str) -> None:
        await self._close(change, card, "superseded", f"{because}. Nothing was done.", {})

    async def settle(self, change: Change, permits: list[Permit], why_not_done: str) -> None:
        """Gives every permit that lacks one its outcome, and turns their cards into the record."""
        for permit in permits:
            if permit.state == "authorised":
                await self.journal.conclude(change, permit, "failed", {"error": why_not_done})
            elif permit.state == "started":
                await self.journal.conclude(change, permit, "unknown", {"error": "It was interrupted."})
            elif permit.state == "proposed":  # its card was never shown
                permit.state = "withheld"
        for card_id in {permit.card_id for permit in permits if permit.card_id}:
            card = await change.session.get_one(Card, card_id)
            if card.state == "approved":
                card.head = await change.session.scalar(
                    select(Entry.hash).order_by(Entry.seq.desc()).limit(1)
                )
                await self._draw(change, card)

    async def _close(
        self, change: Change, card: Card, state: DecisionStatus, because: str, who: Json
    ) -> None:
        if card.state != "pending":
            raise PermissionError(f"Card {card.id} is already {card.state}.")
        card.state, card.closed_because, card.remind_at = state, because, None
        authority = {"by": "approval", "approvers": [], "card": card.id} | who
        only = _ONLY.get(card.choice or "")
        permits = await permits_of(change.session, card)
        for permit in permits:
            status = "denied" if only and permit.kind not in only else state
            card.head = await self.journal.decide(change, permit, status, authority)
        await self.outbox.put(change, card.id, card_post(card, permits))
        (await change.session.get_one(Run, card.run_id)).state = "running"
        change.schedule("advance")
        change.after_commit.append(lambda: self.telemetry.decision(state, time.time() - card.created_at))

    async def _draw(self, change: Change, card: Card) -> None:
        await self.outbox.put(change, card.id, card_post(card, await permits_of(change.session, card)))
