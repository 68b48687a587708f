"""The sandboxes that are awake in this process: each thread's, and the short-lived ones."""

import asyncio
import json
import secrets
import shutil
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import structlog

from agent.cancelling import run_to_completion
from agent.sandboxes import Cgroups, Overrun
from agent.sandboxes.bubblewrap.filesystem import PATH
from agent.sandboxes.container.engine import Engine
from agent.sandboxes.disk import Disk
from agent.sandboxes.egress.certificates import Authority
from agent.sandboxes.variables import extended
from bot.config import PolicyFile, Settings
from bot.workspace.backends import (
    CACHE_MOUNT,
    ISOLATED,
    LOCAL,
    MIRROR_MOUNT,
    image_of,
    make_sandbox,
    registries_of,
)
from bot.workspace.box import Box
from bot.workspace.egress import LOOPBACK, Egress
from bot.workspace.environments.cache import Cache
from bot.workspace.environments.package_managers import load_table

__all__ = ["Box", "SandboxPool"]

log = structlog.get_logger()

ENDING_SECONDS = 10


class SandboxPool:
    def __init__(self, settings: Settings, policy: PolicyFile, cache: Cache) -> None:
        self.backend: str = settings.sandbox
        self.awake: dict[str, Box] = {}
        self._root = settings.home / "workspaces"
        self._policy, self._cache = policy, cache
        self.cgroups: Cgroups | None = None
        self.count_overrun: Callable[[str], None] = lambda limit: None
        self._scratch: set[str] = set()
        self._authority = Authority()
        self._engine: Engine | None = None

    @staticmethod
    def new_name(thread_id: str) -> str:
        return f"sayso-{thread_id}-{secrets.token_hex(3)}"

    def folder(self, name: str) -> Path:
        return self._root / name

    def open(
        self,
        name: str,
        backend: str,
        repo: str | None = None,
        mirror_objects: Path | None = None,
        base: Path | None = None,
    ) -> Box:
        """A handle on the sandbox of that name, which may not exist yet. A new one starts from `base`."""
        file = self._policy
        egress = Egress(
            lambda: file.current.network.allow, lambda: registries_of(file.current), self._authority
        )
        mounts = []
        if repo and mirror_objects and backend in ISOLATED:
            mounts = [(mirror_objects, MIRROR_MOUNT), (self._cache.folder(repo), CACHE_MOUNT)]
        sandbox = make_sandbox(
            backend,
            self.folder(name),
            file.current,
            repo=repo,
            egress=egress.proxy,
            mounts=mounts,
            base=base,
            cgroups=self.cgroups,
        )
        sandbox.on_overrun = partial(self._overran, name)
        return Box(name, sandbox, egress, self.settings(repo))

    @asynccontextmanager
    async def scratch(self, repo: str, mirror_objects: Path, base: Path | None = None) -> AsyncIterator[Box]:
        """A started local sandbox that belongs to no thread, and is deleted afterwards."""
        box = self.open(
            self.new_name(f"scratch-{secrets.token_hex(4)}"), self.backend, repo, mirror_objects, base
        )
        self._scratch.add(box.name)
        try:
            await box.sandbox.start()
            yield box
        finally:
            try:
                await run_to_completion(box.sandbox.destroy())
            finally:
                self._scratch.remove(box.name)

    def settings(self, repo: str | None) -> str:
        """Those of the operator's settings that a sandbox takes only when it starts."""
        policy = self._policy.current
        ports = [entry for entry in policy.network.allow if entry.startswith(LOOPBACK)]
        return json.dumps([policy.sandbox.model_dump(mode="json"), ports, self._sources(repo)])

    async def platform(self, repo: str) -> str:
        """What set-up runs on. Its result is no use on another: a new Python breaks a virtual environment."""
        options, programs = self._policy.current.sandbox, ""
        if self.backend == "container":
            self._engine = self._engine or await Engine.find()
            programs = await self._engine.image_id(image_of(self._policy.current, repo))
        elif self.backend == "bubblewrap":
            path = extended({"PATH": PATH}, options.variables)["PATH"]
            wanted = [name for language in load_table().languages.values() for name in language.programs]
            files = [Path(found).resolve() for name in wanted if (found := shutil.which(name, path=path))]
            programs = repr([(str(file), file.stat().st_mtime) for file in files])
        return json.dumps(
            [self.backend, programs, [*map(str, options.mounts)], options.env, self._sources(repo)]
        )

    def _sources(self, repo: str | None) -> list[object]:
        policy = self._policy.current
        return [
            image_of(policy, repo),
            [(each.kind, each.url, each.default) for each in policy.registries.values()],
        ]

    def _overran(self, name: str, overrun: Overrun) -> None:
        log.warning("a sandbox overran a limit", sandbox=name, limit=overrun.limit)
        self.count_overrun(overrun.limit)

    async def end_background(self, thread_id: str) -> list[str]:
        """Gives their command lines."""
        with suppress(TimeoutError):  # the sandbox's own watch closes one that stays silent
            async with asyncio.timeout(ENDING_SECONDS):
                if box := self.awake.get(thread_id):
                    return [process.command for process in await box.sandbox.end_background()]
        return []

    async def stop(self, thread_id: str) -> None:
        if box := self.awake.pop(thread_id, None):
            await box.sandbox.stop()

    async def let_go(self, thread_id: str) -> None:
        """For a thread that has moved. A cloud sandbox is left running, since it is the new worker's now."""
        if self.backend in LOCAL:
            await self.stop(thread_id)
        else:
            self.awake.pop(thread_id, None)

    async def stop_all(self) -> None:
        await asyncio.gather(*map(self.stop, list(self.awake)), return_exceptions=True)

    def names_on_disk(self) -> list[str]:
        return [folder.name for folder in self._root.glob("sayso-*")]

    def bases_in_use(self) -> set[Path]:
        """The cache's entries that lie under some sandbox's files, awake or not."""
        return {base for name in self.names_on_disk() if (base := Disk(self.folder(name)).base)}

    async def remove(self, names: Collection[str]) -> None:
        """Deletes local sandboxes that no thread of this worker has a claim on."""
        for thread_id in [id for id, box in self.awake.items() if box.name in names]:
            await self.stop(thread_id)
        for name in set(names) - self._scratch:
            await self.open(name, self.backend if self.backend in LOCAL else "bubblewrap").sandbox.destroy()
