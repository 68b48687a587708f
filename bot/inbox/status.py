"""The `status` command. It reads rows only, so it wakes nothing and keeps nothing awake."""

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from bot.inbox.item import Handling
from bot.runs.published import pull_request_link
from bot.runs.requests import open_runs
from bot.slack.blocks import inline_code
from bot.slack.wording import count, money
from bot.store.tables import Run, Thread, WorkspaceRow

_WORKSPACE = {
    "absent": "none",
    "starting": "starting",
    "ready": "ready",
    "saving": "saving",
    "asleep": "asleep (it wakes at the next request)",
}


async def status(handling: Handling) -> None:
    async with handling.claim.read() as session:
        thread = await session.get_one(Thread, handling.claim.thread.id)
        runs = await open_runs(session, thread.id)
        workspace = await session.get(WorkspaceRow, thread.id)
        pull = await pull_request_link(session, thread)
        lines = [*map(_run_line, runs)] or [await nothing_here(session, handling)]
    if thread.lineage:
        branch, base = inline_code(thread.lineage["branch"]), inline_code(thread.lineage["base"])
        pushed = pull or ("pushed" if thread.lineage["remote"] else "not pushed")
        lines += [f"*Repository* {thread.repo}", f"*Branch* {branch} from {base}, {pushed}"]
    elif default := not thread.settled and handling.services.policy.current.channel_repo(thread.channel):
        lines.append(f"*Repository* {default}, unless the first request names another")
    else:
        lines.append("*Repository* none")
    lines.append(f"*Workspace* {_WORKSPACE[workspace.state if workspace else 'absent']}")
    if handling.services.policy.problem:
        lines.append(
            ":warning: sayso.toml has an error, so the last valid policy is in force. The log names it."
        )
    await handling.answer("\n".join(lines))


async def nothing_here(session: AsyncSession, handling: Handling) -> str:
    """People type a command beside the thread that they mean, above all in a direct message."""
    here = handling.claim.thread
    elsewhere = (
        select(Thread)
        .join(Run, Run.thread_id == Thread.id)
        .where(Run.requester == handling.item.user, Run.state != "ended")
        .where(Thread.channel == here.channel, Thread.id != here.id)
    )
    thread = await session.scalar(elsewhere.order_by(Run.due_at.desc()).limit(1))
    hint = (
        f" You have a run in <{handling.services.slack.link(thread)}|another thread>: say it there."
        if thread
        else ""
    )
    return f"Nothing is running in this thread.{hint}"


def _run_line(run: Run) -> str:
    state = {"queued": "is queued", "running": "is working", "parked": "waits for a decision on its card"}[
        run.state
    ]
    cost = money(run.cost_usd) if run.priced else "cost unknown"
    return f"The run of <@{run.requester}> {state}: {count(run.steps, 'step')}, {cost}."
