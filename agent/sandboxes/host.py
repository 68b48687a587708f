"""Commands run straight on this machine, with no isolation."""

import asyncio
import contextlib
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from agent.cancelling import run_to_completion
from agent.errors import SandboxError
from agent.sandboxes.bubblewrap.filesystem import GIT_CONFIG, provide_basics
from agent.sandboxes.budget.watch import Watch
from agent.sandboxes.disk import Disk
from agent.sandboxes.host_python import distributions
from agent.sandboxes.limits import ResourceLimits
from agent.sandboxes.served import ServedSandbox
from agent.sandboxes.server.child import ChildChannel
from agent.sandboxes.server.client import BOOTSTRAP, CommandClient, encode_environment
from agent.sandboxes.variables import extended


class HostSandbox(ServedSandbox):
    """Commands get their own folders and a clean environment, yet can reach all that this user can."""

    def __init__(
        self,
        directory: Path | str | None = None,
        *,
        env: Mapping[str, str] | None = None,
        limits: ResourceLimits | None = None,
    ) -> None:
        """Of `limits`, those that the host watches apply."""
        super().__init__()
        self._limits = limits
        self._disk = Disk(directory)
        own = {
            "PATH": f"{os.environ.get('PATH', os.defpath)}:{self._disk.provided}/bin",
            "HOME": str(self._disk.home),
            "TMPDIR": self.tmpdir,
            "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
            "TERM": "dumb",
            **{name: os.environ[name] for name in ("USER", "LOGNAME") if name in os.environ},
        }
        self._env = extended(own, env or {})
        encode_environment(self._env)

    @property
    def workdir(self) -> str:
        return str(self._disk.workspace)

    @property
    def tmpdir(self) -> str:
        return str(self._disk.tmp)

    @property
    def contained(self) -> bool:
        return False

    async def exists(self) -> bool:
        return self._disk.exists()

    async def python_command(self, packages: Sequence[str] = ()) -> str:
        await asyncio.to_thread(distributions, packages)
        return shlex.quote(sys.executable)

    async def _open(self) -> CommandClient:
        try:
            await run_to_completion(asyncio.to_thread(self._prepare))
            channel = await ChildChannel.launch([sys.executable, *BOOTSTRAP])
        except OSError as error:
            raise SandboxError(f"Cannot start a sandbox in {self._disk.directory}: {error}.") from error
        client = await CommandClient.connect(channel)
        client.workdir, client.env = self.workdir, self._env
        return client

    def _make_watch(self, client: CommandClient) -> Watch | None:
        folders = {folder: str(folder) for folder in (self._disk.workspace, self._disk.home, self._disk.tmp)}
        return Watch(client, self._limits, folders) if self._limits else None

    def _prepare(self) -> None:
        self._disk.prepare()
        provide_basics(self._disk)
        with contextlib.suppress(FileExistsError), (self._disk.home / ".gitconfig").open("x") as file:
            file.write(GIT_CONFIG)

    async def _sleep(self) -> None:
        """Its processes ended with the server, and its disk stays."""

    async def _delete(self) -> None:
        await run_to_completion(asyncio.to_thread(self._disk.remove))
