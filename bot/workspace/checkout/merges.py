"""Taking other people's commits into the work. All of it happens on the host."""

from dataclasses import replace
from typing import Literal

from bot.workspace.checkout.host import Host
from bot.workspace.checkout.proposals import WORKFLOWS
from bot.workspace.checkout.refusals import listed
from bot.workspace.checkout.results import Merged
from bot.workspace.checkout.state import CheckoutError, Checkpoint, Lineage
from github_ops import CommitSummary

Happened = Literal["unchanged", "advanced", "rewritten", "deleted"]


async def absorb(host: Host, state: Checkpoint, *, with_base: bool) -> Merged:
    await host.load(state)
    before = state.lineage
    if before.theirs and before.theirs.fork and before.theirs.pull:
        base_head, branch_head = await host.heads_of_fork(before.base, before.theirs.pull)
    else:
        base_head, branch_head = await host.heads(before.base, before.branch, before.remote)
    # Starting with none lets the new conflicts be told from those that were there.
    lineage, happened = await _take_branch(host, replace(before, conflicts=()), branch_head)
    base_rewritten = not await host.history.is_ancestor(lineage.base_commit, base_head)
    if base_rewritten and lineage.published is None:
        # Building on the old base would bring back the commits that someone took out of it.
        lineage = await _transplant(host, lineage, base_head)
    elif with_base or await _has_old_workflows(host, lineage, base_head):
        lineage = await _merge(host, lineage, base_head)
    if base_rewritten or lineage.parents != before.parents:
        fork = await host.history.fork_point(base_head, lineage.parents)
        lineage = replace(lineage, base_commit=fork or lineage.base_commit)
    return await _report(host, state, lineage, happened, before.conflicts)


async def restart(host: Host, state: Checkpoint, branch: str, base: str) -> Merged:
    await host.load(state)
    base_head, _ = await host.heads(base)
    moved = await _transplant(host, replace(state.lineage, conflicts=(), theirs=None), base_head)
    lineage = replace(moved, base=base, branch=branch, base_commit=base_head, remote=None, published=None)
    return await _report(host, state, lineage, "unchanged", state.lineage.conflicts)


async def take_back(host: Host, state: Checkpoint, before: str, after: str, bundle: bytes) -> Merged:
    lineage = state.lineage
    await host.load(state)
    await host.load_objects([before, after], bundle, lineage.base, lineage.base_commit)
    merged = await host.history.carry(after, before, lineage.tree)
    files = tuple(entry.path for entry in await host.staging.entries(lineage.tree, merged.tree))
    conflicts = tuple(dict.fromkeys((*lineage.conflicts, *merged.conflicts)))
    lineage = replace(lineage, tree=merged.tree, conflicts=conflicts, epoch=lineage.epoch + bool(files))
    return Merged(await host.save(lineage), files=files, conflicts=merged.conflicts)


async def uncommit(host: Host, state: Checkpoint) -> Checkpoint:
    await host.load(state)
    lineage = state.lineage
    parents = await host.history.independent([lineage.published or lineage.base_commit, lineage.base_commit])
    baseline = await published_tree(host, lineage, lineage.published)
    return await host.save(replace(lineage, parents=parents, baseline=baseline))


async def revert(host: Host, state: Checkpoint, old: str | None, new: str) -> Checkpoint:
    """The work less what the push from `old` to `new` added. What that merged in from the base stays."""
    await host.load(state)
    lineage, history = state.lineage, host.history
    if await host.staging.missing([new]) or not await history.is_ancestor(new, lineage.head):
        raise CheckoutError(f"{new[:10]} is no longer on `{lineage.branch}`, so there is nothing to revert.")
    base_then = await history.fork_point(lineage.base_commit, [new]) or lineage.base_commit
    before = await host.staging.tree_of(old or base_then)
    if old and not await history.is_ancestor(base_then, old):
        with_base = await history.merge(before, [old], base_then)
        if with_base.conflicts:
            raise CheckoutError(
                f"{new[:10]} resolved a conflict with `{lineage.base}` in {listed(with_base.conflicts)}, and "
                "reverting it would bring that back. Mention me with what to change instead."
            )
        before = with_base.tree
    merged = await history.carry(await host.staging.tree_of(new), before, lineage.tree)
    if merged.conflicts:
        raise CheckoutError(
            f"Later commits changed the same lines of {listed(merged.conflicts)}, so {new[:10]} cannot be "
            "reverted as it is. Mention me to take it back by hand."
        )
    return await host.save(replace(lineage, tree=merged.tree))


