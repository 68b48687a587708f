"""Keeping room for the database on the volume of SAYSO_HOME, with no operator."""

import asyncio
import contextlib
import os
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import structlog

from agent.sandboxes.budget.disk_meter import disk_used, free_space
from agent.sandboxes.limits import MIB
from bot.config import Settings
from bot.store import workspaces
from bot.store.threads import Threads
from bot.telemetry import Telemetry
from bot.workspace.backends import kept_free
from bot.workspace.cleanup import Cleanup
from bot.workspace.pool import SandboxPool
from github_ops import Repositories

log = structlog.get_logger()

LOOK_SECONDS = 0.5
REST_SECONDS = 10.0  # after a round that could not free enough, as when other programs fill the volume
SPARE_FILE = "spare-room"
SPARE = 8 * MIB
UNUSED = timedelta(hours=1)


@dataclass(frozen=True)
class DiskSpace:
    settings: Settings
    threads: Threads
    pool: SandboxPool
    repositories: Repositories
    cleanup: Cleanup
    telemetry: Telemetry

    async def keep_room(self) -> None:
        """Not a routine of DBOS's, which could not start one on a full disk."""
        home = self.settings.home
        reserve = kept_free(home)
        while True:
            try:
                self.telemetry.disk_free.set(free := free_space(home))
                await asyncio.to_thread(_hold_spare_room, home / SPARE_FILE, free, reserve)
                if free < reserve and not await self._make_room(reserve):
                    await self._rest(free)
            except Exception as error:
                log.warning("could not make room on the disk", cause=str(error))
                await asyncio.sleep(REST_SECONDS)
            await asyncio.sleep(LOOK_SECONDS)

    async def _rest(self, free: int) -> None:
        """Until it is time to try again, or things have got much worse."""
        for _ in range(round(REST_SECONDS / LOOK_SECONDS)):
            await asyncio.sleep(LOOK_SECONDS)
            if free_space(self.settings.home) < free / 2:
                return

    async def _make_room(self, reserve: int) -> bool:
        """What costs least goes first: caches, then idle workspaces, and only then one that is in use."""
        home = self.settings.home
        log.warning("the disk is nearly full", free_mb=free_space(home) // MIB, wanted_mb=reserve // MIB)
        await self.cleanup.environments(timedelta(minutes=5))
        await self.repositories.prune(staging=UNUSED, mirrors=UNUSED)
        names = await asyncio.to_thread(self.pool.names_on_disk)
        sizes = {name: await disk_used([self.pool.folder(name)]) for name in names}
        # Small ones stay, unless together they matter: their owners would lose files for nothing.
        least = 0 if sum(sizes.values()) > 4 * reserve else reserve // 16
        for spare_busy, enough in ((True, 2 * reserve), (False, reserve // 2)):
            for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
                if free_space(home) >= enough or sizes[name] < (least if spare_busy else reserve // 4):
                    break
                async with self.threads.database.read() as session:
                    if spare_busy and not await workspaces.is_idle(session, name):
                        continue
                log.warning("a workspace is deleted to make room", name=name, mb=sizes.pop(name) // MIB)
                self.telemetry.gave_up("workspace")
                await self.pool.remove([name])
        return free_space(home) >= reserve


def _hold_spare_room(file: Path, free: int, reserve: int) -> None:
    """A file that is deleted when the volume is full, so that the database can go on at once."""
    if free < SPARE / 2:
        file.unlink(missing_ok=True)
    elif free > reserve + SPARE and not file.exists():
        with contextlib.suppress(OSError):
            file.write_bytes(os.urandom(SPARE))  # zeros would compress to nothing
