"""The lines under a final reply. They come from the checkout and the receipts, whatever the model claims."""

from dataclasses import dataclass

from bot.chat.cards import CardAction
from bot.chat.markup import clip, fit, inline_code
from bot.chat.wording import count, money
from bot.gate import EXPLAINED
from bot.store import Session, permits
from bot.store.tables import Thread
from bot.tools.active import ActiveRun
from bot.tools.publish.card import totals
from bot.workspace.checkout import Theirs
from github_ops import Changes
from policies import is_secret_file

_NAMED = 4


@dataclass(frozen=True)
class Summary:
    """`lines` are mrkdwn. `failure` tells of a publish that was approved and did not go through."""

    lines: tuple[str, ...] = ()
    can_publish: bool = False
    failure: str = ""


async def summarise(active: ActiveRun) -> Summary:
    """Saves the workspace first."""
    run, thread, mask = active.run, active.thread, active.mask
    if not (run.started_at and thread.lineage):
        return Summary(_spending(active))
    changes, warnings = await _save(active)
    async with active.claim.read() as session:
        pull = await pull_request_link(session, active.thread)
        failed = await permits.failed_publish(session, active.thread, run.id)
    lineage = active.thread.lineage or {}
    awaits_pull_request = bool(lineage["remote"]) and not (pull or Theirs.within(lineage))

    lines = [f":warning: {fit(mask(warning), 400)}" for warning in warnings[:3]]
    if run.published:
        lines.append(f"Published: {run.published}" + (f" in {pull}" if pull else ""))
    if awaits_pull_request:
        lines.append(f"I have pushed {inline_code(lineage['branch'])}, and opened no pull request for it.")
    if changes:
        names = [inline_code(clip(mask(file.path), 60)) for file in changes.files[:_NAMED]]
        more = ", …" if len(changes.files) > _NAMED else ""
        lines.append(f"Not published: {totals(changes)} ({', '.join(names)}{more})")
    elif run.steps and not lines:
        lines.append(f"No unpublished changes in {thread.repo}")
    failure = mask(CardAction.of(failed).warning) if failed else ""
    return Summary((*lines, *_spending(active)), bool(changes) or awaits_pull_request, failure)


async def pull_request_link(session: Session, thread: Thread) -> str | None:
    """As mrkdwn."""
    if (theirs := Theirs.within(thread.lineage)) and theirs.pull:
        return f"<{theirs.url}|pull request #{theirs.pull}>"
    permit = await permits.present_pull_request(session, thread)
    return f"<{permit.evidence['url']}|pull request #{permit.evidence['number']}>" if permit else None


async def _save(active: ActiveRun) -> tuple[Changes, list[str]]:
    workspace = active.workspace
    problem = await workspace.try_save()
    warnings = [f"The latest edits are only in the sandbox, and were not saved: {problem}"] if problem else []
    try:
        changes = await workspace.checkout().unpublished(await workspace.stored(), is_secret_file)
    except EXPLAINED as error:
        changes, warnings = Changes(), [*warnings, f"I could not list the changes: {error}"]
    return changes, [*warnings, *workspace.warnings]


def _spending(active: ActiveRun) -> tuple[str, ...]:
    run = active.run
    cost = money(run.cost_usd) if run.priced else "cost unknown (this model has no known price)"
    return (f"{count(run.steps, 'step')} · {run.tokens:,} tokens · {cost}",) if run.steps else ()
