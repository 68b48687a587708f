"""Whose work a publish is. An author is someone whose run changed the tree."""

from bot.store import permits, runs
from bot.store.tables import Run
from bot.tools.active import ActiveRun


async def authors_of(active: ActiveRun) -> list[Run]:
    """One run for each author of what GitHub does not have yet, or else of all the thread's work.

    A run is held to account until the next one starts, since what it left running can still edit files.
    """
    async with active.claim.read() as session:
        tasks = await runs.tasks_begun(session, active.thread.id)
        pushes = await permits.find(session, thread_id=active.thread.id, kind="push", state="succeeded")
    ends = [*(run.start_tree for run in tasks[1:]), (active.thread.lineage or {})["tree"]]
    spans = list(zip(tasks, ends, strict=False))
    ever = recent = [run for run, end in spans if end != run.start_tree]
    if last := max(pushes, key=lambda push: push.created_at, default=None):
        before = [(run, end) for run, end in spans if (run.started_at or 0) <= last.created_at]
        recent = [run for run in ever if (run.started_at or 0) > last.created_at]
        if before and before[-1][0] in ever and before[-1][1] != (last.shown or {}).get("working_tree"):
            recent.insert(0, before[-1][0])  # it went on editing after the push
    return list({run.requester: run for run in recent or ever or [*tasks, active.run]}.values())
