"""Putting what people ask for into runs, and stopping them. All of it happens in the thread's transaction."""

import time
from dataclasses import dataclass

from sqlalchemy import bindparam, select, update
from sqlalchemy.ext.asyncio import AsyncSession

from bot.gate.approvals import pending_card
from bot.runs.interrupts import Interrupts
from bot.services import Services
from bot.slack.progress import over, progress_key, working
from bot.slack.wording import moment
from bot.store.tables import InboxItem, Memo, Purpose, Run
from bot.store.threads import Change

HOUR = 3600
_OPEN_RUNS = select(Run).where(Run.thread_id == bindparam("thread"), Run.state != "ended")
_JOINED = select(InboxItem).filter_by(thread_id=bindparam("thread"), state="joined", run_id=bindparam("run"))


async def open_runs(session: AsyncSession, thread_id: str) -> list[Run]:
    """The run that is under way, if there is one, then those that wait for it."""
    runs = await session.scalars(_OPEN_RUNS, {"thread": thread_id})
    return sorted(runs, key=lambda run: (run.state == "queued", run.due_at))


async def instructors(session: AsyncSession, thread_id: str) -> set[str]:
    """Everyone whose instructions the model has had in this thread."""
    heard = select(Run.requester).where(Run.thread_id == thread_id, Run.purpose == "task", Run.started_at > 0)
    return set(await session.scalars(heard))


async def joined(session: AsyncSession, run: Run) -> list[InboxItem]:
    """The run's mentions that have not reached the model yet, in the order in which they were written."""
    items = await session.scalars(_JOINED, {"thread": run.thread_id, "run": run.id})
    return sorted(items, key=lambda item: float(item.body["ts"]))


@dataclass(frozen=True)
class Requests:
    services: Services
    interrupts: Interrupts

    async def submit(self, change: Change, mention: InboxItem) -> None:
        """A mention joins its author's run, or waits as a run of their own."""
        runs = await open_runs(change.session, change.thread.id)
        run = next((run for run in runs if run.requester == mention.user), None)
        if run is None:
            run = await self.queue(change, mention.user)
        elif run.state == "parked" and (card := await pending_card(change.session, change.thread.id)):
            await self.services.approvals.supersede(
                change, card, f"by a new instruction from <@{mention.user}>"
            )
        mention.state, mention.run_id = "joined", run.id

    async def queue(
        self, change: Change, user: str, purpose: Purpose = "task", memo: Memo | None = None
    ) -> Run:
        ahead = await open_runs(change.session, change.thread.id)
        run = Run(thread_id=change.thread.id, requester=user, purpose=purpose, memo=memo or {})
        status = "Getting started…"
        if (allowed_at := await self._allowed_at(change.session, user)) > run.due_at:
            run.due_at = allowed_at
            status = (
                f"<@{user}> has reached the hourly limit of runs. This one will start {moment(allowed_at)}."
            )
        elif ahead:
            status = f"Queued: I will start when the run of <@{ahead[-1].requester}> has ended."
        change.session.add(run)
        self.services.outbox.add(change, working(run.id, status), progress_key(run.id))
        change.schedule("advance", run.due_at)
        return run

    async def stop(self, change: Change, run: Run, user: str) -> None:
        run.ending, run.stopped_by = "stopped", user
        unread = update(InboxItem).filter_by(thread_id=run.thread_id, state="joined", run_id=run.id)
        await change.session.execute(unread.values(state="done"))
        if run.state == "queued":
            run.state, run.ended_at = "ended", time.time()
            await self.services.outbox.put(change, progress_key(run.id), over("Stopped."))
            self.services.outbox.say(change, f"Stopped by <@{user}> before it started.", "reply")
            change.schedule("advance")
        elif card := await pending_card(change.session, change.thread.id):
            await self.services.approvals.supersede(change, card, f"because <@{user}> stopped the run")
        change.after_commit.append(lambda: self.interrupts.stop(run.id))

    async def _allowed_at(self, session: AsyncSession, user: str) -> float:
        per_hour = self.services.policy.current.limits.runs_per_user_per_hour
        recent = select(Run.due_at).where(Run.requester == user, Run.due_at > time.time() - HOUR)
        oldest = await session.scalar(recent.order_by(Run.due_at.desc()).offset(per_hour - 1).limit(1))
        return oldest + HOUR if oldest else 0.0
