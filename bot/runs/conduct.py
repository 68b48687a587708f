"""Taking a run as far as it can go: to a card, or to its ending."""

import re

from agent.errors import ModelError
from agent.loop import Finished, Halted, Loop, Pause, Paused
from agent.messages import unanswered
from bot.runs.active import ActiveRun
from bot.runs.calls import SUPERSEDED, Call
from bot.runs.ending import CARRY_ON, Ending, forget_images, halted
from bot.runs.publish import Publishing, Wording, publish_by_preference
from bot.runs.start import INSTRUCTIONS_BLOB
from bot.runs.toolkit import Toolkit
from bot.runs.tools.grants import Grants
from bot.runs.tools.share import Sharing
from bot.runs.turn import BotTurn
from bot.slack.text import escape
from bot.store import blobs


async def converse(active: ActiveRun, toolkit: Toolkit) -> Ending | None:
    """A task, worked on by the model. None when the run has parked."""
    tools, problems = await toolkit.offered(active.policy, has_repository=bool(active.thread.repo))
    async with active.claim.read() as session:
        instructions = await blobs.get(session, active.thread.id, INSTRUCTIONS_BLOB) or b""
    turn = BotTurn(active, toolkit, tools, await Grants.load(active) if active.run.started_call else Grants())
    if not active.run.memo.get("heard"):
        if problems:
            async with active.change() as change:
                active.services.outbox.say(change, f":warning: {escape(' '.join(problems))}")
        await turn.listen()
    elif unanswered(active.conversation.messages):
        call = Call.named(active, active.conversation.next_seq)
        if await call.card_state() == "superseded":
            await call.settle()
            active.conversation.answer_the_rest(SUPERSEDED)
    try:
        result = await Loop(turn.model, tools, instructions.decode(), active.reporter.listen).run(turn)
    except ModelError as error:
        forget_images(active)
        return Ending("failed", remark=f"{escape(str(error))} {CARRY_ON}")
    match result:
        case Paused():
            return None
        case Halted(reason):
            return halted(active, reason)
        case Finished(text):
            await active.box()  # if it was lost meanwhile, the thread must hear of that
            return Ending("succeeded", text, await _act_on_preferences(active))


async def run_errand(active: ActiveRun) -> Ending | None:
    """The Publish button or the `share` command: one action, and no model."""
    call, purpose = Call.named(active, "errand"), active.run.purpose
    errand = (
        Publishing(call, Wording(**active.run.memo["publish"])) if purpose == "publish" else Sharing(call)
    )
    output = await errand.answer()
    if isinstance(output, Pause):
        return None
    state = await call.card_state()
    text = f"The card was {state}, so nothing was done." if state in ("denied", "superseded") else output.text
    async with active.change() as change:
        change.note(f"Someone asked Sayso directly to {purpose}. The result: {text}")
    return Ending("failed" if output.is_error and state == "approved" else "succeeded", text)


async def _act_on_preferences(active: ActiveRun) -> str:
    if not (active.thread.repo and active.policy.standing_preferences):
        return ""
    async with active.change():
        wording = active.run.memo.get("publish") or {
            "title": active.run.memo["title"] or "Changes from Slack"
        }
    output = await publish_by_preference(active, Wording(**wording))
    if output is None:
        return ""
    async with active.change() as change:
        change.note(f"After your last run, by the requester's standing preference: {output.text}")
    text = (
        re.sub(r"https?://\S+$", r"<\g<0>>", escape(output.text))
        if not output.is_error
        else escape(output.text)
    )
    return f"By the standing preference of <@{active.run.requester}>: {text}"
