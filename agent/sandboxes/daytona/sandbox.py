"""A Daytona sandbox behind the `Sandbox` protocol."""

import asyncio
import contextlib
import os
import posixpath
import re
import secrets
import shlex
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from agent.errors import SandboxError
from agent.sandboxes.base import MAX_DOWNLOAD
from agent.sandboxes.cloud_python import CloudPython
from agent.sandboxes.daytona.settings import Settings
from agent.sandboxes.network_probe import NetworkProbe
from agent.sandboxes.served import ServedSandbox
from agent.sandboxes.server.client import CommandClient, encode_environment
from agent.sandboxes.variables import extended

if TYPE_CHECKING:
    import daytona

    from agent.sandboxes.daytona.service import Service
    from agent.sandboxes.daytona.session import SessionChannel

PROBE_VARIABLE = "DAYTONA_NETWORK_PROBE"
INLINE_BYTES = 32 * 1024  # larger files go through Daytona's file API, not through the session's log


class DaytonaSandbox(ServedSandbox):
    """`name` finds or makes a sandbox, which any process can then wake or destroy by that name.

    `instance`, an SDK sandbox or its id, is only borrowed: it is woken, but never stopped or deleted.
    `image` (a public image's name or a `daytona.Image`) wins over `snapshot`. `probe` lists, as
    "host:port,host:port", what must prove unreachable from inside before it counts as `contained`.
    A stopped sandbox uses disk quota until it is archived, after `auto_archive_interval` minutes.
    """

    def __init__(
        self,
        *,
        name: str | None = None,
        instance: "daytona.AsyncSandbox | daytona.Sandbox | str | None" = None,
        api_key: str | None = None,
        api_url: str | None = None,
        target: str | None = None,
        language: str | None = None,
        snapshot: str | None = None,
        image: "daytona.Image | str | None" = None,
        on_build_log: Callable[[str], None] | None = None,
        resources: "daytona.Resources | Mapping[str, int] | None" = None,
        labels: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        workdir: str | None = None,
        block_network: bool = True,
        probe: str | None = None,
        start_timeout: float = 600,
        auto_archive_interval: int = 60,
    ) -> None:
        super().__init__()
        if instance is not None and (name or snapshot or image or resources):
            raise SandboxError("A borrowed Daytona instance takes no name, snapshot, image or resources.")
        if resources and not image:
            raise SandboxError(
                "Daytona sets resources only with an image; a snapshot has its own. Add image=."
            )
        self._name = f"sayso-{secrets.token_hex(8)}" if name is None else name
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,127}", self._name, re.ASCII):
            raise SandboxError(
                f"{name!r} cannot name a Daytona sandbox. Use letters, digits, '.', '_' or '-'."
            )
        self._settings = Settings(
            name=self._name,
            instance=instance,
            api_key=api_key or os.environ.get("DAYTONA_API_KEY", "").strip() or None,
            api_url=api_url or os.environ.get("DAYTONA_API_URL", "").strip() or None,
            target=target or os.environ.get("DAYTONA_TARGET", "").strip() or None,
            language=language,
            snapshot=snapshot,
            image=image,
            on_build_log=on_build_log,
            resources=resources,
            labels=dict(labels or {}),
            block_network=block_network,
            start_timeout=start_timeout,
            archive_after=auto_archive_interval,
        )
        self._probe = NetworkProbe(
            probe or os.environ.get(PROBE_VARIABLE, "").strip() or None, PROBE_VARIABLE
        )
        self._env = dict(env or {})
        encode_environment(self._env)
        self._folder = workdir or ("workspace" if instance is None else ".")
        self._workdir: str | None = None
        self._may_be_ours = name is not None  # a made-up name is not in use before the first start
        self._contained = False
        self._session: SessionChannel | None = None
        self._python = CloudPython(self)

    @property
    def id(self) -> str | None:
        """Daytona's id for it, once started."""
        return self._session.instance.id if self._session else None

    @property
    def workdir(self) -> str:
        if self._workdir is None:
            raise SandboxError("A Daytona sandbox's folder is known only once it has started. Call start().")
        return self._workdir

    @property
    def tmpdir(self) -> str:
        return "/tmp"

    @property
    def contained(self) -> bool:
        return self._contained

    async def exists(self) -> bool:
        async with self._service("look up") as service:
            return await service.find() is not None

    async def python_command(self, packages: Sequence[str] = ()) -> str:
        await self.start()
        return await self._python.command(packages)

    async def upload(self, path: str, data: bytes) -> None:
        if len(data) <= INLINE_BYTES:
            return await super().upload(path, data)
        staged = self._staging_path()
        async with self._in_transit(staged) as session:
            await session.put(staged, data)
            return await self._write_file(path, f"command -p cat {staged}")

    async def download(self, path: str, *, max_bytes: int = MAX_DOWNLOAD) -> bytes:
        staged = self._staging_path()
        consumer = f"""if (( size <= {INLINE_BYTES} )); then command -p head -c {max_bytes + 1}
            else command -p cat > {staged} && printf staged >&2; fi"""
        result = await self._read_file(path, max_bytes, consumer)
        if not result.stderr.endswith(b"staged"):
            return result.stdout
        async with self._in_transit(staged) as session:
            return await session.get(staged, max_bytes)

    def _staging_path(self) -> str:
        """Files pass through a plain name, since the file API's headers cannot carry every name."""
        return f"{self.tmpdir}/.sayso-{secrets.token_hex(8)}"

    @contextlib.asynccontextmanager
    async def _in_transit(self, staged: str) -> AsyncIterator["SessionChannel"]:
        client = self._running
        assert self._session
        try:
            yield self._session
        finally:
            # If the transfer failed because the sandbox is gone, this raises SandboxLost.
            await client.exec(f"command -p rm -f {staged}", cwd="/")

    async def _open(self) -> CommandClient:
        self._contained, self._may_be_ours = False, self._settings.instance is None
        self._python = CloudPython(self)
        async with self._service("start") as service:
            self._session = session = await service.open_session()
        client = await CommandClient.connect(session)
        try:
            folder = posixpath.normpath(posixpath.join(client.workdir, self._folder))
            made = await client.exec(f"mkdir -p {shlex.quote(folder)}")
            if made.exit_code:
                raise SandboxError(f"Cannot use {folder} as workdir: {made.stderr.decode(errors='replace')}")
            self._contained = bool(session.instance.network_block_all) and await self._probe.blocked(client)
        except BaseException:
            await client.close()
            raise
        client.workdir = self._workdir = folder
        client.env = extended({"LANG": "C.UTF-8", **client.env}, self._env)
        return client

    async def _sleep(self) -> None:
        if self._may_be_ours:
            async with self._service("stop") as service:
                await service.stop()

    async def _delete(self) -> None:
        if self._may_be_ours:
            async with self._service("delete") as service:
                await service.delete()

    @contextlib.asynccontextmanager
    async def _service(self, verb: str) -> AsyncIterator["Service"]:
        # The SDK takes seconds to import, which must not hold up the event loop.
        await asyncio.to_thread(import_module, "agent.sandboxes.daytona.service")
        from agent.sandboxes.daytona.errors import explained
        from agent.sandboxes.daytona.service import Service

        with explained(f"{verb} the sandbox {self._settings.reference}"):
            async with contextlib.aclosing(Service(self._settings)) as service:
                yield service
