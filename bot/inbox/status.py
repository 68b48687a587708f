"""The `status` command. It reads rows only, so it wakes nothing and keeps nothing awake."""

from bot.inbox.item import Handling
from bot.runs.requests import open_runs
from bot.slack.text import escape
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
    lines = [*map(_run_line, runs)] or ["Nothing is running in this thread."]
    if thread.lineage:
        branch, base = escape(thread.lineage["branch"]), escape(thread.lineage["base"])
        pushed = "pushed" if thread.lineage["remote"] else "not pushed"
        lines.append(f"*Repository* {thread.repo}, branch `{branch}` ({pushed}) from `{base}`")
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


def _run_line(run: Run) -> str:
    state = {"queued": "is queued", "running": "is working", "parked": "waits for a decision on its card"}[
        run.state
    ]
    cost = money(run.cost_usd) if run.priced else "cost unknown"
    return f"The run of <@{run.requester}> {state}: {count(run.steps, 'step')}, {cost}."
