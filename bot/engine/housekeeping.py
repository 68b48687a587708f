"""Pruning what this worker no longer needs. Receipts, and the diffs that they name, are never pruned."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import structlog
from sqlalchemy import select, update

from bot.engine.queues import DurableQueues
from bot.sandboxing.pool import SandboxPool
from bot.services import Services
from bot.store.tables import SharedPage, Thread, WorkspaceRow
from github_ops import Repositories

log = structlog.get_logger()

EVERY = 60.0


@dataclass(frozen=True)
class Housekeeping:
    services: Services
    queues: DurableQueues
    pool: SandboxPool
    repositories: Repositories
    release_held: Callable[[], Awaitable[None]]

    async def run(self) -> None:
        chores = (self._remove_orphans, self.release_held, self._erase_expired_shares, self._prune)
        while True:
            for chore in chores:
                try:
                    await chore()
                except Exception as error:
                    log.warning("a housekeeping chore failed, and will be tried again", cause=str(error))
            await asyncio.sleep(min(EVERY, self.services.policy.current.retention.workflows.total_seconds()))

    async def _remove_orphans(self) -> None:
        """A sandbox's name is stored before its folder is made, so the disk is listed first."""
        on_disk = set(await asyncio.to_thread(self.pool.names_on_disk))
        ours = select(WorkspaceRow.name).join(Thread, Thread.id == WorkspaceRow.thread_id)
        async with self.services.database.read() as session:
            names = await session.scalars(
                ours.where(Thread.worker == self.services.threads.worker, WorkspaceRow.name != "")
            )
            on_disk.difference_update(names)
        await self.pool.remove(on_disk)

    async def _erase_expired_shares(self) -> None:
        expired = update(SharedPage).where(
            SharedPage.expires_at < time.time(), SharedPage.snapshot.is_not(None)
        )
        async with self.services.database.transaction() as session:
            await session.execute(expired.values(snapshot=None))

    async def _prune(self) -> None:
        retention = self.services.policy.current.retention
        await self.repositories.prune(
            staging=retention.workspaces, mirrors=max(retention.mirrors, retention.workspaces)
        )
        await self.queues.prune((datetime.now(UTC) - retention.workflows).isoformat())
