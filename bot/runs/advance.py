"""The `advance` job: the thread's next move, read from the tables. It holds nothing while a card waits."""

import time
from dataclasses import dataclass

import structlog

from bot.chat.access import HELD, NoAccess, Unlinked
from bot.chat.markup import escape
from bot.chat.outbox import Outbox
from bot.chat.progress import LiveUpdates, Reporter, progress_key, working
from bot.config import PolicyFile
from bot.gate import EXPLAINED
from bot.gate.grants import Grants
from bot.gate.outages import Outages
from bot.gate.stop import Interrupted, Interrupts
from bot.runs.ending import Ending, Endings, told_to_end
from bot.runs.slots import Slots
from bot.runs.start import Starts
from bot.runs.turn import TurnTaker
from bot.store import STORAGE_ERRORS, Session, permits, runs, workspaces
from bot.store.conversation import Conversation
from bot.store.priority import low_priority
from bot.store.tables import Run
from bot.store.threads import Change, Claim, Fenced, Threads
from bot.telemetry import Telemetry
from bot.tools.active import ActiveRun
from bot.tools.attest import Attestations
from bot.workspace.lifecycle import Workspace, Workspaces

log = structlog.get_logger()


@dataclass(frozen=True)
class Advance:
    threads: Threads
    policy: PolicyFile
    telemetry: Telemetry
    outbox: Outbox
    updates: LiveUpdates
    interrupts: Interrupts
    outages: Outages
    slots: Slots
    workspaces: Workspaces
    starts: Starts
    turns: TurnTaker
    endings: Endings
    attestations: Attestations

    async def restore_queue(self) -> list[str]:
        """Before any job runs. The runs that held a slot when the last process ended come first.

        Returns their threads. Run the job of each, even if it moves meanwhile: only that frees its place.
        """
        async with self.threads.database.read() as session:
            under_way = await runs.running_on(session, self.threads.worker)
        for run in under_way:
            self.slots.reserve(run.thread_id, 0.0 if run.started_at else run.due_at)
        return [run.thread_id for run in under_way]

    async def step(self, claim: Claim) -> bool:
        try:
            return not self.interrupts.draining and await self._step(claim)
        finally:
            self.slots.unreserve(claim.thread.id)

    async def next_due(self, change: Change) -> float | None:
        run = next(iter(await runs.open_in(change.session, change.thread.id)), None)
        rest_at, _ = await self._next_rest(change.session, change.thread.id)
        run_at = _due(run) if run and run.state != "parked" else None
        attest_at = await self.attestations.next_due(change.session, change.thread.id)
        return min(filter(None, [run_at, rest_at, attest_at]), default=None)

    async def release(self, thread_id: str) -> None:
        self.slots.unreserve(thread_id)
        await self.workspaces.pool.let_go(thread_id)

    async def put_to_sleep(self, thread_id: str) -> None:
        try:
            await self.workspaces.of(await self.threads.claim(thread_id)).sleep()
        except Fenced:
            await self.release(thread_id)

    async def _step(self, claim: Claim) -> bool:
        async with claim.read() as session:
            run = next(iter(await runs.open_in(session, claim.thread.id)), None)
            rest_at, is_asleep = await self._next_rest(session, claim.thread.id)
        workspace = self.workspaces.of(claim)
        if run and run.state != "parked" and _due(run) <= time.time():
            await self._work_on(claim, run.id, workspace)
        elif run and run.state == "parked" and await workspace.retire_card_if_lost():
            pass
        elif rest_at and rest_at <= time.time():
            await (workspace.expire() if is_asleep else workspace.sleep())
        else:
            return await self.attestations.make_due(claim)
        return True

    async def _next_rest(self, session: Session, thread_id: str) -> tuple[float | None, bool]:
        """When the workspace is to sleep or, if it is asleep, to be cleaned up. And whether it is."""
        row, policy = await workspaces.get(session, thread_id), self.policy.current
        wait = policy.retention.workspaces if row.state == "asleep" else policy.limits.idle_sleep
        return None if row.state == "absent" else row.used_at + wait.total_seconds(), row.state == "asleep"

    async def _work_on(self, claim: Claim, run_id: str, workspace: Workspace) -> None:
        with self.interrupts.watch(run_id) as interrupt, structlog.contextvars.bound_contextvars(run=run_id):
            async with claim.change() as change:
                run = await change.session.get_one(Run, run_id)
                if run.state == "ended":  # stopped while it was queued
                    return
                runs.take_up(run)
                grants = await Grants.load(change.session, run) if run.started_call else Grants()
            conversation = await Conversation.load(claim, run_id)
            reporter = Reporter(self.updates, self.outbox.mask, claim.thread, run)
            interrupt.report = reporter.status
            shared = self.outbox, self.policy, self.outages
            active = ActiveRun(claim, run, interrupt, conversation, workspace, reporter, grants, *shared)
            try:
                with (
                    self.telemetry.span("run", run=run_id, thread=claim.thread.id),
                    self.telemetry.active_run(),
                ):
                    if ending := await self._carry_on(active):
                        await self._end(active, ending)
            finally:
                await reporter.close()

    async def _carry_on(self, active: ActiveRun) -> Ending | None:
        """None if the run has parked, or is left for the next start."""
        try:
            await self._wait_for_slot(active)
            with self.slots.hold():
                if not active.run.started_at:
                    with low_priority():
                        await active.patiently(lambda: self.starts.start(active))
                return await self.turns.take(active)
        except Interrupted:
            await active.store()
            return told_to_end(active.run) if active.run.ending else None
        except Unlinked as error:
            held = HELD if active.run.purpose == "task" else ""
            return Ending("unlinked", remark=f"<@{active.run.requester}> {escape(str(error))}{held}")
        except EXPLAINED as error:
            return Ending("refused" if isinstance(error, NoAccess) else "failed", remark=escape(str(error)))
        except (Fenced, *STORAGE_ERRORS):
            raise
        except Exception:
            return _fault(active)

    async def _end(self, active: ActiveRun, ending: Ending) -> None:
        """An answer that cannot be stored would otherwise be asked of the model again, for ever."""
        try:
            await self.endings.end(active, ending)
        except (Fenced, *STORAGE_ERRORS):
            raise
        except Exception:
            await active.store()
            if active.run.state == "ended":
                raise
            await self.endings.end(active, _fault(active))

    async def _wait_for_slot(self, active: ActiveRun) -> None:
        if active.run.ending and not await _was_cut_short(active):
            raise Interrupted
        self.slots.unreserve(active.thread.id)
        if active.run.started_at:
            return
        shown = 0
        with self.slots.line_up(active.run.due_at) as ticket:
            while place := self.slots.place(ticket):
                status = f"Busy: you are number {place} in the queue."
                if not shown:  # through the outbox, since live updates are scarce just when the bot is busy
                    async with active.change() as change:
                        await self.outbox.put(
                            change, progress_key(active.run.id), working(active.run.id, status)
                        )
                elif place != shown:
                    active.reporter.status(status)
                shown = place
                async with active.interrupt.during(repeatable=True):
                    await ticket.moved.wait()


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
    async with active.claim.read() as session:
        return any(permit.state == "started" for permit in await permits.unfinished(session, active.run.id))
