"""The host's side of a checkout: getting a stored state's objects onto this machine, and back into bytes."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from bot.workspace.checkout.state import CheckoutError, Checkpoint, Lineage
from github_ops import (
    EmptyRepository,
    GitHubApp,
    GitHubError,
    History,
    HistoryLost,
    NoSuchBase,
    Operation,
    PullRequest,
    Staging,
    Unavailable,
)
from github_ops.reads import head_of


class Host:
    def __init__(self, app: GitHubApp, staging: Staging, repo: str) -> None:
        self.app = app
        self.staging = staging
        self.history = History(staging)
        self.repo = repo

    async def heads(
        self, base: str, branch: str | None = None, pushed: str | None = None
    ) -> tuple[str, str | None]:
        """Where the base and the branch are on GitHub now. Their commits are fetched.

        `pushed` is where the branch was last known to be.
        """
        mirror = self.staging.mirror
        await self.staging.open()
        token = await self.app.read_token(self.repo, Operation.READ_CONTENTS)
        # The branch is read first: the base, read later, then holds all that the branch merged from it.
        branch_head = await head_of(token, branch, pushed) if branch else None
        base_head = await head_of(token, base)
        if base_head is None:
            empty = await mirror.is_empty_upstream(token)
            raise EmptyRepository(self.repo) if empty else NoSuchBase(self.repo, base)
        await mirror.fetch(token, base_head, *filter(None, [branch_head]))
        return base_head, branch_head

    async def heads_of_fork(self, base: str, pull: int) -> tuple[str, str | None]:
        """As `heads`. A fork's commits come from the repository that its pull request is in."""
        token = await self.app.read_token(self.repo, Operation.READ_PULL_REQUESTS)
        head = PullRequest.parse(await token.get(f"/pulls/{pull:d}")).head
        base_head, _ = await self.heads(base)
        await self.staging.mirror.fetch(await self.app.read_token(self.repo, Operation.READ_CONTENTS), head)
        return base_head, head

    async def fetch_refs(self, default_branch: str | None = None) -> None:
        """Brings the mirror's tags and default branch up to date. The work can go on without that."""
        with suppress(GitHubError):
            token = await self.app.read_token(self.repo, Operation.READ_CONTENTS)
            await self.staging.mirror.fetch_refs(
                token, default_branch or (await token.get())["default_branch"]
            )

    async def load(self, state: Checkpoint) -> None:
        lineage = state.lineage
        if not state.bundle and self.staging.mirror.has(lineage.base_commit):  # work that has just begun
            await self.staging.open()
        else:
            await self.load_objects(lineage.objects, state.bundle, lineage.base, lineage.base_commit)

    async def load_objects(self, objects: Sequence[str], bundle: bytes, base: str, base_commit: str) -> None:
        await self.staging.open()
        missing = await self.staging.missing([base_commit, *objects])
        if not missing:
            return
        if base_commit in missing:
            await self._fetch_base(base, base_commit)
        await self.staging.load(bundle)
        if await self.staging.missing(objects):
            raise CheckoutError("The stored bundle does not hold this thread's work. Start a new thread.")

    async def save(self, lineage: Lineage) -> Checkpoint:
        return Checkpoint(lineage, await self.staging.bundle(lineage.objects, lineage.base_commit))

    async def leaving_out(
        self, lineage: Lineage, leave_out: Callable[[str], bool] | None
    ) -> tuple[str, tuple[str, ...]]:
        """The snapshot without the new files that `leave_out` picks, and their paths."""
        if leave_out is None or lineage.tree == lineage.baseline:
            return lineage.tree, ()
        new = await self.staging.entries(lineage.baseline, lineage.tree, "--diff-filter=A")
        picked = [entry for entry in new if leave_out(entry.path)]
        return await self.staging.without(lineage.tree, picked), tuple(entry.path for entry in picked)

    async def _fetch_base(self, base: str, commit: str) -> None:
        token = await self.app.read_token(self.repo, Operation.READ_CONTENTS)
        # Not every server hands out a commit by its id, so the branch that should hold it comes first.
        if head := await head_of(token, base):
            with suppress(HistoryLost):
                await self.staging.mirror.fetch(token, head)
        if not await self.staging.missing([commit]):
            return
        try:
            await self.staging.mirror.fetch(token, commit)
        except Unavailable:
            raise HistoryLost(
                f"A force-push took the commit that this work builds on, {commit[:7]}, out of `{base}`, "
                "and GitHub did not hand it over. Try again, push it to a branch, or start a new thread."
            ) from None
