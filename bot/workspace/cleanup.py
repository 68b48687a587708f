"""Freeing the sandboxes, cached environments and repositories that this worker no longer needs."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from bot.config import PolicyFile
from bot.store import workspaces
from bot.store.threads import Threads
from bot.workspace.environments.cache import Cache
from bot.workspace.pool import SandboxPool
from github_ops import Repositories


@dataclass(frozen=True)
class Cleanup:
    threads: Threads
    policy: PolicyFile
    pool: SandboxPool
    repositories: Repositories
    cache: Cache

    async def sandboxes(self) -> None:
        """A sandbox's name is stored before its folder is made, so the disk is listed first."""
        on_disk = set(await asyncio.to_thread(self.pool.names_on_disk))
        async with self.threads.database.read() as session:
            moved = await workspaces.moved_away(session, self.threads.worker, list(self.pool.awake))
            ours = await workspaces.names_on(session, self.threads.worker)
        for id in moved:
            await self.pool.let_go(id)
        await self.pool.remove(on_disk - ours)
        await self.environments(self.policy.current.retention.environments)

    async def environments(self, retention: timedelta) -> None:
        """Those unused for that long, and that no sandbox is based on."""
        await asyncio.to_thread(lambda: self.cache.prune(retention, self.pool.bases_in_use()))

    async def git(self) -> None:
        retention = self.policy.current.retention
        await self.repositories.prune(
            staging=retention.workspaces, mirrors=max(retention.mirrors, retention.workspaces)
        )
