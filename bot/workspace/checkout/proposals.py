"""From a snapshot to a fixed commit, and the truth about its push."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from bot.workspace.checkout import refusals
from bot.workspace.checkout.host import Host
from bot.workspace.checkout.results import Limits, NothingToPublish, ProposedCommit, Unpublishable
from bot.workspace.checkout.state import Checkpoint, Lineage, Plan
from github_ops import AddedLine, Changes, CommitSummary, Operation, Person, TooLarge

WORKFLOWS = ".github/workflows/"
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_GENERATED = "Left out as generated: {}. To include one, list it in .gitignore after a `!`."


@dataclass(frozen=True)
class CommitOptions:
    message: str
    author: Person
    committer: Person
    signing_key: str | None
    leave_out: Callable[[str], bool] | None
    trailers: tuple[str, ...] = ()


async def propose(host: Host, state: Checkpoint, options: CommitOptions, limits: Limits) -> ProposedCommit:
    await host.load(state)
    lineage, staging = state.lineage, host.staging
    tree, left_out = await host.leaving_out(lineage, options.leave_out)
    edits = await staging.entries(lineage.baseline, tree)
    await refusals.check_edits(staging, edits, limits)
    cautions = await refusals.check_filters(staging, lineage.baseline, tree, edits)
    if lineage.generated:
        cautions.insert(0, _GENERATED.format(refusals.listed(lineage.generated)))
    if left_out:
        cautions.insert(0, f"Left out, because such files hold secrets: {refusals.listed(left_out)}.")
    new = await _commit(host, lineage, tree, options)

    start = lineage.remote if lineage.remote not in (None, new) else None
    changes = await staging.changes(start or lineage.base_commit, new)
    if not changes and start is None:
        omitted = (*left_out, *lineage.generated)
        aside = f" Left out: {refusals.listed(omitted)}." if omitted else ""
        raise NothingToPublish(f"There is nothing to publish: no file differs from `{lineage.base}`.{aside}")
    try:
        diff = await staging.patch(start or lineage.base_commit, new, limits.diff_bytes)
    except TooLarge:
        raise refusals.diff_too_large(changes, limits) from None

    commits = await _commits(host, lineage, new)
    own = [commit for commit in commits if not commit.from_base]
    own_paths, added_lines = await _own_work(host, own)
    await asyncio.to_thread(refusals.check_markers, added_lines, new, lineage.conflicts)

    plan = Plan(
        repo=lineage.repo,
        base=lineage.base,
        branch=lineage.branch,
        base_commit=lineage.base_commit,
        parents=lineage.parents,
        tree=tree,
        old=lineage.remote,
        new=new,
        operation=await _operation(host, own_paths, changes),
        theirs=lineage.theirs,
    )
    return ProposedCommit(
        plan=plan,
        bundle=await staging.bundle([new, *lineage.objects], lineage.base_commit),
        message=(await staging.git.text("cat-file", "commit", new)).partition("\n\n")[2],
        commits=commits,
        changes=changes,
        diff=diff,
        own_paths=own_paths,
        added_lines=added_lines,
        resolved=lineage.conflicts,
        cautions=tuple(cautions),
    )


async def _commit(host: Host, lineage: Lineage, tree: str, options: CommitOptions) -> str:
    if len(lineage.parents) == 1 and tree == lineage.baseline:
        return lineage.head
    if not options.message.strip("\0 \t\r\n"):
        raise Unpublishable("The commit has no message. Say in a line what the change does.")
    message = await host.history.message(options.message, options.trailers)
    return await host.history.commit(
        tree, lineage.parents, message, options.author, options.committer, options.signing_key
    )


async def _commits(host: Host, lineage: Lineage, new: str) -> tuple[CommitSummary, ...]:
    commits = await host.history.commits(new, [lineage.remote or lineage.base_commit])
    if lineage.remote is None or all(len(commit.parents) == 1 for commit in commits):
        return tuple(commits)
    own = {commit.sha for commit in await host.history.commits(new, [lineage.remote, lineage.base_commit])}
    return tuple(replace(commit, from_base=commit.sha not in own) for commit in commits)


async def _own_work(
    host: Host, commits: Sequence[CommitSummary]
) -> tuple[tuple[str, ...], tuple[AddedLine, ...]]:
    """The paths and lines that these commits bring. A merge brings only what none of its parents has."""
    paths: set[str] = set()
    lines: list[AddedLine] = []
    for commit in commits:
        parents = commit.parents or (EMPTY_TREE,)
        origin = parents[0]
        if len(parents) > 1:
            # Against the plain merge, so that undoing one side's change to a file counts as touching it.
            origin = await host.staging.tree_of(parents[0])
            for count, parent in enumerate(parents[1:], 1):
                origin = (await host.history.merge(origin, parents[:count], parent)).tree
        touched = await host.staging.entries(origin, commit.sha)
        paths.update(entry.path for entry in touched)
        lines += await host.staging.added_lines(commit.sha, parents)
    return tuple(sorted(paths)), tuple(lines)


async def _operation(host: Host, own_paths: Sequence[str], changes: Changes) -> Operation:
    if any(path.startswith(WORKFLOWS) for path in own_paths):
        return Operation.PUSH_WORKFLOWS
    # GitHub may let a workflow that only comes in from the base pass, so lacking the right is no bar.
    if any(path.startswith(WORKFLOWS) for path in changes.paths):
        installation = await host.app.installation(host.repo)
        if installation.allows(Operation.PUSH_WORKFLOWS):
            return Operation.PUSH_WORKFLOWS
    return Operation.PUSH
