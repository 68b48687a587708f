"""Whose work a publish is. An author is someone whose run changed the tree, or who had files restored."""

from bot.store import permits, runs
from bot.store.tables import Permit, Run
from bot.tools.active import ActiveRun
from policies.actions import RestoreFiles


async def authors_of(active: ActiveRun) -> list[Run]:
    """One run for each author of what GitHub does not have yet, or else of all the thread's work."""
    done = {"thread_id": active.thread.id, "state": "succeeded"}
    async with active.claim.read() as session:
        tasks = await runs.tasks_begun(session, active.thread.id)
        pushes = await permits.find(session, kind="push", **done)
        restores = await permits.find(session, kind=RestoreFiles.kind, **done)
        undos = [await session.get_one(Run, permit.run_id) for permit in restores]
    # A run answers for the tree until the next one starts, since what it left running can still edit files.
    ends = [*(run.start_tree for run in tasks[1:]), (active.thread.lineage or {})["tree"]]
    spans = list(zip(tasks, ends, strict=False))
    ever = [run for run, end in spans if end != run.start_tree] + undos
    last_push = max(pushes, key=lambda push: push.created_at, default=None)
    recent = _since(last_push, spans, ever) if last_push else []
    return list({run.requester: run for run in recent or ever or [*tasks, active.run]}.values())


def _since(push: Permit, spans: list[tuple[Run, str | None]], editors: list[Run]) -> list[Run]:
    """The run that was last before the push counts if it went on editing, even back to where it began."""
    later = [run for run in editors if (run.started_at or 0) > push.created_at]
    before = [(run, end) for run, end in spans if (run.started_at or 0) <= push.created_at]
    pushed_tree = (push.shown or {}).get("working_tree")
    return [run for run, end in before[-1:] if end != pushed_tree] + later
