"""A click on a button. Who may do what is decided now, from Slack and the policy as they are now."""

import time
from dataclasses import dataclass
from functools import partial

from bot.chat.cards import ANSWERS, REQUEST_CHANGES, SEPARATE, load_view
from bot.chat.markup import escape
from bot.chat.progress import progress_key
from bot.chat.requests import Click
from bot.gate import Approvals, Gate
from bot.gate.approvals import CHOICES, rule_for
from bot.inbox.item import Handling
from bot.inbox.receipts import ReceiptLists
from bot.inbox.replies_to_cards import CardReplies
from bot.inbox.still_valid import StillValid
from bot.inbox.stopping import Stopping
from bot.inbox.undo import Undo
from bot.inbox.unshare import unshare
from bot.runs.queue import RunQueue
from bot.store import mail, runs
from bot.store.tables import Card, Run
from bot.store.threads import Change
from policies import is_approved, may_approve

MISPLACED = "That button does not belong to this message, so your click did nothing."


@dataclass(frozen=True)
class Clicks:
    queue: RunQueue
    gate: Gate
    approvals: Approvals
    receipts: ReceiptLists
    replies: CardReplies
    stopping: Stopping
    still_valid: StillValid
    undo: Undo

    async def handle(self, handling: Handling) -> None:
        click = Click.of(handling.item)
        button, value = click.button, click.value
        match value.partition("_")[0], button:
            case "card", "receipts":
                act, message = self._show_receipts, value
            case "card", "deny":
                act, message = self._deny, value
            case "card", "undo":
                act, message = self.undo.clicked, value
            case "card", _ if button in CHOICES:
                act, message = self._approve, value
            case "card", _ if button in ANSWERS:
                act, message = self._answer, value
            case "card", _ if button == REQUEST_CHANGES:
                act, message = self.replies.request_changes, value
            case "share", "revoke":
                act, message = self._revoke, value
            case "run", "stop":
                act, message = self.stopping.click, progress_key(value)
            case "run", "publish":
                act, message = self._publish, f"reply:{value}"
            case _:
                await handling.answer(MISPLACED)
                return
        if await _came_from(handling, click, message):
            await act(handling, value)
        else:
            await handling.answer(MISPLACED)

    async def _approve(self, handling: Handling, id: str) -> None:
        async with handling.claim.read() as session:
            card = await session.get_one(Card, id)
        if not await self.still_valid.repository(handling, card):
            return
        rule, button = rule_for(handling.repo_policy, card.kind), handling.item.body["button"]
        person = await handling.admit(rule.approvers or (), recent=False)
        if not (person and await self.still_valid.requester(handling, card)):
            return
        earlier = [await handling.chat.person(voter, rule.approvers or ()) for voter in card.votes]
        async with handling.finish() as change:
            card = await change.session.get_one(Card, id)
            if not await self._offers(handling, change, card, button):
                return
            view = load_view(card.view)
            involved = await runs.instructors(change.session, card.thread_id) if view.authors is None else ()
            refusal_of = partial(
                may_approve, rule=rule, requester=view.requester, instructors=involved, authors=view.authors
            )
            # An earlier approval counts only while its giver could still give it.
            standing = {voter: card.votes[voter.id] for voter in earlier if not refusal_of(voter)}
            enough = is_approved(
                standing, rule, authors=view.authors or ()
            )  # the operator has eased the rule
            if refusal := refusal_of(person, already=() if enough else [voter.id for voter in standing]):
                handling.whisper(change, escape(refusal.sentence))
            elif rivals := [choice for choice in standing.values() if SEPARATE in {choice} ^ {button}]:
                label = dict(view.choices)[rivals[0]]
                handling.whisper(change, f"An earlier approver chose *{label}*. Choose the same, or deny.")
            else:
                await self.approvals.vote(change, card, standing | {person: button}, rule)

    async def _answer(self, handling: Handling, id: str) -> None:
        """An answer steers the run, so it is its requester's to give."""
        if not (person := await handling.admit()):
            return
        async with handling.finish() as change:
            card, button = await change.session.get_one(Card, id), handling.item.body["button"]
            if not await self._offers(handling, change, card, button):
                return
            if person.id == (requester := load_view(card.view).requester):
                await self.approvals.answer(change, card, person.id, button)
            else:
                handling.whisper(change, f"This question is for <@{requester}> to answer.")

    async def _deny(self, handling: Handling, id: str) -> None:
        async with handling.claim.read() as session:
            view, user = load_view((await session.get_one(Card, id)).view), handling.item.user
        if await handling.may_halt(user if user in (view.authors or ()) else view.requester):
            async with handling.finish() as change:
                card = await change.session.get_one(Card, id)
                if await self._is_open(handling, change, card):
                    await self.approvals.deny(change, card, handling.item.user)

    async def _publish(self, handling: Handling, id: str) -> None:
        if not await handling.admit():
            return
        async with handling.finish() as change:
            wording = (await change.session.get_one(Run, id)).wording
            if not wording:
                handling.whisper(change, MISPLACED)
            elif any(
                run.purpose == "publish" for run in await runs.open_in(change.session, change.thread.id)
            ):
                handling.whisper(change, "A publish is already on its way in this thread.")
            else:
                (await self.queue.add(change, handling.item.user, "publish")).wording = wording

    async def _show_receipts(self, handling: Handling, id: str) -> None:
        if await handling.admit():
            await self.receipts.of_card(handling, id)

    async def _revoke(self, handling: Handling, id: str) -> None:
        if await handling.admit():
            await unshare(self.gate, handling, only=id)

    async def _offers(self, handling: Handling, change: Change, card: Card, button: str) -> bool:
        if not await self._is_open(handling, change, card):
            return False
        if not (is_offered := button in dict(load_view(card.view).choices)):
            handling.whisper(change, "This card does not offer that choice.")
        return is_offered

    async def _is_open(self, handling: Handling, change: Change, card: Card) -> bool:
        if card.state == "pending" and card.expires_at <= (handling.item.waiting_since or time.time()):
            await self.approvals.keep_time(change, card)
        if card.state != "pending":
            handling.whisper(change, f"This card is already {card.state}, so your click did nothing.")
        return card.state == "pending"


async def _came_from(handling: Handling, click: Click, key: str) -> bool:
    """Whether the click was on the message that has the button: nobody decides on what they did not see."""
    thread = handling.claim.thread
    async with handling.claim.read() as session:
        post = await mail.outgoing(session, thread.id, key)
    if post is None or click.channel != thread.channel:
        return False
    # After a crash, a message can be in Slack before its address is known here.
    return click.message == post.ts if post.ts else post.attempts > 0
