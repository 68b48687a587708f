"""Keeping a thread's work in step with what people do to its branch, its base and its pull request."""

from dataclasses import dataclass, replace

from bot.chat.markup import escape
from bot.chat.wording import count
from bot.workspace.checkout import Checkpoint, Lineage, Merged
from bot.workspace.checkout.refusals import listed
from bot.workspace.lifecycle import Workspace
from bot.workspace.target import new_branch
from github_ops import GitHubApp, NoSuchBase, PullRequest, Reads
from github_ops.branches import find_branch

_LISTED = 20
_BRANCH_EVENTS = {
    "unchanged": "",
    "advanced": "Someone pushed to `{branch}`. I have merged their commits into my work.",
    "rewritten": "Someone force-pushed `{branch}`. I have moved my unpublished work onto their version.",
    "deleted": "Someone deleted `{branch}`. The next publish will push it again.",
}


@dataclass(frozen=True)
class CaughtUp:
    """`pull` is the branch's open pull request. `news` is for the model, and empty when there is none."""

    pull: PullRequest | None = None
    news: str = ""
    conflicts: tuple[str, ...] = ()


async def catch_up(workspace: Workspace, reads: Reads, title: str, *, with_base: bool = False) -> CaughtUp:
    """Saves the workspace, then takes in people's commits, or moves on from a finished pull request.

    `title` names the new branch, if one is needed.
    """
    await workspace.save()
    before = await workspace.stored()
    lineage = before.lineage
    pull = await pull_request_of(reads, lineage)
    base = pull.base if pull else lineage.base
    moved = f"The base is now `{base}`, no longer `{lineage.base}`." if base != lineage.base else ""
    try:
        merged, event = await _take_in(workspace, _based_on(before, base, pull), pull, title, with_base)
    except NoSuchBase:
        default = (await reads.repository(lineage.repo)).default_branch
        moved = f"`{base}` was renamed or deleted, so the base is now the default branch, `{default}`."
        merged, event = await _take_in(workspace, _based_on(before, default, pull), pull, title, with_base)
    if merged.state != before:
        await workspace.move_to(merged.state)
    if told := " ".join(filter(None, [moved, event])):
        async with workspace.claim.change() as change:
            workspace.outbox.say(change, escape(told))
    news = "\n".join(filter(None, [told, *_details(merged)]))
    return CaughtUp(pull if pull and pull.state == "open" else None, news, merged.conflicts)


async def pull_request_of(reads: Reads, lineage: Lineage) -> PullRequest | None:
    """Someone else's branch may have outlived pull requests that are nothing to this thread."""
    if lineage.theirs and lineage.theirs.pull:
        return await reads.pull_request(lineage.repo, lineage.theirs.pull)
    has_committed = lineage.published or lineage.head != lineage.base_commit
    pull = await reads.find_pull_request(lineage.repo, lineage.branch) if has_committed else None
    return None if pull and lineage.theirs and pull.state != "open" else pull


async def why_not_pushable(github: GitHubApp, reads: Reads, lineage: Lineage) -> str:
    """Empty if a commit may be added to the branch, which is someone else's."""
    if lineage.theirs and lineage.theirs.fork:
        reason = "Its branch is in a fork"
    elif lineage.branch == (await reads.repository(lineage.repo)).default_branch:
        reason = f"`{lineage.branch}` is the default branch"
    elif (branch := await find_branch(github, lineage.repo, lineage.branch)) and branch.protected:
        reason = f"`{lineage.branch}` is protected"
    else:
        return ""
    return f"{reason}, so I cannot push to it. Any change would go in a separate pull request."


def _based_on(state: Checkpoint, base: str, pull: PullRequest | None) -> Checkpoint:
    theirs = state.lineage.theirs
    if theirs and pull:  # it may have been opened since
        theirs = replace(theirs, owner=pull.author, pull=pull.number, url=pull.url)
    return replace(state, lineage=replace(state.lineage, base=base, theirs=theirs))


async def _take_in(
    workspace: Workspace, state: Checkpoint, pull: PullRequest | None, title: str, with_base: bool
) -> tuple[Merged, str]:
    checkout, lineage = workspace.checkout(), state.lineage
    prefix = workspace.policy.current.repo(lineage.repo).branch_prefix
    if pull and pull.state != "open":
        event = (
            f"Pull request #{pull.number} was {pull.state}, so further work goes on a new branch from "
            f"`{lineage.base}`, with a new pull request."
        )
        if pull.state == "closed":
            event += f" The changes of #{pull.number} are not carried over."
        return await checkout.restart(state, new_branch(title or pull.title, prefix)), event
    if not (lineage.theirs or lineage.published or lineage.branch.startswith(prefix)):  # a new setting
        state = replace(state, lineage=replace(lineage, branch=new_branch(title, prefix)))
    merged = await (checkout.sync(state) if with_base else checkout.absorb(state))
    if lineage.theirs and merged.branch == "deleted":
        event = (
            f"Someone deleted `{lineage.branch}`, so further work goes on a new branch from `{lineage.base}`."
        )
        return await checkout.restart(state, new_branch(title, prefix)), event
    event = _BRANCH_EVENTS[merged.branch].format(branch=lineage.branch)
    if event and merged.conflicts:
        event += f" The two conflict in {listed(merged.conflicts)}."
    return merged, event


def _details(merged: Merged) -> list[str]:
    lines = []
    if merged.commits:
        lines.append(
            f"{count(len(merged.commits), 'commit')} came in, changing {count(len(merged.files), 'file')}. "
            "Read a file again before you write it."
        )
        lines += [f"  {c.sha[:8]} {c.author}: {c.subject[:120]}" for c in merged.commits[:_LISTED]]
    if merged.conflicts:
        lines.append(
            f"These files conflict: {', '.join(merged.conflicts[:200])}. Edit them so that both sides' "
            "intent is kept and no conflict marker remains, then publish. Of a binary or deleted file, one "
            "side was kept. There is no git command to run."
        )
    return lines
