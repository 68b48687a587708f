"""`CoderSandbox`: the shared command server, run in a workspace's terminal."""

import os
import posixpath
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from typing import Literal

from agent.coder import Coder, CoderError, Workspace, WorkspaceError
from agent.coder.templates import Parameter
from agent.errors import SandboxError
from agent.sandboxes.cloud_python import CloudPython
from agent.sandboxes.coder.ports import forward_port
from agent.sandboxes.coder.terminal import Terminal
from agent.sandboxes.network_probe import NetworkProbe
from agent.sandboxes.served import ServedSandbox
from agent.sandboxes.server.client import BOOTSTRAP, CommandClient, encode_environment
from agent.sandboxes.variables import extended

# Kept from commands so that they do not end up in a model's context by accident. This is no boundary:
# the workspace's own processes still hold them.
CREDENTIALS = ("CODER_AGENT_TOKEN", "CODER_SESSION_TOKEN", "GIT_ASKPASS", "GIT_SSH_COMMAND")
PROBE_VARIABLE = "CODER_NETWORK_PROBE"
PROXIES = ("http_proxy", "https_proxy", "all_proxy")  # a way out that the probe would miss


class CoderSandbox(ServedSandbox):
    """The workspace `name` is used if it exists, and otherwise made from `template`.

    Only a workspace that this object made is stopped or deleted, unless `owned=True` claims it.
    A relative `workdir` starts at the workspace's home folder, which templates keep across a stop.
    It counts as contained only if `probe` ("host:port,host:port") is given, and proves unreachable.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        template: str | None = None,
        preset: str | None = None,
        parameters: Mapping[str, Parameter] | None = None,
        template_version: str | None = None,
        ephemeral_parameters: Mapping[str, Parameter] | None = None,
        automatic_updates: Literal["always", "never"] | None = None,
        ttl: timedelta | None = None,
        env: Mapping[str, str] | None = None,
        owned: bool = False,
        workdir: str = "workspace",
        probe: str | None = None,
        on_progress: Callable[[str], None] | None = None,
        timeout: float = 300.0,
        coder: Coder | None = None,
    ) -> None:
        super().__init__()
        self.workspace = Workspace(
            name,
            template=template,
            preset=preset,
            parameters=parameters,
            template_version=template_version,
            ephemeral_parameters=ephemeral_parameters,
            automatic_updates=automatic_updates,
            ttl=ttl,
            owned=owned,
            on_progress=on_progress,
            timeout=timeout,
            coder=coder,
        )
        self._env = dict(env or {})
        encode_environment(self._env)
        if leaking := [key for key, value in self._env.items() if self.workspace.coder.token in value]:
            raise SandboxError(
                f"{leaking[0]} holds the Coder token, which must stay out. Take it from `env`."
            )
        self._folder = "." if workdir == "~" else workdir.removeprefix("~/")
        self._home: str | None = None
        # There is no default: only a template's author knows what its network rules are meant to block.
        targets = (probe or os.environ.get(PROBE_VARIABLE, "")).strip()
        self._probe = NetworkProbe(targets, PROBE_VARIABLE) if targets else None
        self._contained = False
        self._python = CloudPython(self)

    @property
    def workdir(self) -> str:
        return self._from_home(self._folder)

    @property
    def tmpdir(self) -> str:
        return self._from_home(".sayso/tmp")

    @property
    def contained(self) -> bool:
        return self._contained

    async def exists(self) -> bool:
        return await self.workspace.exists()

    async def python_command(self, packages: Sequence[str] = ()) -> str:
        await self.start()
        return await self._python.command(packages)

    def forward_port(self, port: int, *, local_port: int = 0) -> AbstractAsyncContextManager[int]:
        """Within the block, the port of 127.0.0.1 that it gives leads to `port` in the started workspace."""
        return forward_port(self, port, local_port)

    async def _open(self) -> CommandClient:
        self._contained, self._python = False, CloudPython(self)
        await self.workspace.ensure()
        client = await self._connect()
        try:
            await self._set_up_environment(client)
            proxied = any(name.lower() in PROXIES and value for name, value in client.env.items())
            self._contained = bool(self._probe and not proxied and await self._probe.blocked(client))
        except BaseException:
            await client.close()
            raise
        return client

    async def _connect(self) -> CommandClient:
        command = f"exec {shlex.join(['python3', *BOOTSTRAP])}"
        try:
            coder, agent = self.workspace.coder, self.workspace.agent_id
            terminal = await Terminal.open(coder, agent, command, quit_input=b"\n@quit 0\n")
        except CoderError as error:
            if isinstance(error, SandboxError):
                raise
            raise WorkspaceError(f"Workspace {self.workspace.name}: {error}", status=error.status) from error
        try:
            return await CommandClient.connect(terminal)
        except SandboxError as error:
            raise WorkspaceError(
                f"{error}\nThe template of the workspace {self.workspace.name} must provide python3 and bash."
            ) from None

    async def _set_up_environment(self, client: CommandClient) -> None:
        self._home = client.env.get("HOME", client.workdir)
        inherited = {name: value for name, value in client.env.items() if name not in CREDENTIALS}
        client.env = extended(
            {"LANG": "C.UTF-8", **inherited, "TERM": "dumb", "TMPDIR": self.tmpdir}, self._env
        )
        made = await client.exec(f"command -p mkdir -p {shlex.join([self.workdir, self.tmpdir])}")
        if made.exit_code:
            raise WorkspaceError(
                f"The workspace {self.workspace.name} has no usable working folder: "
                f"{made.stderr.decode(errors='replace').strip()}. Choose another `workdir`."
            )
        client.workdir = self.workdir

    async def _sleep(self) -> None:
        await self.workspace.stop()

    async def _delete(self) -> None:
        await self.workspace.delete()

    def _from_home(self, path: str) -> str:
        if self._home is None:
            raise SandboxError(
                "A Coder workspace's folders are known once it has started. Call start() first."
            )
        return posixpath.normpath(posixpath.join(self._home, path))
