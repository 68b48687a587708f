"""Building the cache: `setup` runs in a sandbox of its own, which no model and no thread's edits reach."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import structlog

from agent.cancelling import run_to_completion
from agent.sandboxes.disk import Disk
from bot.config import PolicyFile
from bot.errors import SaysoError
from bot.gate import EXPLAINED
from bot.workspace.backends import CACHE_MOUNT, MIRROR_MOUNT
from bot.workspace.checkout import Checkout, Checkpoint
from bot.workspace.environments import scripts
from bot.workspace.environments.cache import Cache, Key
from bot.workspace.environments.commit_files import CommitFiles
from bot.workspace.environments.recipe import Built, Failure, Recipe
from bot.workspace.environments.setup import run_setup
from bot.workspace.pool import SandboxPool
from github_ops import GitHubApp, RateLimited, Reads, Repositories, Unavailable

log = structlog.get_logger()

AT_ONCE = 2


@dataclass(frozen=True)
class Order:
    """What a thread needs. `state` is its work without any uncommitted edit."""

    recipe: Recipe
    by_operator: bool
    key: Key  # the thread's own; the shared one differs only in having no thread
    state: Checkpoint


@dataclass
class Builds:
    cache: Cache
    pool: SandboxPool
    github: GitHubApp
    reads: Reads
    repositories: Repositories
    policy: PolicyFile
    _running: dict[Key, asyncio.Task[Built]] = field(default_factory=dict)
    _slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(AT_ONCE))

    def find(self, key: Key) -> Path | None:
        return self.cache.find(replace(key, thread="")) or self.cache.find(key)

    def obtain(self, order: Order) -> asyncio.Task[Built]:
        """It goes on if its run stops, since other threads may need it. Await it through a shield."""
        return self._once(order.key, partial(self._obtain, order))

    async def cancel_all(self) -> None:
        """At shutdown, while each can still delete its sandbox. The next start builds what is needed."""
        running = list(self._running.values())
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    def _once(self, key: Key, work: Callable[[], Coroutine[Any, Any, Built]]) -> asyncio.Task[Built]:
        async def explained() -> Built:
            try:
                return self.find(key) or await work()
            except (Unavailable, RateLimited) as error:
                return error
            except (*EXPLAINED, OSError) as error:
                return Failure("setup", f"could not be run ({str(error).rstrip('.')})")
            finally:
                del self._running[key]

        if key not in self._running:
            self._running[key] = asyncio.create_task(explained())
        return self._running[key]

    async def _obtain(self, order: Order) -> Built:
        """The shared entry if the default branch has the thread's inputs, else one that starts from it."""
        repo, name = order.key.repo, self.pool.new_name("environment")
        checkout = self._checkout(repo, name)
        try:
            default = await checkout.begin((await self.reads.repository(repo)).default_branch, name)
            files = await CommitFiles.list(self.repositories.staging(repo, name), default.lineage.baseline)
        finally:
            await checkout.discard()
        shared = replace(order.key, inputs=await order.recipe.cache_inputs(files), thread="")
        if shared.inputs == order.key.inputs or not self.cache.newest(shared):
            work = partial(self._build, replace(order, key=shared, state=default))
            built = await asyncio.shield(self._once(shared, work))
            if shared.inputs == order.key.inputs:
                return built
        return await self._build(order)

    async def _build(self, order: Order) -> Built:
        """From the latest entry if there is one. Should that fail, what it left may be the cause."""
        async with self._slots:
            if older := self.cache.newest(order.key):
                self.cache.touch(older)
                if isinstance(built := await self._attempt(order, older), Path):
                    return built
            return await self._attempt(order, None)

    async def _require_public(self, repo: str) -> None:
        """Everyone who can read the repository gets a copy of what is built."""
        if (await self.reads.repository(repo)).private:
            raise SaysoError(f"{repo} is private.")

    async def _attempt(self, order: Order, older: Path | None) -> Built:
        repo, began = order.key.repo, time.monotonic()
        timeout = self.policy.current.limits.command_timeout.total_seconds()
        checkout = self._checkout(repo, self.pool.new_name("environment"))
        try:
            async with self.pool.scratch(repo, await checkout.mirror_objects()) as box:
                await checkout.build(box.sandbox, order.state)
                await checkout.restore(box.sandbox, order.state)
                await checkout.submodules(box.sandbox, order.state, self._require_public)
                if older:
                    await scripts.copy_from(box.sandbox, f"{CACHE_MOUNT}/{older.name}")
                if failure := await run_setup(box, order.recipe, timeout, by_operator=order.by_operator):
                    log.warning("set-up failed", repo=repo, how=failure.how)
                    return failure
                await box.sandbox.end_background()
                dropped = await scripts.keep_ignored(box.sandbox)
                await box.sandbox.stop()
                disk = Disk(self.pool.folder(box.name))
                entry = await run_to_completion(asyncio.to_thread(self.cache.store, order.key, disk, dropped))
        finally:
            await checkout.discard()
        log.info("an environment was built", repo=repo, seconds=round(time.monotonic() - began, 1))
        return entry

    def _checkout(self, repo: str, name: str) -> Checkout:
        return Checkout(self.github, self.repositories, repo, name, mounted_at=MIRROR_MOUNT)
