"""Words meant for a waiting card: a "yes" that approves nothing, and a request for changes."""

import re
from dataclasses import dataclass

from bot.chat.access import Access
from bot.chat.cards import QUESTION, load_view
from bot.chat.markup import escape, readable
from bot.chat.requests import Click, Request
from bot.gate import EXPLAINED, Approvals
from bot.gate.outages import is_passing
from bot.inbox.item import Handling
from bot.runs.queue import RunQueue
from bot.store import cards, runs
from bot.store.tables import Card, Run
from bot.store.threads import Change
from policies import may_deny

_ASSENT = (
    r"y|yes|yep|yeah|yup|ok|okay|sure|lgtm|sgtm|approved?|i approve|confirm(ed)?|proceed|continue|go( ahead)?"
    r"|go for it|(do|ship|run|publish|push|send|approve) it"
    r"|(that |this )?(looks|sounds) (good|great|fine)( to me)?"
    r"|fine|\+1|thumbsup|shipit|white_check_mark|👍|✅"
)
_COURTESY = r"please|thanks|thank you|great|nice|perfect|skin-tone-\d"
_ONLY_ASSENT = re.compile(rf"(({_COURTESY}) )*({_ASSENT})( ({_ASSENT}|{_COURTESY}))*")
MAX_ASSENT = 80


@dataclass(frozen=True)
class CardReplies:
    queue: RunQueue
    approvals: Approvals
    access: Access

    async def point_to_button(self, handling: Handling, text: str) -> bool:
        """True if the text only agrees with the waiting card. As an instruction, it would retire the card."""
        if not is_assent(text):
            return False
        async with handling.claim.read() as session:
            card = await cards.pending(session, handling.claim.thread.id)
        if card is None or card.kind == QUESTION:
            return False
        view = load_view(card.view)
        press = f"press its *{dict(view.choices)['approve']}* button. " if view.candidates(card.votes) else ""
        await handling.answer(
            f"Only a click approves, so the card above is still waiting{': ' if press else '. '}{press}"
            f"{view.who_can_approve(card.votes)}"
        )
        return True

    async def request_changes(self, handling: Handling, id: str) -> None:
        """The words start the reviewer's own run, with their access. A change makes them an author."""
        click = Click.of(handling.item)
        quote = "\n".join(f"> {line}" for line in escape(readable(click.text.strip())).splitlines())
        if not (person := await handling.admit(handling.rule.approvers or ())):
            return
        try:
            await self.access.require(person.id, handling.claim.thread.repo or "", "read")
        except EXPLAINED as error:
            if is_passing(error):
                raise
            await handling.answer(f"{escape(str(error))} The card is unchanged. You wrote:\n{quote}")
            return
        async with handling.finish() as change:
            card = await change.session.get_one(Card, id)
            view = load_view(card.view)
            if not (view.revisable and quote):
                handling.whisper(change, "Say what should change. The card is still waiting.")
            elif card.state != "pending":
                handling.whisper(change, f"This card is already {card.state}. Mention me instead:\n{quote}")
            elif person.id not in (view.authors or ()) and may_deny(
                person, handling.rule, requester=view.requester
            ):
                handling.whisper(
                    change,
                    f"Only the change's authors and approvers can request changes. You wrote:\n{quote}",
                )
            else:
                handling.outbox.say(change, f"<@{person.id}> asked for changes:\n{quote}")
                await self._hand_over(change, card, click)

    async def _hand_over(self, change: Change, card: Card, click: Click) -> None:
        await self.approvals.supersede(change, card, f"because <@{click.person}> asked for changes")
        run = await change.session.get_one(Run, card.run_id)
        if run.requester != click.person:
            runs.tell_to_end(run, "succeeded", by=click.person)
        change.note(
            "The next request is a review of your publish card. Make the changes, then publish again."
        )
        request = Request(f"{click.key}:request", click.person, escape(click.text), ts=click.message or "0")
        change.session.add(item := request.to_item(change.thread.id))
        await self.queue.submit(change, item)


def is_assent(text: str) -> bool:
    words = " ".join(re.sub(r"[.,:!*`\U0001f3fb-\U0001f3ff]", " ", text.lower()).split())
    return len(words) <= MAX_ASSENT and _ONLY_ASSENT.fullmatch(words) is not None
