"""Building, waking, saving and freeing a thread's workspace. Its row is the truth."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import structlog

from agent.errors import SandboxLost
from bot.chat.access import Access
from bot.chat.outbox import Outbox
from bot.config import PolicyFile
from bot.gate import EXPLAINED, Approvals, Gate
from bot.gate.stop import Interrupt
from bot.store import blobs, cards, permits, runs, sources, workspaces
from bot.store.tables import WorkspaceRow, WorkspaceState
from bot.store.threads import Change, Claim
from bot.workspace.backends import ISOLATED, LOCAL, MIRROR_MOUNT
from bot.workspace.box import Box
from bot.workspace.checkout import Checkout, Checkpoint, NeedsRebuild
from bot.workspace.checkout.submodules import explain
from bot.workspace.cloud import Cloud
from bot.workspace.environments.builds import Builds
from bot.workspace.environments.environment import Environment
from bot.workspace.environments.report import Report
from bot.workspace.pool import SandboxPool
from bot.workspace.saved import load_checkpoint, store_checkpoint
from github_ops import GitHubApp, RateLimited, Reads, Repositories, Unavailable

log = structlog.get_logger()

UPLOADS = "upload/"
COMMAND_KINDS = ("command", "network")
LOST = "The sandbox was lost."
EXPIRED = "The sandbox and the thread's uploads were cleaned up, because they had long gone unused."
REBUILT_WITH_CODE = (
    "The sandbox is being rebuilt from the last checkpoint, taken when a run last paused or ended. "
    "Edits made since "
    "then, files that git ignores, other temporary files and running processes are gone."
)
REBUILT_EMPTY = "The sandbox is being rebuilt. Files made in it and running processes are gone."


@dataclass
class Workspaces:
    """What every workspace works with."""

    pool: SandboxPool
    repositories: Repositories
    github: GitHubApp
    policy: PolicyFile
    gate: Gate
    approvals: Approvals
    outbox: Outbox
    builds: Builds
    access: Access

    def of(self, claim: Claim) -> "Workspace":
        return Workspace(**vars(self), claim=claim)


@dataclass
class Workspace(Workspaces):
    """Made afresh for each piece of work on a thread. Only the thread's `advance` job holds one."""

    claim: Claim
    warnings: tuple[str, ...] = ()  # from the latest save
    provisioned: object = None  # what `provisioning` last found in order
    _checked: Box | None = None

    @property
    def has_proxy(self) -> bool:
        """Only then can Sayso open one host and no other."""
        return self.pool.backend in ISOLATED

    @property
    def environment(self) -> Environment:
        assert self.claim.thread.repo is not None, "only a thread with a repository has an environment"
        return Environment(self.builds, self.policy, self.claim, self.claim.thread.repo)

    @property
    def report(self) -> Report:
        return Report(self.outbox, self.claim, self.policy.current.repo(self.claim.thread.repo))

    @property
    def box(self) -> Box:
        """The one that `ready` last gave. What was decided for one sandbox must not run in another."""
        if self._checked is None:
            raise SandboxLost(LOST)
        return self._checked

    def checkout(self, repo: str | None = None) -> Checkout:
        repo = repo or self.claim.thread.repo
        assert repo is not None, "only a thread with a repository has a checkout"
        mounted_at = MIRROR_MOUNT if self.pool.backend in ISOLATED else None
        return Checkout(self.github, self.repositories, repo, self.claim.thread.id, mounted_at=mounted_at)

    async def stored(self) -> Checkpoint:
        async with self.claim.read() as session:
            return await load_checkpoint(session, self.claim.thread)

    async def ready(self, interrupt: Interrupt) -> Box:
        """The running sandbox: the one that is awake, or woken, or built from the checkpoint."""
        if self._checked and self.pool.backend in LOCAL and not await self._checked.sandbox.exists():
            self.recheck()  # only here is looking cheap enough to do each time
        if self._checked is None:
            row = await self._row()
            with suppress(NeedsRebuild):
                if box := await self._existing(row):
                    self._checked = await self._wake(box, row)
            self._checked = self._checked or await self._build(row, interrupt)
        return self._checked

    def recheck(self) -> None:
        """The sandbox failed, so the next `ready` looks at it again."""
        self._checked = None

    async def save(self) -> None:
        """Stores the working tree, unless it is asleep. Two saves at once come to one result."""
        if self.claim.thread.lineage is None:
            return
        if (box := self.pool.awake.get(self.claim.thread.id)) is None:
            row = await self._row()
            if row.state == "asleep" or not (left_awake := await self._existing(row)):
                return
            box = await self._wake(left_awake, row)
        async with box.saving:
            async with self._transition("saving") as (change, _):
                before = await load_checkpoint(change.session, change.thread)
            after = None
            try:
                async with self._discarding_if_broken(box):
                    saved = await self.checkout().checkpoint(box.sandbox, before)
                after, self.warnings = saved.state, saved.warnings
            finally:
                async with self._transition("ready") as (change, _):
                    if after:
                        await store_checkpoint(change, after)

    async def try_save(self) -> str | None:
        """For when the run goes on, or ends, either way. Gives the reason if it could not be saved."""
        try:
            await self.save()
        except EXPLAINED as error:
            log.warning("the workspace could not be saved", cause=str(error))
            return str(error)
        return None

    async def move_to(self, checkpoint: Checkpoint) -> None:
        """Stores a state that the host made, such as a merge, and only then shows it to the sandbox."""
        async with self.claim.change() as change:
            await store_checkpoint(change, checkpoint)
        await self.align()
        if box := self.pool.awake.get(self.claim.thread.id):
            try:
                await self.fill_submodules(box, checkpoint)
            except (Unavailable, RateLimited) as error:  # the move has happened, and must not be repeated
                async with self.claim.change() as change:
                    change.note(f"The files of submodules may be out of date. {error}")

    async def fill_submodules(self, box: Box, checkpoint: Checkpoint) -> str:
        """With those that the present run's requester may read. Gives what the model should know."""

        async def require_access(repo: str) -> None:
            async with self.claim.read() as session:
                run = await runs.latest_begun(session, self.claim.thread.id)
            await self.access.require(run.requester, repo, "read")
            if (await Reads(self.github).repository(repo)).private:
                async with self.claim.change() as change:
                    await sources.add(change.session, change.thread.id, "private", repo)

        return explain(await self.checkout().submodules(box.sandbox, checkpoint, require_access))

    async def align(self) -> None:
        if box := self.pool.awake.get(self.claim.thread.id):
            await self._align(box)

    async def sleep(self, why: str = "The sandbox went to sleep") -> None:
        row = await self._row()
        if not row.built:  # a crash cut its start short
            await self._abandon_start(row)
            return
        await self.try_save()
        with _logged("the sandbox could not be stopped"):
            if box := self.pool.awake.get(row.thread_id) or await self._existing(row):
                await self.gate.fence(self.claim)
                await self.report.ending(why, await box.services.others())
                self.pool.awake.pop(row.thread_id, None)
                await box.sandbox.stop()
        await self._enter("asleep")

    async def expire(self) -> None:
        """Frees the sandbox, the uploads and this machine's copy of the work. The checkpoint stays."""
        await self._discard(await self._row())
        if self.claim.thread.repo:
            await self.checkout().discard()
        async with self._transition("absent") as (change, _):
            await blobs.drop(change.session, change.thread.id, UPLOADS)
            await self._retire_commands(change)

    async def retire_card_if_lost(self) -> bool:
        """A command was asked about in one sandbox, and must not run in another."""
        if self.claim.thread.id in self.pool.awake:
            return False
        async with self.claim.read() as session:
            card = await cards.pending(session, self.claim.thread.id)
        with _logged("the sandbox could not be looked up"):
            if card and card.kind in COMMAND_KINDS and not await self._existing(await self._row()):
                async with self.claim.change() as change:
                    await self._retire_commands(change)
                return True
        return False

    async def _row(self) -> WorkspaceRow:
        async with self.claim.read() as session:
            return await workspaces.get(session, self.claim.thread.id)

    @asynccontextmanager
    async def _transition(self, state: WorkspaceState) -> AsyncIterator[tuple[Change, WorkspaceRow]]:
        async with self.claim.change() as change:
            yield change, await workspaces.enter(change.session, change.thread.id, state)

    async def _enter(self, state: WorkspaceState) -> None:
        async with self._transition(state):
            pass

    async def _open(self, name: str, backend: str, base: Path | None = None) -> Box:
        repo = self.claim.thread.repo
        mirror = await self.checkout().mirror_objects() if repo and backend in ISOLATED else None
        return self.pool.open(name, backend, repo, mirror, base)

    async def _existing(self, row: WorkspaceRow) -> Box | None:
        if not (row.built and row.name and row.backend == self.pool.backend):
            return None
        box = self.pool.awake.get(row.thread_id)
        if box is None or box.name != row.name:
            box = await self._open(row.name, row.backend)
        return box if await box.sandbox.exists() else None

    async def _wake(self, box: Box, row: WorkspaceRow) -> Box:
        if self.pool.awake.get(row.thread_id) is box:
            await box.sandbox.start()  # a command may have killed it
            return box
        await self._enter("starting")
        try:
            await box.sandbox.start()
            if self.claim.thread.lineage:
                await self._align(box)
        except BaseException as error:
            if self.pool.backend in LOCAL or isinstance(error, EXPLAINED):
                with _logged("the sandbox could not be stopped"):
                    await box.sandbox.stop()
            if isinstance(error, EXPLAINED):  # `asleep` would say that it has nothing left to save
                await self._enter("asleep" if row.state == "asleep" else "ready")
            raise
        self.pool.awake[row.thread_id] = box
        await self._enter("ready")
        return box

    async def _build(self, old: WorkspaceRow, interrupt: Interrupt) -> Box:
        await self._discard(old)
        cached = await self.environment.cached(await self.stored()) if self.claim.thread.lineage else None
        box = await self._open(self.pool.new_name(old.thread_id), self.pool.backend, cached)
        async with self._transition("starting") as (change, row):
            if row.built:
                await self._tell_of_loss(change, expired=row.name is None)
            row.name, row.backend, row.built, row.used_at = box.name, self.pool.backend, False, time.time()
        try:
            if row.backend not in LOCAL:
                await Cloud(self.gate, self.claim).create(box, self.pool.backend)
            async with interrupt.during(repeatable=True):
                await box.sandbox.start()
            await self._fill(box, interrupt)
        except Exception:
            await self._abandon_start(row, box)
            raise
        self.pool.awake[row.thread_id] = box
        async with self._transition("ready") as (_, row):
            row.built, row.used_at = True, time.time()
        return box

    async def _abandon_start(self, row: WorkspaceRow, box: Box | None = None) -> None:
        await self._discard(row, box)
        await self._enter("absent")

    async def _align(self, box: Box) -> None:
        async with self._discarding_if_broken(box):
            await self.checkout().align(box.sandbox, await self.stored())

    @asynccontextmanager
    async def _discarding_if_broken(self, box: Box) -> AsyncIterator[None]:
        """A sandbox whose checkout is past repair is deleted, and so counts as lost from then on."""
        try:
            yield
        except NeedsRebuild:
            self.recheck()
            await self._discard(await self._row(), box)
            raise

    async def _fill(self, box: Box, interrupt: Interrupt) -> None:
        """An uncached `setup` runs on the base commit, before anything that the agent wrote is back."""
        thread = self.claim.thread
        if thread.lineage:
            checkpoint = await self.stored()
            await self.checkout().build(box.sandbox, checkpoint)
            async with interrupt.during(repeatable=True):
                submodules = await self.fill_submodules(box, checkpoint)
                failure = await self.environment.run_uncached_setup(box)
            if submodules:
                async with self.claim.change() as change:
                    change.note(submodules)
            if failure:
                await self.report.failed(failure)
            await self.checkout().restore(box.sandbox, checkpoint)
        async with self.claim.read() as session:
            names = await blobs.names(session, thread.id, UPLOADS)
        for name in names:
            async with self.claim.read() as session:
                data = await blobs.get(session, thread.id, name)
            await box.sandbox.upload(upload_path(box, name.removeprefix(UPLOADS)), data or b"")

    async def _tell_of_loss(self, change: Change, *, expired: bool) -> None:
        loss = (
            f"{EXPIRED if expired else LOST} {REBUILT_WITH_CODE if change.thread.lineage else REBUILT_EMPTY}"
        )
        change.note(loss)
        self.outbox.say(change, f":warning: {loss}")
        await self._retire_commands(change)

    async def _retire_commands(self, change: Change) -> None:
        card = await cards.pending(change.session, change.thread.id)
        if card and card.kind in COMMAND_KINDS:
            await self.approvals.supersede(change, card, "because the sandbox was lost")
        unused = await permits.find(
            change.session, thread_id=change.thread.id, kind="bash", state="authorised"
        )
        await self.approvals.settle(change, unused, "The sandbox was lost first.")

    async def _discard(self, row: WorkspaceRow, box: Box | None = None) -> None:
        box = self.pool.awake.pop(row.thread_id, None) or box
        if not (row.name and row.backend):
            return
        with _logged("an old sandbox could not be deleted"):
            box = box or self.pool.open(row.name, row.backend)
            await (
                box.sandbox.destroy()
                if row.backend in LOCAL
                else Cloud(self.gate, self.claim).delete(box, row.backend)
            )


def upload_path(box: Box, name: str) -> str:
    return f"{box.sandbox.tmpdir}/uploads/{name}"


@contextmanager
def _logged(what: str) -> Iterator[None]:
    """For clean-up, whose failure must not hold up the thread."""
    try:
        yield
    except EXPLAINED as error:
        log.warning(what, cause=str(error))
