"""Taking a run as far as it can go: to a card, or to its ending."""

import re
from dataclasses import replace

from agent.errors import ModelError, ModelRejected
from agent.loop import Finished, Halted, Loop, Pause, Paused
from agent.messages import AssistantMessage, UserMessage, unanswered
from bot.runs.active import ActiveRun
from bot.runs.calls import SUPERSEDED, Call
from bot.runs.ending import CARRY_ON, UNTITLED, Ending, halted, told_to_end
from bot.runs.publish import Publishing, Wording, publish_by_preference
from bot.runs.start import INSTRUCTIONS_BLOB
from bot.runs.toolkit import Toolkit
from bot.runs.tools.grants import Grants
from bot.runs.tools.share import Sharing
from bot.runs.turn import BotTurn
from bot.slack.text import escape
from bot.store import blobs

CUT_OFF = ":warning: The answer stops at the model's output limit. Mention me for the rest."
IMAGES_REFUSED = "The model could not take the images, so I am going on without them."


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
    loop = Loop(turn.model, tools, instructions.decode(), active.reporter.listen)
    while True:
        try:
            result = await loop.run(turn)
            break
        except ModelError as error:
            if not (isinstance(error, ModelRejected) and await _forget_images(active, error)):
                return Ending("failed", remark=f"{escape(str(error))} {CARRY_ON}")
    match result:
        case Paused():
            return None
        case Halted(reason):
            return halted(active, reason)
        case Finished(text):
            await active.box()  # if it was lost meanwhile, the thread must hear of that
            last = next(m for m in reversed(active.conversation.messages) if isinstance(m, AssistantMessage))
            published = await _act_on_preferences(active)
            remark = "\n".join(filter(None, [CUT_OFF if last.cut_off else "", published]))
            return Ending("succeeded", text, remark, tells_of_publish=bool(published))


async def run_errand(active: ActiveRun) -> Ending | None:
    """The Publish button or the `share` command: one action, and no model."""
    call, purpose = Call.named(active, "errand"), active.run.purpose
    errand = (
        Publishing(call, Wording(**active.run.memo["publish"])) if purpose == "publish" else Sharing(call)
    )
    active.reporter.status("Carrying out the decision…" if call.resumed else "Preparing the card…")
    output = await errand.answer()
    if isinstance(output, Pause):
        return None
    state = await call.card_state()
    nothing = f"so nothing was {'published' if purpose == 'publish' else 'shared'}"
    text = {
        "denied": f"The card was denied, {nothing}.",
        "superseded": f"A newer message replaced the card, {nothing}.",
    }.get(state or "", output.text)
    async with active.change() as change:
        if state != "superseded":
            change.note(f"Someone asked Sayso directly to {purpose}. The result: {text}")
    if state == "superseded" and active.run.ending:  # it was Stop that retired the card
        return told_to_end(active)
    status = "failed" if output.is_error and state == "approved" else "succeeded"
    return Ending(status, text, tells_of_publish=True)


async def _forget_images(active: ActiveRun, error: ModelRejected) -> bool:
    """One that the provider rejects would fail every later request. True if they were plainly the cause."""
    messages = active.conversation.messages
    if not any(isinstance(message, UserMessage) and message.images for message in messages):
        return False
    active.conversation.replace(
        [replace(m, images=()) if isinstance(m, UserMessage) else m for m in messages]
    )
    async with active.change() as change:
        change.note("The images of this thread can no longer be shown to you. Their files are still there.")
        if were_the_cause := "image" in str(error).lower():
            active.services.outbox.say(change, f":warning: {IMAGES_REFUSED}")
    return were_the_cause


async def _act_on_preferences(active: ActiveRun) -> str:
    if not (active.thread.repo and active.policy.standing_preferences):
        return ""
    async with active.change():
        wording = active.run.memo.get("publish") or {"title": active.run.memo["title"] or UNTITLED}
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
