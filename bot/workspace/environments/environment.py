"""One thread's environment: its repository's recipe, and getting that installed and started in a sandbox."""

import asyncio
import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

from agent.sandboxes.disk import Disk
from bot.config import PolicyFile
from bot.store import recipes
from bot.store.threads import Claim
from bot.workspace.backends import CACHE_MOUNT, ISOLATED
from bot.workspace.box import Box
from bot.workspace.checkout import Checkpoint
from bot.workspace.checkout.host import Host
from bot.workspace.environments import scripts
from bot.workspace.environments.builds import Builds, Order
from bot.workspace.environments.cache import Key
from bot.workspace.environments.commit_files import CommitFiles
from bot.workspace.environments.detection import Detected, detect
from bot.workspace.environments.package_managers import load_table
from bot.workspace.environments.recipe import Built, Failure, Recipe
from bot.workspace.environments.setup import run_setup, run_setup_on_edits


@dataclass(frozen=True)
class Installation:
    """A change to what a sandbox has installed, or the failure of one."""

    failure: Failure | None = None
    replaced: bool = False  # it had an earlier result of set-up
    dropped: tuple[str, ...] = ()  # what set-up made that the cache does not keep


@dataclass(frozen=True)
class Environment:
    """For a thread that has a repository. `state` is always a stored checkpoint, or one made from it."""

    builds: Builds
    policy: PolicyFile
    claim: Claim
    repo: str

    async def approved(self) -> Recipe:
        """The one from the latest `prepare` card, unless it was withdrawn."""
        return (await self._remembered())[0]

    async def recipe(self) -> Recipe:
        """The one in force: the operator's parts, and the approved recipe's for the rest."""
        return (await self.approved()).under(self.policy.current.repo(self.repo))

    async def toolchains(self, box: Box) -> dict[str, str]:
        if box.installed.toolchains is None:
            box.installed.toolchains = await scripts.toolchains(box.sandbox, load_table().programs)
        return box.installed.toolchains

    async def detected(self, box: Box, state: Checkpoint) -> Detected:
        files, toolchains = await asyncio.gather(
            self.files(state, state.lineage.baseline), self.toolchains(box)
        )
        return await detect(files, toolchains)

    async def files(self, state: Checkpoint, tree: str) -> CommitFiles:
        staging = self.builds.repositories.staging(self.repo, self.claim.thread.id)
        await Host(self.builds.github, staging, self.repo).load(state)
        return await CommitFiles.list(staging, tree)

    async def cached(self, state: Checkpoint) -> Path | None:
        """The entry for a new sandbox to start from, if it has been built."""
        order = await self._order(state) if self._is_cacheable else None
        return self.builds.find(order.key) if order else None

    async def begin(self, box: Box, state: Checkpoint) -> bool:
        """Has whatever is not cached yet built, without waiting. True while that is under way."""
        order = await self._order(state, box) if self._is_cacheable else None
        if order is None or order.key.name in (box.installed.key, box.installed.failed):
            return False
        if box.installed.build is None or box.installed.build[0] != order.key:
            box.installed.build = order.key, self.builds.obtain(order)
        return not (box.installed.build[1].done() or self.builds.find(order.key))

    async def install(self, box: Box, state: Checkpoint) -> Installation | None:
        """Gives the sandbox the result of set-up on the last commit. None if there was nothing to do."""
        installed = box.installed
        if (order := await self._order(state, box)) is None:
            return None
        if (name := order.key.name) in (installed.key, installed.failed):
            return None
        found = await scripts.look(box.sandbox)
        outcome = None
        if found.key != name:
            outcome = replace(await self._put_in(box, order, is_new=not found.key), replaced=bool(found.key))
            if not outcome.failure:
                await scripts.mark(box.sandbox, name)
                found = await scripts.look(box.sandbox)
                box.services.forget()
        installed.key, installed.failed = (None, name) if outcome and outcome.failure else (name, None)
        box.sandbox.variables = found.variables
        return outcome

    async def has_edited_inputs(self, state: Checkpoint) -> bool:
        recipe, lineage = await self.recipe(), (await self._as_edits_if_forked(state)).lineage
        if not recipe.is_cached or lineage.tree == lineage.baseline:
            return False
        before, after = await self.files(state, lineage.baseline), await self.files(state, lineage.tree)
        return await before.digest(recipe.setup_inputs or ()) != await after.digest(recipe.setup_inputs or ())

    async def install_edits(self, box: Box) -> Failure | None:
        """Runs set-up again on the sandbox's own files. Nothing of it is cached."""
        failure = await run_setup_on_edits(box, await self.recipe(), self._timeout)
        box.sandbox.variables = (await scripts.look(box.sandbox)).variables
        return failure

    async def run_uncached_setup(self, box: Box) -> Failure | None:
        """An operator's `setup` that has no inputs. It runs on the base commit, in each new sandbox."""
        recipe = Recipe().under(self.policy.current.repo(self.repo))
        if not recipe.setup or recipe.is_cached:
            return None
        return await run_setup(box, recipe, self._timeout, by_operator=True)

    @property
    def _is_cacheable(self) -> bool:
        """Only these sandboxes are on this machine's disk, and all have the same paths inside."""
        return self.builds.pool.backend in ISOLATED

    @property
    def _timeout(self) -> float:
        return self.policy.current.limits.command_timeout.total_seconds()

    async def _remembered(self) -> tuple[Recipe, int]:
        async with self.claim.read() as session:
            row = await recipes.get(session, self.repo)
        return Recipe.model_validate(row.recipe or {}), row.withdrawals

    async def _as_edits_if_forked(self, state: Checkpoint) -> Checkpoint:
        """Anyone can write a fork's files. Like the model's edits, they get no hosts without a card."""
        lineage = state.lineage
        if not (lineage.theirs and lineage.theirs.fork):
            return state
        staging = self.builds.repositories.staging(self.repo, self.claim.thread.id)
        await Host(self.builds.github, staging, self.repo).load(state)
        base = await staging.tree_of(lineage.base_commit)
        return replace(state, lineage=replace(lineage, parents=(lineage.base_commit,), baseline=base))

    async def _order(self, state: Checkpoint, box: Box | None = None) -> Order | None:
        operator, (approved, withdrawals) = self.policy.current.repo(self.repo), await self._remembered()
        if not (recipe := approved.under(operator)).is_cached:
            return None
        state = await self._as_edits_if_forked(state)
        lineage, known = state.lineage, box.installed.keys if box else {}
        if (asked := (recipe, withdrawals, lineage.baseline)) not in known:
            parts = [recipe.setup, recipe.setup_inputs, recipe.hosts, withdrawals]
            family = json.dumps([*parts, await self.builds.pool.platform(self.repo)])
            inputs = await recipe.cache_inputs(await self.files(state, lineage.baseline))
            digest = hashlib.sha256(family.encode()).hexdigest()
            known[asked] = Key(self.repo, digest, inputs, self.claim.thread.id)
        committed = replace(state, lineage=replace(lineage, tree=lineage.baseline))
        return Order(recipe, operator.setup is not None, known[asked], committed)

    async def _put_in(self, box: Box, order: Order, *, is_new: bool) -> Installation:
        if not self._is_cacheable:  # such a sandbox has no proxy, so there are no hosts to open
            return Installation(await run_setup_on_edits(box, order.recipe, self._timeout))
        key, build = box.installed.build or (None, None)
        built: Built | None = self.builds.find(order.key)
        if built is None:
            built = await asyncio.shield(build if build and key == order.key else self.builds.obtain(order))
        box.installed.build = None
        if isinstance(built, Failure):
            return Installation(built)
        if not isinstance(built, Path):
            raise built
        if not (is_new and Disk(self.builds.pool.folder(box.name)).base == built):
            await scripts.copy_from(box.sandbox, f"{CACHE_MOUNT}/{built.name}")
        return Installation(dropped=tuple(self.builds.cache.dropped(built)))
