"""Ending a run. Its final reply and its end are one transaction, so it never ends in silence, or twice."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass, replace

import structlog

from agent.messages import AssistantMessage
from bot.chat.markup import clip, escape, inline_code
from bot.chat.messages import Reply
from bot.chat.progress import over, progress_key
from bot.chat.wording import count, span
from bot.gate import Approvals
from bot.runs.queue import RunQueue
from bot.runs.summary import Summary, summarise
from bot.store import blobs, cards, mail, permits, runs, workspaces
from bot.store.tables import EndStatus, Json, Run, Wording
from bot.store.threads import Change
from bot.telemetry import Telemetry
from bot.tools.active import ActiveRun
from bot.tools.call import NEEDS
from bot.tools.publish.tool import UNTITLED

log = structlog.get_logger()

CARRY_ON = "The work so far is kept. Mention me to carry on."
NO_ANSWER = "The model ended without an answer. Mention me to ask again."
MAX_DESCRIPTION = 10_000
_FOR_THE_MODEL = {
    "stopped": "Someone stopped the last run.",
    "expired": "The last run ended because nobody decided on its card.",
    "capped": "The last run reached a limit before it was done.",
}


@dataclass(frozen=True)
class Ending:
    """`answer` is the model's Markdown. `remark` is the bot's own mrkdwn, already escaped."""

    status: EndStatus
    answer: str = ""
    remark: str = ""
    tells_of_publish: bool = False  # so a failed one needs no line of its own


def told_to_end(run: Run) -> Ending:
    match run.ending:
        case "stopped" if not run.started_at:
            return Ending("stopped", remark=f"Stopped by <@{run.stopped_by}> before it started.")
        case "stopped":
            return Ending("stopped", remark=f"Stopped by <@{run.stopped_by}>. {CARRY_ON}")
        case "succeeded":
            return Ending(
                "succeeded", remark=f"I am moving on to the changes that <@{run.stopped_by}> asked for."
            )
        case "failed":
            return Ending("failed", remark=escape(run.cause))
        case "expired":
            return Ending("expired", remark=f"The card expired, so I did not act on it. {CARRY_ON}")
    remark = f"I could not post a card to ask for approval, so I did not act. {escape(run.cause)} {CARRY_ON}"
    return Ending("unposted", remark=remark)


def halted(active: ActiveRun, reason: str) -> Ending:
    """A summary that costs no further model call."""
    replies: list[AssistantMessage] = []
    for message in reversed(active.conversation.messages):
        if isinstance(message, AssistantMessage) and len(replies) < active.run.steps:
            replies.append(message)
    used = Counter(call.name for reply in replies for call in reply.tool_calls)
    did = ", ".join(
        f"{inline_code(clip(name, 40))} {count(times, 'time')}" for name, times in used.most_common(8)
    )
    last_text = next((reply.text for reply in replies if reply.text.strip()), "")
    kept = CARRY_ON if active.run.steps else ""
    return Ending("capped", last_text, " ".join(filter(None, [reason, did and f"I used {did}.", kept])))


@dataclass(frozen=True)
class Endings:
    queue: RunQueue
    approvals: Approvals
    telemetry: Telemetry

    async def end(self, active: ActiveRun, ending: Ending) -> None:
        await active.store()  # so that the last step is counted
        if ending.status == "stopped" and active.run.started_at:
            await active.workspace.pool.end_background(active.thread.id)
        summary = await summarise(active)
        card_follows = ending.status == "succeeded" and active.run.card_follows and not active.run.ending
        reply = await asyncio.to_thread(
            _reply,
            active,
            ending,
            summary,
            summary.can_publish and not card_follows and active.run.ending != "succeeded",
        )
        await active.reporter.close()
        active.conversation.answer_the_rest("Not run: the run ended first.")
        async with active.change() as change:
            run, was_stopped = active.run, active.run.ending == "stopped"
            if summary.can_publish:
                run.wording, run.left_unpublished = await _wording(change, run, ending), True
            runs.end(run, ending.status)
            await self._close_calls(change, run)
            await workspaces.touch(change.session, run.thread_id)
            verb = {"succeeded": "Finished", "stopped": "Stopped"}.get(ending.status, "Ended")
            await active.outbox.put(
                change, progress_key(run.id), over(f"{verb} after {span(time.time() - run.created_at)}.")
            )
            active.outbox.add_rendered(change, reply, f"reply:{run.id}")
            if run.heard and (why := _FOR_THE_MODEL.get(ending.status)):
                change.note(f"{why} Take its task up again only if a new request asks for that.")
            if card_follows and not was_stopped:
                (await self.queue.add(change, run.requester, "publish")).wording = run.wording
            await self._pass_on_requests(change, run, was_stopped)
            raised = len(await cards.of_run(change.session, run.id))
        self.telemetry.run_ended(ending.status, raised, run.steps, run.cost_usd if run.priced else None)
        log.info("run ended", status=ending.status, steps=run.steps, cards=raised)

    async def _close_calls(self, change: Change, run: Run) -> None:
        unused = await permits.unfinished(change.session, run.id)
        await self.approvals.settle(change, unused, "The run ended before it was used.")
        await cards.discard_drafts(change.session, run.id)
        await blobs.drop(change.session, run.thread_id, NEEDS)

    async def _pass_on_requests(self, change: Change, run: Run, was_stopped: bool) -> None:
        """Those that the model has not heard start the next run, but for one that this reply has answered."""
        requests = await mail.unheard(change.session, run)
        if run.purpose == "task" and not was_stopped and not run.heard:
            for item in requests if run.ending == "unlinked" else requests[:1]:
                item.state = "unlinked" if run.ending == "unlinked" else "done"
        for item in requests:
            if item.state == "joined":
                await self.queue.submit(change, item)


def _reply(active: ActiveRun, ending: Ending, summary: Summary, offers_publish: bool) -> list[Json]:
    remark = active.mask(ending.remark or ("" if ending.answer.strip() else NO_ANSWER))
    if summary.failure and not ending.tells_of_publish:
        remark = f"{remark}\n{summary.failure}".strip()
    return active.outbox.render(
        Reply(active.mask(ending.answer), remark, summary.lines, active.run.id if offers_publish else None)
    )


async def _wording(change: Change, run: Run, ending: Ending) -> Wording:
    """For the Publish button: the last proposed words, or else the answer of the run that edited last."""
    wording, has_edited = run.wording, run.start_tree != (change.thread.lineage or {}).get("tree")
    if not wording:
        previous = await runs.latest_ended(change.session, run.thread_id)
        if previous and previous.left_unpublished and not (previous.published and has_edited):
            wording = previous.wording
        if (has_edited or not wording) and (run.purpose, ending.status) == ("task", "succeeded"):
            wording = replace(wording or Wording(""), summary=ending.answer)
    wording = wording or Wording("")
    texts = (clip(text, MAX_DESCRIPTION) for text in (wording.body, wording.message, wording.summary))
    return Wording(wording.title.strip() or run.title or UNTITLED, *texts)
