"""A click on a button. Who may do what is decided now, from Slack and the policy as they are now."""

import time
from dataclasses import dataclass

from bot.gate.approvals import CHOICES
from bot.inbox.item import Handling
from bot.inbox.receipts import ReceiptLists
from bot.inbox.unshare import unshare
from bot.runs.requests import Requests, instructors, open_runs
from bot.services import Services
from bot.slack.text import escape
from bot.slack.views import load_view
from bot.store.tables import Card, Run
from bot.store.threads import Change
from policies import ApprovalRule, Person, may_approve, may_deny


@dataclass(frozen=True)
class Clicks:
    services: Services
    requests: Requests
    receipts: ReceiptLists

    async def __call__(self, handling: Handling) -> None:
        button, value = handling.item.body["button"], handling.item.body["value"]
        rule = self.services.policy.current.repo(handling.claim.thread.repo).approval_rule
        person = await handling.admit(rule.approvers or ())
        if person is None:
            return
        match value.partition("_")[0], button:
            case "card", "receipts":
                await self.receipts.of_card(handling, value)
                return
            case "share", "revoke":
                await unshare(handling, only=value)
                return
            case "card", _ if button in (*CHOICES, "deny"):
                act = self._decide
            case "run", "stop":
                act = self._stop
            case "run", "publish":
                act = self._publish
            case _:
                await handling.answer("That button does not belong to this message.")
                return
        async with handling.finish() as change:
            if refusal := await act(change, value, button, person, rule):
                handling.whisper(change, escape(refusal))

    async def _decide(
        self, change: Change, id: str, button: str, person: Person, rule: ApprovalRule
    ) -> str | None:
        approvals = self.services.approvals
        card = await change.session.get_one(Card, id)
        if card.state == "pending" and card.expires_at <= time.time():
            await approvals.expire(change, card)
        if card.state != "pending":
            return f"This card is already {card.state}, so your click did nothing."
        view = load_view(card.view)
        if button == "deny":
            if refusal := may_deny(person, rule, requester=view.requester):
                return refusal.sentence
            await approvals.deny(change, card, person.id)
            return None
        if button not in dict(view.choices):
            return "This card does not offer that choice."
        involved = await instructors(change.session, card.thread_id)
        if refusal := may_approve(
            person, rule, requester=view.requester, instructors=involved, already=card.votes
        ):
            return refusal.sentence
        await approvals.vote(change, card, person.id, button, rule.approvals_needed)
        return None

    async def _stop(
        self, change: Change, id: str, button: str, person: Person, rule: ApprovalRule
    ) -> str | None:
        run = await change.session.get_one(Run, id)
        if run.ending:
            return "This run has already ended."
        if refusal := may_deny(person, rule, requester=run.requester):
            return refusal.sentence
        await self.requests.stop(change, run, person.id)
        return None

    async def _publish(
        self, change: Change, id: str, button: str, person: Person, rule: ApprovalRule
    ) -> str | None:
        if any(run.purpose == "publish" for run in await open_runs(change.session, change.thread.id)):
            return "A publish is already on its way in this thread."
        offered_by = await change.session.get_one(Run, id)
        await self.requests.queue(change, person.id, "publish", {"publish": offered_by.memo["publish"]})
        return None
