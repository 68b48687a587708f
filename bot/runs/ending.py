"""Ending a run. Its final reply and its end are one transaction, so it never ends in silence, or twice."""

import time
from collections import Counter
from dataclasses import dataclass, replace

import structlog
from sqlalchemy import func, select, update

from agent.messages import AssistantMessage, UserMessage
from bot.gate.perform import EXPLAINED
from bot.runs.active import ActiveRun
from bot.runs.calls import NEEDS
from bot.runs.publish.card import totals
from bot.runs.requests import Requests, joined
from bot.slack.blocks import Block, Post, actions, button, clip, context, section
from bot.slack.progress import over, progress_key
from bot.slack.text import escape, render_markdown
from bot.slack.wording import count, money, span
from bot.store import blobs
from bot.store.tables import Card, Permit
from bot.store.threads import Change
from github_ops import Changes
from policies import is_secret_file

log = structlog.get_logger()

CARRY_ON = "The work so far is kept. Mention me to carry on."
MAX_ANSWER = 100_000  # about ten messages


@dataclass(frozen=True)
class Ending:
    """`answer` is the model's Markdown. `remark` is the bot's own mrkdwn, already escaped."""

    status: str
    answer: str = ""
    remark: str = ""


def told_to_end(active: ActiveRun) -> Ending:
    run = active.run
    match run.ending:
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
        f"`{escape(clip(name, 40))}` {count(times, 'time')}" for name, times in used.most_common(8)
    )
    last_words = next((reply.text for reply in replies if reply.text.strip()), "")
    return Ending("capped", last_words, " ".join(filter(None, [reason, did and f"I used {did}.", CARRY_ON])))


def forget_images(active: ActiveRun) -> None:
    """An image that the provider rejects would fail every later request in the thread."""
    messages = active.conversation.messages
    if any(isinstance(message, UserMessage) and message.images for message in messages):
        active.conversation.replace(
            [replace(m, images=()) if isinstance(m, UserMessage) else m for m in messages]
        )


async def end(active: ActiveRun, requests: Requests, ending: Ending) -> None:
    services = active.services
    changes, warnings = await _save(active) if active.run.started_at else (Changes(), [])
    parts = render_markdown(services.mask(clip(ending.answer, MAX_ANSWER))) if ending.answer.strip() else []
    await active.reporter.close()
    active.conversation.answer_the_rest("Not run: the run ended first.")
    async with active.change() as change:
        run = active.run
        was_stopped = run.ending == "stopped"
        run.state, run.ending, run.ended_at = "ended", ending.status, time.time()
        if changes and "publish" not in run.memo:
            run.memo = run.memo | {"publish": {"title": run.memo.get("title") or "Changes from Slack"}}
        await _close_permits(active, change)
        await active.workspace.touch(change)
        await services.outbox.put(
            change, progress_key(run.id), over(_epitaph(ending, run.ended_at - run.created_at))
        )
        for part in parts[:-1]:
            services.outbox.add(change, Post("part", part.text, part.blocks))
        remark = services.mask(ending.remark or ("" if parts else "I have finished, with nothing to report."))
        asks_next = ending.status == "succeeded" and run.memo.get("then_ask") and not was_stopped
        blocks = [
            *(parts[-1].blocks if parts else []),
            *([section(remark)] if remark else []),
            *_footer(active, changes, warnings),
            *(
                [actions(button("publish", "Publish", run.id, "primary"))]
                if changes and not asks_next
                else []
            ),
        ]
        text = " ".join(filter(None, [parts[-1].text if parts else "", clip(remark, 1000)]))
        services.outbox.add(change, Post("reply", text, blocks), f"reply:{run.id}")
        if asks_next:
            await requests.queue(change, run.requester, "publish", {"publish": run.memo["publish"]})
        for mention in await joined(change.session, run):
            if was_stopped or run.purpose != "task" or run.memo.get("heard"):
                await requests.submit(change, mention)
            else:  # this reply answers them too
                mention.state = "unlinked" if ending.status == "unlinked" else "done"
        cards = await change.session.scalar(select(func.count()).select_from(Card).filter_by(run_id=run.id))
    services.telemetry.run_ended(ending.status, cards or 0, run.steps, run.cost_usd if run.priced else None)
    log.info("run ended", status=ending.status, steps=run.steps, cards=cards)


async def _save(active: ActiveRun) -> tuple[Changes, list[str]]:
    workspace = active.workspace
    if not active.thread.lineage:
        return Changes(), []
    problem = await workspace.try_save()
    warnings = [f"The latest edits are only in the sandbox, and were not saved: {problem}"] if problem else []
    try:
        changes = await workspace.checkout().unpublished(await workspace.stored(), is_secret_file)
    except EXPLAINED as error:
        changes, warnings = Changes(), [*warnings, f"I could not list the changes: {error}"]
    return changes, [*warnings, *workspace.warnings]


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


def _footer(active: ActiveRun, changes: Changes, warnings: list[str]) -> list[Block]:
    run, mask = active.run, active.services.mask
    lines = [f":warning: {escape(mask(clip(warning, 300)))}" for warning in warnings[:3]]
    facts = [f"Published: {run.memo['published']}"] if "published" in run.memo else []
    if changes:
        names = ", ".join(f"`{escape(mask(clip(file.path, 60)))}`" for file in changes.files[:4])
        facts.append(f"Not published: {totals(changes)} ({names}{', …' if len(changes.files) > 4 else ''})")
    elif active.thread.lineage and run.steps and not facts:
        facts.append("No unpublished changes")
    if run.steps:
        cost = money(run.cost_usd) if run.priced else "cost unknown (this model has no known price)"
        facts.append(f"{count(run.steps, 'step')} · {run.tokens:,} tokens · {cost}")
    text = "\n".join(filter(None, [*lines, " · ".join(facts)]))
    return [context(text)] if text else []


def _epitaph(ending: Ending, seconds: float) -> str:
    verb = {"succeeded": "Finished", "stopped": "Stopped"}.get(ending.status, "Ended")
    return f"{verb} after {span(seconds)}."
