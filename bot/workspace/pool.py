"""The sandboxes that are awake in this process, by thread."""

import asyncio
import secrets
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from agent.sandboxes import Sandbox
from agent.tools import Tool
from bot.config import PolicyFile, Settings
from bot.workspace.backends import LOCAL, make_sandbox
from bot.workspace.egress import Egress


@dataclass(frozen=True)
class Box:
    """A sandbox and its way out. `saving` lets one snapshot be taken at a time."""

    name: str
    sandbox: Sandbox
    egress: Egress
    saving: asyncio.Lock = field(default_factory=asyncio.Lock)
    tools: dict[tuple[str, float], Tool] = field(default_factory=dict)  # by name and longest timeout


class SandboxPool:
    def __init__(self, settings: Settings, policy: PolicyFile) -> None:
        self.backend = settings.sandbox
        self.awake: dict[str, Box] = {}
        self._root = settings.home / "workspaces"
        self._policy = policy

    @staticmethod
    def new_name(thread_id: str) -> str:
        return f"sayso-{thread_id}-{secrets.token_hex(3)}"

    def open(self, name: str, backend: str, mirror_objects: Path | None = None) -> Box:
        """A handle on the sandbox of that name, which may not exist yet."""
        egress = Egress(lambda: self._policy.current.network.allow)
        sandbox = make_sandbox(
            backend,
            self._root / name,
            self._policy.current,
            egress=egress.proxy,
            mirror_objects=mirror_objects,
        )
        return Box(name, sandbox, egress)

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

    async def remove(self, names: Collection[str]) -> None:
        """Deletes local sandboxes that no thread of this worker has a claim on."""
        for thread_id in [id for id, box in self.awake.items() if box.name in names]:
            await self.stop(thread_id)
        for name in names:
            await self.open(name, "host" if self.backend == "host" else "bubblewrap").sandbox.destroy()
