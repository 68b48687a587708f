"""The `advance` job: the thread's next move, read from the tables. It holds nothing while a card waits."""

import asyncio
import time
from dataclasses import dataclass

import structlog
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from bot.access import HELD, NoAccess, Unlinked
from bot.engine.dispatch import STORAGE_ERRORS
from bot.gate.perform import ATTEMPTS, EXPLAINED, LONGEST_WAIT
from bot.runs.active import ActiveRun
from bot.runs.conduct import converse, run_errand
from bot.runs.conversation import Conversation
from bot.runs.ending import Ending, end, told_to_end
from bot.runs.interrupts import Interrupted, Interrupts
from bot.runs.reporter import Reporter
from bot.runs.requests import Requests, open_runs
from bot.runs.slots import Slots
from bot.runs.start import start
from bot.runs.toolkit import Toolkit
from bot.runs.workspace import Workspace
from bot.services import Services
from bot.slack.progress import progress_key, working
from bot.slack.text import escape
from bot.store.tables import Permit, Run, Thread, WorkspaceRow
from bot.store.threads import Change, Claim, Fenced
from bot.store.turns import junior
from bot.workspace.pool import SandboxPool
from github_ops import RateLimited, Repositories, Unavailable

log = structlog.get_logger()


@dataclass(frozen=True)
class Advance:
    services: Services
    requests: Requests
    interrupts: Interrupts
    slots: Slots
    toolkit: Toolkit
    pool: SandboxPool
    repositories: Repositories

    async def restore_queue(self) -> list[str]:
        """Before any job runs. The runs that held a slot when the last process ended come first.

        Returns their threads. Run the job of each, even if it moves meanwhile: only that frees its place.
        """
        ours = Thread.worker == self.services.threads.worker
        under_way = select(Run).join(Thread, Thread.id == Run.thread_id).where(ours, Run.state == "running")
        async with self.services.database.read() as session:
            runs = list(await session.scalars(under_way))
        for run in runs:
            self.slots.reserve(run.thread_id, 0.0 if run.started_at else run.due_at)
        return [run.thread_id for run in runs]

    async def step(self, claim: Claim) -> bool:
        try:
            return await self._step(claim)
        finally:
            self.slots.unreserve(claim.thread.id)

    async def _step(self, claim: Claim) -> bool:
        if self.interrupts.draining:
            return False
        async with claim.read() as session:
            run = next(iter(await open_runs(session, claim.thread.id)), None)
            rest = await self._next_rest(session, claim.thread.id)
        workspace = self.workspace(claim)
        if run and run.state != "parked" and _due(run) <= time.time():
            await self._work_on(claim, run.id, workspace)
        elif run and run.state == "parked" and await workspace.retire_card_if_lost():
            pass
        elif rest and rest[0] <= time.time():
            await (workspace.expire() if rest[1].state == "asleep" else workspace.sleep())
        else:
            return False
        return True

    async def next_due(self, change: Change) -> float | None:
        run = next(iter(await open_runs(change.session, change.thread.id)), None)
        rest = await self._next_rest(change.session, change.thread.id)
        times = [*([_due(run)] if run and run.state != "parked" else []), *([rest[0]] if rest else [])]
        return min(times, default=None)

    async def release(self, thread_id: str) -> None:
        self.slots.unreserve(thread_id)
        await self.pool.let_go(thread_id)

    async def put_to_sleep(self, thread_id: str) -> None:
        try:
            await self.workspace(await self.services.threads.claim(thread_id)).sleep()
        except Fenced:
            await self.release(thread_id)

    def workspace(self, claim: Claim) -> Workspace:
        return Workspace(self.services, self.pool, self.repositories, claim)

    async def _next_rest(self, session: AsyncSession, thread_id: str) -> tuple[float, WorkspaceRow] | None:
        """When the workspace is to sleep or, if it sleeps, to be cleaned up."""
        row = await session.get(WorkspaceRow, thread_id)
        if row is None or row.state == "absent":
            return None
        policy = self.services.policy.current
        wait = policy.retention.workspaces if row.state == "asleep" else policy.limits.idle_sleep
        return row.used_at + wait.total_seconds(), row

    async def _work_on(self, claim: Claim, run_id: str, workspace: Workspace) -> None:
        services, telemetry = self.services, self.services.telemetry
        with self.interrupts.watch(run_id) as interrupt, structlog.contextvars.bound_contextvars(run=run_id):
            async with claim.change() as change:
                run = await change.session.get_one(Run, run_id)
                if run.state == "ended":  # stopped while it was queued
                    return
                run.state = "running"
            conversation = await Conversation.load(claim, run_id)
            reporter = Reporter(services, claim.thread, run)
            active = ActiveRun(services, claim, run, interrupt, conversation, workspace, reporter)
            try:
                with telemetry.span("run", run=run_id, thread=claim.thread.id), telemetry.active_run():
                    if ending := await self._conduct(active):
                        await self._end(active, ending)
            finally:
                await reporter.close()

    async def _end(self, active: ActiveRun, ending: Ending) -> None:
        """An answer that cannot be stored would otherwise be asked of the model again, for ever."""
        try:
            await end(active, self.requests, ending)
        except (Fenced, *STORAGE_ERRORS):
            raise
        except Exception:
            await active.store()
            if active.run.state == "ended":
                raise
            await end(active, self.requests, _fault(active))

    async def _conduct(self, active: ActiveRun) -> Ending | None:
        """None if the run has parked, or is left for the next start."""
        try:
            await self._wait_for_turn(active)
            with self.slots.hold():
                if not active.run.started_at:
                    with junior():
                        await self._start(active)
                return await (
                    converse(active, self.toolkit) if active.run.purpose == "task" else run_errand(active)
                )
        except Interrupted:
            await active.store()
            return told_to_end(active) if active.run.ending else None
        except Unlinked as error:
            held = HELD if active.run.purpose == "task" else ""
            return Ending("unlinked", remark=f"<@{active.run.requester}> {escape(str(error))}{held}")
        except EXPLAINED as error:
            return Ending("refused" if isinstance(error, NoAccess) else "failed", remark=escape(str(error)))
        except (Fenced, *STORAGE_ERRORS):
            raise
        except Exception:
            return _fault(active)

    async def _start(self, active: ActiveRun) -> None:
        """A rate limit or a hiccup at GitHub delays a request, and ends it only if it lasts."""
        for attempt in range(1, ATTEMPTS):
            try:
                return await start(active, self.toolkit)
            except RateLimited as limit:
                if (wait := limit.retry_after) > LONGEST_WAIT:
                    raise
                active.reporter.status(f"GitHub's rate limit was reached. Waiting {wait:.0f} s…")
            except Unavailable:
                if attempt > 1:  # each of its calls has been tried three times already
                    raise
                wait = 1.0
            async with active.interrupt.during(repeatable=True):
                await asyncio.sleep(wait)
        return await start(active, self.toolkit)

    async def _wait_for_turn(self, active: ActiveRun) -> None:
        if active.run.ending and not await _was_cut_short(active):
            raise Interrupted
        self.slots.unreserve(active.thread.id)
        if active.run.started_at:
            return
        shown = 0
        with self.slots.line_up(active.run.due_at) as ticket:
            while place := self.slots.place(ticket):
                if place != shown:
                    await self._show_place(active, place, first=not shown)
                    shown = place
                async with active.interrupt.during(repeatable=True):
                    await ticket.moved.wait()

    async def _show_place(self, active: ActiveRun, place: int, *, first: bool) -> None:
        """The first goes through the outbox, since live updates are scarce just when the bot is busy."""
        status = f"Busy: you are number {place} in the queue."
        if first:
            async with active.change() as change:
                post = working(active.run.id, status)
                await self.services.outbox.put(change, progress_key(active.run.id), post)
        else:
            active.reporter.status(status)


def _due(run: Run) -> float:
    """Only a queued run waits for its time. One that has begun goes on, even if the clock was set back."""
    return run.due_at if run.state == "queued" else min(run.due_at, time.time())


def _fault(active: ActiveRun) -> Ending:
    log.exception("a run failed")
    remark = (
        f"This failed through a fault in Sayso. The work is kept, and the log has it under `{active.run.id}`."
    )
    return Ending("failed", remark=remark)


async def _was_cut_short(active: ActiveRun) -> bool:
    """A write that a crash left open is looked up, even in a run that has been stopped since."""
    begun = select(Permit.id).where(
        Permit.run_id == active.run.id, Permit.state == "started", Permit.kind != "sandbox"
    )
    async with active.claim.read() as session:
        return await session.scalar(begun.limit(1)) is not None
