"""A card's life: opened, voted on, and closed once, with a decision entry for each of its actions."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from bot.chat.cards import MAX_NAMED, QUESTION, SEPARATE, CardMessage, dump_view, load_view
from bot.chat.markup import escape
from bot.chat.outbox import Outbox
from bot.chat.progress import progress_key, working
from bot.chat.wording import moment, people
from bot.config import PolicyFile, RepoPolicy
from bot.gate.journal import Journal
from bot.store import cards, permits, runs
from bot.store.tables import Card, DecisionStatus, EndStatus, Json, Permit, Run
from bot.store.threads import Change
from bot.telemetry import Telemetry
from policies import ApprovalRule, Person, is_approved

# From the least to the most that a click allows. Several approvers allow what all of them did.
CHOICES = ("approve_commit", "approve_push", "approve", "approve_run", SEPARATE)  # the last never mixes
_ONLY = {"approve_commit": ("commit",), "approve_push": ("commit", "push")}
_SCOPES = {
    "approve_commit": " (commit only)",
    "approve_push": " (commit and push only)",
    "approve_run": " for this run",
    SEPARATE: " as a separate pull request",
}


def rule_for(repo: RepoPolicy, kind: str) -> ApprovalRule:
    """Who decides a card of this kind."""
    if kind == QUESTION:
        return ApprovalRule()
    return repo.command_approval_rule if kind in ("command", "network") else repo.approval_rule


@dataclass(frozen=True)
class Approvals:
    """Every method runs inside the thread's locked transaction, which makes a decision a compare-and-set."""

    journal: Journal
    outbox: Outbox
    policy: PolicyFile
    telemetry: Telemetry

    async def open(self, change: Change, card: Card, run: Run) -> None:
        """Posts the card and parks its run. Closing the card resumes the run."""
        cards.post(card, self.policy.current.approval_ttl.total_seconds())
        runs.park(run)
        await self._draw(change, card)
        awaited = "an answer to the question" if card.kind == QUESTION else "a decision on the card"
        await self.outbox.put(change, progress_key(run.id), working(run.id, f"Waiting for {awaited} below."))
        change.after_commit.append(lambda: self.telemetry.card_raised(card.kind))

    async def vote(self, change: Change, card: Card, votes: Mapping[Person, str], rule: ApprovalRule) -> None:
        """`votes` are all that stand. `rule` is the one in force now, which may differ from the card's."""
        card.votes, view = {person.id: choice for person, choice in votes.items()}, load_view(card.view)
        if not is_approved(votes, rule, authors=view.authors or ()):
            card.view = dump_view(view.under(rule))
            await self._draw(change, card)
            return
        card.choice = min(card.votes.values(), key=CHOICES.index)
        because = f"by {people(card.votes)}{_SCOPES.get(card.choice, '')}"
        await self._close(
            change, card, "approved", because, {"approvers": list(card.votes), "choice": card.choice}
        )

    async def answer(self, change: Change, card: Card, user: str, button: str | None = None) -> None:
        """Closes a question, which has no actions to authorise. With no button, a mention has answered it."""
        card.choice = button
        how = f": {escape(dict(load_view(card.view).choices)[button])}" if button else " in the thread."
        await self._close(change, card, "approved", f"by <@{user}>{how}", {})

    async def deny(self, change: Change, card: Card, user: str) -> None:
        await self._close(change, card, "denied", f"by <@{user}>", {"approvers": [user], "denied_by": user})

    async def supersede(self, change: Change, card: Card, because: str) -> None:
        await self._close(change, card, "superseded", f"{because}. Nothing was done.", {})

    async def could_not_post(self, change: Change, card: Card, cause: str) -> None:
        await self.supersede(change, card, "because it could not be posted")
        await _end_run(change, card, "unposted", cause)

    async def retire(self, change: Change, card: Card, because: str, cause: str) -> None:
        """Ends its run too, with `cause` as the reply."""
        await self._close(change, card, "superseded", f"{because}.", {})
        await _end_run(change, card, "failed", cause)

    async def keep_time(self, change: Change, card: Card) -> None:
        """Expires a pending card, or sends its one reminder, if the time has come."""
        if card.expires_at <= time.time():
            await self._close(change, card, "expired", "before anyone decided. Nothing was done.", {})
            await _end_run(change, card, "expired")
        elif card.remind_at and card.remind_at <= time.time():
            card.remind_at, able = None, load_view(card.view).candidates(card.votes)
            who = people((*able.independent[:MAX_NAMED], *able.authors))
            reminder = f"{who} Reminder: the card above still waits, and expires {moment(card.expires_at)}."
            self.outbox.say(change, reminder.strip())

    async def settle(self, change: Change, unsettled: list[Permit], why_not_done: str) -> None:
        """Gives every permit that lacks one its outcome, and turns their cards into the record."""
        for permit in unsettled:
            if permit.state == "authorised":
                await self.journal.conclude(change, permit, "failed", {"error": why_not_done})
            elif permit.state == "started":
                await self.journal.conclude(change, permit, "unknown", {"error": "It was interrupted."})
            elif permit.state == "proposed":  # its card was never shown
                permit.state = "withheld"
        for card_id in {permit.card_id for permit in unsettled if permit.card_id}:
            card = await change.session.get_one(Card, card_id)
            if card.state == "approved":
                card.head = await self.journal.ledger.head_hash(change.session)
                await self._draw(change, card)

    async def _close(
        self, change: Change, card: Card, state: DecisionStatus, because: str, who: Json
    ) -> None:
        cards.close(card, state, because)
        authority = {"by": "approval", "approvers": [], "card": card.id} | who
        for permit in await permits.find(change.session, card_id=card.id):
            status = "denied" if card.choice and not _allows(card.choice, permit) else state
            card.head = await self.journal.decide(change, permit, status, authority)
        await self._draw(change, card)
        runs.resume(await change.session.get_one(Run, card.run_id))
        change.schedule("advance")
        change.after_commit.append(lambda: self.telemetry.decision(state, time.time() - card.created_at))

    async def _draw(self, change: Change, card: Card) -> None:
        await self.outbox.put(
            change, card.id, CardMessage.of(card, await permits.find(change.session, card_id=card.id))
        )


def _allows(choice: str, permit: Permit) -> bool:
    if choice == SEPARATE:
        return permit.alternative or permit.kind == "commit"
    return not permit.alternative and (choice not in _ONLY or permit.kind in _ONLY[choice])


async def _end_run(change: Change, card: Card, status: EndStatus, cause: str = "") -> None:
    runs.tell_to_end(await change.session.get_one(Run, card.run_id), status, cause=cause)
