"""Putting requests into runs, and stopping them. All of it happens in the thread's transaction."""

import time
from dataclasses import dataclass

from bot.chat.cards import QUESTION, load_view
from bot.chat.outbox import Outbox
from bot.chat.progress import over, progress_key, working
from bot.chat.requests import Request
from bot.chat.wording import moment
from bot.config import PolicyFile
from bot.gate import Approvals
from bot.gate.stop import Interrupts
from bot.store import cards, mail, runs
from bot.store.tables import Card, InboxItem, Run
from bot.store.threads import Change

HOUR = 3600


@dataclass(frozen=True)
class RunQueue:
    policy: PolicyFile
    approvals: Approvals
    outbox: Outbox
    interrupts: Interrupts

    async def submit(self, change: Change, item: InboxItem) -> None:
        """A request joins its author's run, or waits as a run of their own."""
        run = next(
            (
                run
                for run in await runs.open_in(change.session, change.thread.id)
                if run.requester == item.user and run.ending != "succeeded"
            ),
            None,
        )
        if (request := Request.of(item)).tool:
            (await self.add(change, item.user, request.tool)).origin = request.origin
            return
        if run is None:
            run = await self.add(change, item.user)
        elif run.state == "parked" and (card := await cards.pending(change.session, change.thread.id)):
            if card.kind == QUESTION and request.origin == "mention":
                await self.approvals.answer(change, card, item.user)
            else:
                await self.approvals.supersede(change, card, f"by a new instruction from <@{item.user}>")
        if request.origin != "mention":
            run.origin = request.origin
        item.state, item.run_id = "joined", run.id

    async def add(self, change: Change, user: str, purpose: str = "task") -> Run:
        ahead = await runs.open_in(change.session, change.thread.id)
        run = Run(thread_id=change.thread.id, requester=user, purpose=purpose)
        status, per_hour = "Getting started…", self.policy.current.limits.runs_per_user_per_hour
        if oldest := await runs.nth_latest_start(change.session, user, per_hour, time.time() - HOUR):
            run.due_at = oldest + HOUR
            status = (
                f"<@{user}> has reached the hourly limit of runs. This one will start {moment(run.due_at)}."
            )
        elif going := [each for each in ahead if each.ending != "succeeded"]:
            status = f"Queued: I will start when the run of <@{going[-1].requester}> has ended."
            if card := await cards.pending(change.session, change.thread.id):
                status += f" {_waiting_for(card)}"
        change.session.add(run)
        self.outbox.add(change, working(run.id, status), progress_key(run.id))
        change.schedule("advance", run.due_at)
        return run

    async def stop(self, change: Change, run: Run, user: str) -> None:
        runs.tell_to_end(run, "stopped", by=user)
        for item in await mail.unheard(change.session, run):
            item.state = "done"
        if run.state == "queued":
            runs.end(run, "stopped")
            await self.outbox.put(change, progress_key(run.id), over("Stopped."))
            self.outbox.say(change, f"Stopped by <@{user}> before it started.", "reply")
            change.schedule("advance")
        elif card := await cards.pending(change.session, change.thread.id):
            await self.approvals.supersede(change, card, f"because <@{user}> stopped the run")
        change.after_commit.append(lambda: self.interrupts.stop(run.id))


def _waiting_for(card: Card) -> str:
    view = load_view(card.view)
    if card.kind == QUESTION:
        return f"It is waiting for <@{view.requester}> to answer the question above."
    hint = " To change that work now, press *Request changes* there." if view.revisable else ""
    return f"It is waiting for someone to approve or deny the card above.{hint}"
