"""The `status` command. It reads rows only, so it wakes nothing and keeps nothing awake."""

from bot.chat.markup import inline_code
from bot.chat.wording import count, money
from bot.inbox.item import Handling
from bot.runs.summary import pull_request_link
from bot.store import Session, runs, workspaces
from bot.store.tables import Run, Thread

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
        going = await runs.open_in(session, thread.id)
        workspace = await workspaces.get(session, thread.id)
        pull = await pull_request_link(session, thread)
        lines = [*map(_run_line, going)] or [await nothing_here(session, handling)]
    if thread.lineage:
        branch, base = inline_code(thread.lineage["branch"]), inline_code(thread.lineage["base"])
        pushed = pull or ("pushed" if thread.lineage["remote"] else "not pushed")
        lines += [f"*Repository* {thread.repo}", f"*Branch* {branch} from {base}, {pushed}"]
    elif default := not thread.settled and handling.policy.current.channel_repo(thread.channel):
        lines.append(f"*Repository* {default}, unless the first request names another")
    else:
        lines.append("*Repository* none")
    lines.append(f"*Workspace* {_WORKSPACE[workspace.state]}")
    if handling.policy.problem:
        lines.append(
            ":warning: sayso.toml has an error, so the last valid policy is in force. The log names it."
        )
    await handling.answer("\n".join(lines))


async def nothing_here(session: Session, handling: Handling) -> str:
    """People type a command beside the thread that they mean, above all in a direct message."""
    thread = await runs.other_busy_thread(session, handling.item.user, handling.claim.thread)
    hint = (
        f" You have a run in <{handling.chat.link(thread)}|another thread>: say it there." if thread else ""
    )
    return f"Nothing is running in this thread.{hint}"


def _run_line(run: Run) -> str:
    state = {"queued": "is queued", "running": "is working", "parked": "waits for a decision on its card"}[
        run.state
    ]
    cost = money(run.cost_usd) if run.priced else "cost unknown"
    return f"The run of <@{run.requester}> {state}: {count(run.steps, 'step')}, {cost}."
