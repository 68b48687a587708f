"""A run that a button or a command asked for, such as Publish or `share`: one tool, and no model."""

from dataclasses import replace
from functools import partial

from agent.loop import Pause, Refuse
from agent.tools import ToolOutput
from bot.chat.cards import undoing_tool
from bot.runs.ending import Ending, told_to_end
from bot.store import permits
from bot.tools.call import Call, Proposal
from bot.tools.kind import FreeTool, Kind

DIRECT_CALL = "errand"  # stored permits name such a call by this
_NOTHING = {"publish": "nothing was published", "share": "nothing was shared"}


async def run_tool_directly(call: Call, tool: Kind | FreeTool) -> Ending | None:
    """None when the run has parked."""
    active = call.active
    if isinstance(tool, FreeTool):
        return Ending("succeeded", (await tool.answer(call)).text)
    active.reporter.status("Carrying out the decision…" if call.resumed else "Preparing the card…")
    decision = await call.authorise(lambda: active.patiently(partial(_propose, call, tool)))
    if isinstance(decision, Pause):
        return None
    if not isinstance(decision, Refuse):
        output = await call.carry_out(tool.perform)
    elif await call.card_state() == "denied":
        output = ToolOutput(f"The card was denied, so {_NOTHING.get(tool.name, 'nothing was done')}.")
    else:
        await active.store()
        replaced = f"A newer message replaced the card, so {_NOTHING.get(tool.name, 'nothing was done')}."
        return (
            told_to_end(active.run)
            if active.run.ending
            else Ending("succeeded", replaced, tells_of_publish=True)
        )
    asked = "undo what a card did" if active.run.undoes else tool.name
    await active.note(f"Someone asked Sayso directly to {asked}. The result: {output.text}")
    if output.is_error and active.run.ending:
        return replace(told_to_end(active.run), answer=output.text, tells_of_publish=True)
    return Ending("failed" if output.is_error else "succeeded", output.text, tells_of_publish=True)


async def _propose(call: Call, tool: Kind) -> Proposal | str:
    if not (card := call.active.run.undoes):
        return await tool.propose_directly(call)
    async with call.active.claim.read() as session:
        done = await permits.find(session, card_id=card, state="succeeded")
    if (repo := done[0].action.get("repo")) not in (None, call.active.thread.repo):
        return f"That was done in {repo}, which this thread has left. Ask me to go back to it first."
    return await tool.propose_undo(call, [permit for permit in done if undoing_tool([permit]) == tool.name])
