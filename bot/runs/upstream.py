"""Keeping a thread's work in step with what people do to its branch and pull request."""

from dataclasses import dataclass

from bot.runs.active import ActiveRun
from bot.runs.checkout import Merged
from bot.runs.target import new_branch
from bot.slack.text import escape
from bot.slack.wording import count
from github_ops import PullRequest

_LISTED = 20


@dataclass(frozen=True)
class CaughtUp:
    """`pull` is the branch's open pull request. `news` is for the model, and empty when there is none."""

    pull: PullRequest | None = None
    news: str = ""
    conflicts: tuple[str, ...] = ()


async def catch_up(active: ActiveRun, *, with_base: bool = False) -> CaughtUp:
    """Saves the workspace, then takes in people's commits, or moves on from a finished pull request."""
    workspace, checkout = active.workspace, active.workspace.checkout()
    await workspace.save()
    before = await workspace.stored()
    lineage = before.lineage
    has_committed = bool(lineage.published) or lineage.head != lineage.base_commit
    if not (has_committed or with_base):
        return CaughtUp()
    pull = (
        await active.services.reads.find_pull_request(lineage.repo, lineage.branch) if has_committed else None
    )
    if pull and pull.state != "open":
        merged = await checkout.restart(before, new_branch(active.run.memo.get("title") or pull.title))
        event = (
            f"Pull request #{pull.number} was {pull.state}, so further work goes on a new branch from "
            f"`{lineage.base}`, with a new pull request."
        )
        pull = None
    else:
        merged = await (checkout.sync(before) if with_base else checkout.absorb(before))
        event = _BRANCH_EVENTS[merged.branch].format(branch=lineage.branch)
    if merged.state != before:
        await workspace.move_to(merged.state)
    if event:
        async with active.change() as change:
            active.services.outbox.say(change, escape(event))
    return CaughtUp(pull, "\n".join(filter(None, [event, *_details(merged)])), merged.conflicts)


_BRANCH_EVENTS = {
    "unchanged": "",
    "advanced": "Someone pushed to `{branch}`. I have merged their commits into the workspace.",
    "rewritten": "Someone rewrote `{branch}`. I have moved the unpublished work onto their version.",
    "deleted": "Someone deleted `{branch}`. The next publish will push it again.",
}


def _details(merged: Merged) -> list[str]:
    lines = []
    if merged.commits:
        lines.append(
            f"{count(len(merged.commits), 'commit')} came in, changing {count(len(merged.files), 'file')}:"
        )
        lines += [f"  {c.sha[:8]} {c.author}: {c.subject[:120]}" for c in merged.commits[:_LISTED]]
    if merged.conflicts:
        lines.append(
            f"These files conflict: {', '.join(merged.conflicts[:200])}. Edit them so that both "
            "sides' intent is "
            "kept and no conflict marker remains, then publish. There is no git command to run."
        )
    return lines
