"""Ending a run. Its final reply and its end are one transaction, so it never ends in silence, or twice."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass

import structlog
from sqlalchemy import func, select, update

from agent.messages import AssistantMessage
from bot.runs.active import ActiveRun
from bot.runs.calls import NEEDS
from bot.runs.requests import Requests, joined
from bot.runs.summary import Summary, summarise
from bot.slack.blocks import Post, clip, inline_code
from bot.slack.progress import over, progress_key
from bot.slack.replies import reply_posts
from bot.slack.text import escape
from bot.slack.wording import count, span
from bot.store import blobs
from bot.store.tables import Card, Json, Permit, Run
from bot.store.threads import Change

log = structlog.get_logger()

CARRY_ON = "The work so far is kept. Mention me to carry on."
NO_ANSWER = "The model ended without an answer. Mention me to ask again."
UNTITLED = "Changes from Slack"
MAX_DESCRIPTION = 10_000
_FOR_THE_MODEL = {
    "stopped": "Someone stopped the last run.",
    "expired": "The last run ended because nobody decided on its card.",
    "capped": "The last run reached a limit before it was done.",
}


@dataclass(frozen=True)
class Ending:
    """`answer` is the model's Markdown. `remark` is the bot's own mrkdwn, already escaped."""

    status: str
    answer: str = ""
    remark: str = ""
    tells_of_publish: bool = False  # so a failed one needs no line of its own


def told_to_end(active: ActiveRun) -> Ending:
    run = active.run
    match run.ending:
        case "stopped" if not run.started_at:
            return Ending("stopped", remark=f"Stopped by <@{run.stopped_by}> before it started.")
        case "stopped":
            return Ending("stopped", remark=f"Stopped by <@{run.stopped_by}>. {CARRY_ON}")
        case "expired":
            return Ending("expired", remark=f"The card expired, so I did not act on it. {CARRY_ON}")
    cause = escape(run.memo.get("cause", ""))
    return Ending(
        "unposted",
        remark=f"I could not post a card to ask for approval, so I did not act. {cause} {CARRY_ON}",
    )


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
    last_words = next((reply.text for reply in replies if reply.text.strip()), "")
    kept = CARRY_ON if active.run.steps else ""
    return Ending("capped", last_words, " ".join(filter(None, [reason, did and f"I used {did}.", kept])))


async def end(active: ActiveRun, requests: Requests, ending: Ending) -> None:
    services = active.services
    await active.store()  # so that the last step is counted
    summary = await summarise(active)
    asks_next = (
        ending.status == "succeeded" and bool(active.run.memo.get("then_ask")) and not active.run.ending
    )
    posts = await asyncio.to_thread(_reply, active, ending, summary, summary.can_publish and not asks_next)
    await active.reporter.close()
    active.conversation.answer_the_rest("Not run: the run ended first.")
    async with active.change() as change:
        run = active.run
        was_stopped = run.ending == "stopped"
        if summary.can_publish:
            run.memo = run.memo | {"publish": await _wording(change, run, ending), "unpublished": True}
        run.state, run.ending, run.ended_at = "ended", ending.status, time.time()
        await _close_permits(active, change)
        await active.workspace.touch(change)
        await services.outbox.put(
            change, progress_key(run.id), over(_epitaph(ending, run.ended_at - run.created_at))
        )
        for part in posts[:-1]:
            services.outbox.add(change, part)
        services.outbox.add(change, posts[-1], f"reply:{run.id}")
        if run.memo.get("heard") and (why := _FOR_THE_MODEL.get(ending.status)):
            change.note(f"{why} Take its task up again only if a new request asks for that.")
        if asks_next and not was_stopped:
            await requests.queue(change, run.requester, "publish", {"publish": run.memo["publish"]})
        await _pass_on_mentions(change, requests, run, was_stopped)
        cards = await change.session.scalar(select(func.count()).select_from(Card).filter_by(run_id=run.id))
    services.telemetry.run_ended(ending.status, cards or 0, run.steps, run.cost_usd if run.priced else None)
    log.info("run ended", status=ending.status, steps=run.steps, cards=cards)


def _reply(active: ActiveRun, ending: Ending, summary: Summary, offers_publish: bool) -> list[Post]:
    run, mask = active.run, active.services.mask
    remark = mask(ending.remark or ("" if ending.answer.strip() else NO_ANSWER))
    if summary.failure and not ending.tells_of_publish:
        remark = f"{remark}\n{summary.failure}".strip()
    return reply_posts(mask(ending.answer), remark, summary.lines, run.id if offers_publish else None)


async def _wording(change: Change, run: Run, ending: Ending) -> Json:
    """For the Publish button: the model's words if it gave any, else those of whoever began the change."""
    earlier = select(Run.memo).where(Run.thread_id == run.thread_id, Run.ended_at > 0, Run.started_at > 0)
    previous = await change.session.scalar(earlier.order_by(Run.ended_at.desc()).limit(1)) or {}
    wording: Json = run.memo.get("publish") or {}
    if not wording and previous.get("unpublished") and "published" not in previous:
        wording = {"title": previous["publish"]["title"]}
    answer = ending.answer if (run.purpose, ending.status) == ("task", "succeeded") else ""
    return {
        "title": wording.get("title", "").strip() or run.memo.get("title") or UNTITLED,
        "body": clip(wording.get("body", ""), MAX_DESCRIPTION),
        "message": clip(wording.get("message", ""), MAX_DESCRIPTION),
        "summary": wording.get("summary") or ("" if "publish" in run.memo else clip(answer, MAX_DESCRIPTION)),
    }


async def _pass_on_mentions(change: Change, requests: Requests, run: Run, was_stopped: bool) -> None:
    """Those that the model has not heard start the next run, but for one that this reply has answered."""
    mentions = await joined(change.session, run)
    if run.purpose == "task" and not was_stopped and not run.memo.get("heard"):
        for mention in mentions if run.ending == "unlinked" else mentions[:1]:
            mention.state = "unlinked" if run.ending == "unlinked" else "done"
    for mention in mentions:
        if mention.state == "joined":
            await requests.submit(change, mention)


async def _close_permits(active: ActiveRun, change: Change) -> None:
    session, run = change.session, active.run
    still_open = select(Permit).where(
        Permit.run_id == run.id, Permit.state.in_(["proposed", "authorised", "started"])
    )
    permits = [
        permit for permit in await session.scalars(still_open) if permit.kind not in ("sandbox", "unshare")
    ]
    await active.services.approvals.settle(change, permits, "The run ended before it was used.")
    await session.execute(update(Card).filter_by(run_id=run.id, state="draft").values(state="superseded"))
    await blobs.drop(session, run.thread_id, NEEDS)


def _epitaph(ending: Ending, seconds: float) -> str:
    verb = {"succeeded": "Finished", "stopped": "Stopped"}.get(ending.status, "Ended")
    return f"{verb} after {span(seconds)}."
