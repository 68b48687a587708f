"""Pruning what this worker no longer needs. Receipts, and the diffs that they name, are never pruned."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import structlog
from sqlalchemy import select, update

from bot.engine.leftovers import prune_queues
from bot.engine.queues import DurableQueues
from bot.services import Services
from bot.store.tables import SharedPage, Thread, Worker, WorkspaceRow
from bot.workspace.pool import SandboxPool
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
        chores = (
            self._let_go_of_moved,
            self._remove_orphans,
            self.release_held,
            self._erase_expired_shares,
            self._prune_git,
            self._prune_workflows,
        )
        while True:
            for chore in chores:
                try:
                    await chore()
                except Exception as error:
                    log.warning("a housekeeping chore failed, and will be tried again", cause=str(error))
            await asyncio.sleep(min(EVERY, self.services.policy.current.retention.workflows.total_seconds()))

    async def _let_go_of_moved(self) -> None:
        moved = select(Thread.id).where(
            Thread.id.in_(list(self.pool.awake)), Thread.worker != self.services.threads.worker
        )
        async with self.services.database.read() as session:
            ids = list(await session.scalars(moved))
        for id in ids:
            await self.pool.let_go(id)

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

    async def _prune_git(self) -> None:
        retention = self.services.policy.current.retention
        await self.repositories.prune(
            staging=retention.workspaces, mirrors=max(retention.mirrors, retention.workspaces)
        )

    async def _prune_workflows(self) -> None:
        before = (datetime.now(UTC) - self.services.policy.current.retention.workflows).isoformat()
        await self.queues.prune(before)
        async with self.services.database.read() as session:
            workers = {self.services.threads.worker, *await session.scalars(select(Worker.id))}
        await prune_queues(workers, before)