async def published_tree(host: Host, lineage: Lineage, pushed: str | None) -> str:
    """The work as it would be with nothing but `pushed` and the base that it has taken in."""
    tree = await host.staging.tree_of(pushed or lineage.base_commit)
    if pushed is None or await host.history.is_ancestor(lineage.base_commit, pushed):
        return tree
    return (await host.history.merge(tree, [pushed], lineage.base_commit)).tree


async def _has_old_workflows(host: Host, lineage: Lineage, base_head: str) -> bool:
    """GitHub takes a new branch with workflows that the base has since changed for a change to them."""
    if lineage.remote or lineage.base_commit == base_head:
        return False
    changed = await host.staging.entries(lineage.base_commit, base_head)
    return any(entry.path.startswith(WORKFLOWS) for entry in changed)


async def _take_branch(host: Host, lineage: Lineage, head: str | None) -> tuple[Lineage, Happened]:
    if head == lineage.remote:
        return lineage, "unchanged"
    if head is None:
        return replace(lineage, remote=None), "deleted"
    if lineage.published is None or await host.history.is_ancestor(lineage.published, head):
        return replace(await _merge(host, lineage, head), remote=head, published=head), "advanced"
    # A merge would bring back the commits that the force-push took out.
    return replace(await _transplant(host, lineage, head), remote=head, published=head), "rewritten"


async def _merge(host: Host, lineage: Lineage, incoming: str) -> Lineage:
    parents = await host.history.independent([*lineage.parents, incoming])
    if parents == lineage.parents:
        return lineage
    if lineage.head not in parents:  # `incoming` continues the first parent, so it takes its place
        parents = (incoming, *(parent for parent in parents if parent != incoming))
    merged = await host.history.merge(lineage.tree, lineage.parents, incoming)
    if len(parents) == 1:
        baseline = await host.staging.tree_of(incoming)
    else:
        baseline = (await host.history.merge(lineage.baseline, lineage.parents, incoming)).tree
    conflicts = (*lineage.conflicts, *merged.conflicts)
    return replace(lineage, parents=parents, baseline=baseline, tree=merged.tree, conflicts=conflicts)


async def _transplant(host: Host, lineage: Lineage, onto: str) -> Lineage:
    """Only the unpublished edits, on top of `onto`. Unpushed commits become edits again."""
    baseline = await host.staging.tree_of(onto)
    origin = await published_tree(host, lineage, lineage.published)
    merged = await host.history.carry(origin, lineage.tree, baseline)
    conflicts = (*lineage.conflicts, *merged.conflicts)
    return replace(lineage, parents=(onto,), baseline=baseline, tree=merged.tree, conflicts=conflicts)


async def _report(
    host: Host, state: Checkpoint, lineage: Lineage, happened: Happened, earlier_conflicts: tuple[str, ...]
) -> Merged:
    before, conflicts = state.lineage, tuple(dict.fromkeys(lineage.conflicts))
    lineage = replace(lineage, conflicts=tuple(dict.fromkeys((*earlier_conflicts, *conflicts))))
    if lineage == before:
        return Merged(state)
    commits: dict[CommitSummary, None] = {}
    for parent in lineage.parents:
        commits |= dict.fromkeys(await host.history.commits(parent, before.parents))
    files = tuple(entry.path for entry in await host.staging.entries(before.tree, lineage.tree))
    lineage = replace(lineage, epoch=before.epoch + bool(files))
    return Merged(await host.save(lineage), happened, tuple(commits), files, conflicts)
