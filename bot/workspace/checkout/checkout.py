"""The one door to a thread's code."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import webencodings

from agent.sandboxes.base import Sandbox
from bot.workspace.checkout import guides, merges
from bot.workspace.checkout.host import Host
from bot.workspace.checkout.proposals import CommitOptions, propose
from bot.workspace.checkout.results import Limits, Merged, ProposedCommit, Saved
from bot.workspace.checkout.state import Checkpoint, Lineage, Plan, Theirs
from bot.workspace.checkout.submodules import RequireAccess, Submodule, Submodules
from bot.workspace.checkout.worktree import Worktree
from github_ops import BundleLimits, Changes, GitHubApp, NoSuchBase, Person, Repositories, Staging
from github_ops.names import check_branch

MAX_TEXT = 32_000
TEMPLATES = tuple(
    f"{folder}pull_request_template{ending}"
    for folder in (".github/", "", "docs/")
    for ending in (".md", ".txt", "")
)


class Checkout:
    """A thread's code. It keeps no state of its own, so make one whenever it is needed.

    Each method takes the stored `Checkpoint`, and works on a machine with an empty disk. Only `build`,
    `restore`, `align` and `checkpoint` touch the sandbox; call them one at a time. The rest work from the
    last snapshot. A change is stored first and reaches the sandbox second, so a crash loses nothing:

        state = (await checkout.checkpoint(sandbox, state)).state or state
        state = (await checkout.absorb(state)).state
        await store(state)
        await checkout.align(sandbox, state)

    If `align` is missed, the next `checkpoint` does it, and keeps any edits made in between.
    Failures are `CheckoutError`, `GitHubError` or `SandboxError`, and leave the stored state good.

    `mounted_at` is where the sandbox sees `mirror_objects`, if it does.
    """

    def __init__(
        self,
        app: GitHubApp,
        repositories: Repositories,
        repo: str,
        thread: str,
        *,
        mounted_at: str | None = None,
        limits: BundleLimits | None = None,
    ) -> None:
        self._host = Host(app, repositories.staging(repo, thread), repo)
        self._staging_of = partial(repositories.staging, thread=thread)
        self._mounted_at = mounted_at
        self._limits = limits or BundleLimits()

    async def begin(self, base: str, branch: str, default_branch: str | None = None) -> Checkpoint:
        """New work on the head of `base`. Raises `EmptyRepository` or `NoSuchBase`."""
        check_branch(branch)
        (commit, _), _ = await asyncio.gather(self._host.heads(base), self._host.fetch_refs(default_branch))
        tree = await self._host.staging.tree_of(commit)
        return Checkpoint(Lineage(self._host.repo, base, branch, commit, (commit,), tree, tree))

    async def take_up(self, base: str, branch: str, theirs: Theirs) -> Checkpoint:
        """Work on the head of someone else's branch, whose pull request is, or would be, into `base`."""
        host = self._host
        if theirs.fork and theirs.pull:
            base_head, head = await host.heads_of_fork(base, theirs.pull)
        else:
            base_head, head = await host.heads(base, branch)
        if head is None:
            raise NoSuchBase(host.repo, branch)
        tree = await host.staging.tree_of(head)
        if (start := await host.history.fork_point(base_head, [head])) is None:  # as for gh-pages
            base, start = branch, head
        return await host.save(
            Lineage(host.repo, base, branch, start, (head,), tree, tree, head, head, theirs=theirs)
        )

    async def mirror_objects(self) -> Path:
        """A folder that exists, and that a local sandbox may mount read-only to start fast."""
        await self._host.staging.mirror.open()
        return self._host.staging.mirror.objects

    async def build(self, sandbox: Sandbox, state: Checkpoint) -> None:
        """Makes the working tree afresh at the base commit, with history. Run `setup`, then `restore`."""
        await self._host.load(state)
        if not self._host.staging.mirror.has_fresh_refs:  # as it has just after `begin`
            await self._host.fetch_refs()
        await self._worktree(sandbox, state).build()

    async def submodules(
        self, sandbox: Sandbox, state: Checkpoint, require_access: RequireAccess
    ) -> list[Submodule]:
        """Fills or updates the folders of the base's submodules. Call it after `build`, and after a merge."""
        await self._host.load(state)
        worktree = self._worktree(sandbox, state)
        submodules = Submodules(self._host.app, self._staging_of, worktree, require_access)
        return await submodules.check_out(self._host.repo, state.lineage.baseline)

    async def restore(self, sandbox: Sandbox, state: Checkpoint) -> None:
        """Puts the saved edits over a working tree that was just built."""
        await self._worktree(sandbox, state).restore()

    async def align(self, sandbox: Sandbox, state: Checkpoint) -> None:
        """Brings the sandbox's files and HEAD in line with a stored state. Unsaved edits are kept."""
        await self._worktree(sandbox, state).align()

    async def checkpoint(self, sandbox: Sandbox, state: Checkpoint) -> Saved:
        """Snapshots the working tree as `git add --all` would, less generated folders."""
        snapshot = await self._worktree(sandbox, state).snapshot()
        lineage = replace(state.lineage, tree=snapshot.tree, generated=snapshot.generated)
        if lineage.tree != state.lineage.tree:
            return Saved(await self._host.save(lineage), snapshot.warnings)
        return Saved(None if lineage == state.lineage else replace(state, lineage=lineage), snapshot.warnings)

    async def unpublished(self, state: Checkpoint, leave_out: Callable[[str], bool] | None = None) -> Changes:
        """What a publish would show. False when GitHub has all of the work, though a merge may be pending."""
        lineage = state.lineage
        if lineage.parents == (lineage.remote or lineage.base_commit,) and lineage.tree == lineage.baseline:
            return Changes()
        await self._host.load(state)
        origin = await merges.published_tree(self._host, lineage, lineage.remote)
        tree, _ = await self._host.leaving_out(lineage, leave_out)
        if tree == origin:
            return Changes()
        return await self._host.staging.changes(lineage.remote or lineage.base_commit, tree)

    async def absorb(self, state: Checkpoint) -> Merged:
        """Takes in whatever happened to the branch on GitHub. Call it before `propose`."""
        return await merges.absorb(self._host, state, with_base=False)

    async def sync(self, state: Checkpoint) -> Merged:
        """Takes in the branch, then the base. The next commit will be a real merge if it has to be."""
        await self._host.fetch_refs()
        return await merges.absorb(self._host, state, with_base=True)

    async def restart(self, state: Checkpoint, branch: str, base: str | None = None) -> Merged:
        """After a merge or a close: only the unpublished edits, on a new branch from the base's head."""
        return await merges.restart(self._host, state, check_branch(branch), base or state.lineage.base)

    async def take_back(self, state: Checkpoint, before: str, after: str, bundle: bytes) -> Merged:
        """Reverses the step from one snapshot's tree to another's. `bundle` holds both."""
        return await merges.take_back(self._host, state, before, after, bundle)

    async def uncommit(self, state: Checkpoint) -> Checkpoint:
        """Turns unpushed commits back into edits, as when one holds a secret or lacks a signature."""
        return await merges.uncommit(self._host, state)

    async def revert(self, state: Checkpoint, old: str | None, new: str) -> Checkpoint:
        """A state to `propose`, not to store: the work without the push from `old` to `new`."""
        return await merges.revert(self._host, state, old, new)

    async def propose(
        self,
        state: Checkpoint,
        *,
        message: str,
        author: Person,
        committer: Person,
        leave_out: Callable[[str], bool] | None = None,
        signing_key: str | Path | None = None,
        limits: Limits | None = None,
        trailers: Sequence[str] = (),
    ) -> ProposedCommit:
        """Fixes the commit and describes its push. Raises `NothingToPublish` or `Unpublishable`.

        `leave_out` is asked about each new file. `signing_key` is the path of an SSH private key.
        `trailers`, such as "Requested-by: Sam", join any that the message ends with.
        See `Plan.needs_commit` and `Plan.needs_push` for the steps that remain; it may be neither.
        """
        key = str(Path(signing_key).expanduser().absolute()) if signing_key else None
        options = CommitOptions(message, author, committer, key, leave_out, tuple(trailers))
        return await propose(self._host, state, options, limits or Limits())

    async def stage(self, plan: Plan, bundle: bytes) -> Staging:
        """The repository to give to `github_ops.writes.push`. Needs no sandbox."""
        await self._host.load_objects([plan.new], bundle, plan.base, plan.base_commit)
        return self._host.staging

    async def read(
        self, state: Checkpoint, paths: Sequence[str], max_bytes: int = MAX_TEXT
    ) -> tuple[str, str] | None:
        """The name and text of the first of `paths` in the base commit, whatever its case of letters."""
        await self._host.load(state)
        found = await self._host.staging.read(state.lineage.base_commit, paths, max_bytes + 1)
        if found is None:
            return None
        name, data = found
        text = webencodings.decode(data[:max_bytes], "utf-8")[0].replace("\r\n", "\n").replace("\0", "")
        return name, text if len(data) <= max_bytes else f"{text}\n[cut at {max_bytes:,} bytes]"

    async def instructions(self, state: Checkpoint) -> tuple[str, str] | None:
        """The name and text of the repository's AGENTS.md or CLAUDE.md."""
        return await self.read(state, guides.ROOT_GUIDES)

    async def folder_guides(self, state: Checkpoint) -> list[str]:
        """The paths of the AGENTS.md or CLAUDE.md files below the root, for `read`. Outermost first."""
        await self._host.load(state)
        return guides.folder_guides(await self._host.staging.paths(state.lineage.base_commit))

    async def pull_request_template(self, state: Checkpoint) -> str | None:
        found = await self.read(state, TEMPLATES)
        return found[1] if found else None

    async def discard(self) -> None:
        """Frees this machine's disk. The stored state stays usable."""
        await self._host.staging.remove()

    def _worktree(self, sandbox: Sandbox, state: Checkpoint) -> Worktree:
        return Worktree(sandbox, self._host, state, self._mounted_at, self._limits)
