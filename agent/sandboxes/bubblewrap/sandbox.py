"""The local sandbox: one long-lived bubblewrap process with no network, no credential and no privilege."""

import asyncio
import os
import shutil
import socket
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from agent.cancelling import run_to_completion
from agent.errors import SandboxError
from agent.sandboxes.bubblewrap import diagnosis, filesystem
from agent.sandboxes.bubblewrap.filesystem import HOME, USER_ID, WORKDIR, Mount, MountSpec
from agent.sandboxes.bubblewrap.seccomp import compiled_filter
from agent.sandboxes.budget.cgroups import Cgroup, Cgroups
from agent.sandboxes.budget.watch import Watch
from agent.sandboxes.disk import PROVIDED, Disk, unlink_symlinks
from agent.sandboxes.egress import EgressProxy
from agent.sandboxes.egress.relay import Listeners, forward_to
from agent.sandboxes.host_python import lend_python
from agent.sandboxes.limits import ResourceLimits
from agent.sandboxes.served import ServedSandbox
from agent.sandboxes.server.child import ChildChannel
from agent.sandboxes.server.client import BOOTSTRAP, CommandClient, encode_environment

HOST_USER_ID = 65533  # when the host process is root; unlike `nobody`, no other service runs as it
PROXY_PORT = 31280
SHARED_MEMORY = 1024**3
ISOLATION = (
    *("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
    *("--uid", str(USER_ID), "--gid", str(USER_ID), "--hostname", "sandbox"),
)


class BubblewrapSandbox(ServedSandbox):
    """The same `directory` finds the same disk again; without one, the disk is a temporary folder.

    `mounts` are read-only: host paths seen at the same path, or (host, inside) pairs. `egress` is the only
    way out. `forwards` puts unix sockets of the host at ports of the sandbox's 127.0.0.1. With `cgroups`, the
    kernel enforces `limits.total_memory` too.
    """

    def __init__(
        self,
        directory: Path | str | None = None,
        *,
        mounts: Iterable[MountSpec] = (),
        env: Mapping[str, str] | None = None,
        egress: EgressProxy | None = None,
        limits: ResourceLimits = ResourceLimits(),  # noqa: B008  (it is frozen)
        forwards: Mapping[int, Path | str] | None = None,
        cgroups: Cgroups | None = None,
    ) -> None:
        super().__init__()
        self._cgroups = cgroups
        self._cgroup: Cgroup | None = None
        if isinstance(mounts, str):
            raise SandboxError(f"mounts takes a list of paths, such as [{mounts!r}].")
        self._disk = Disk(directory)
        self._mounts = sorted(map(Mount.parse, mounts), key=lambda mount: mount.inside)
        self._limits = limits
        self._env = _environment(proxied=egress is not None) | dict(env or {})
        encode_environment(self._env)
        self._ports = {port: forward_to(Path(path).absolute()) for port, path in (forwards or {}).items()}
        for port in self._ports:
            if not 1024 <= port <= 65535 or port == PROXY_PORT:
                raise SandboxError(f"Cannot forward port {port}. Use 1024 to 65535, but not {PROXY_PORT}.")
        if egress:
            for port in egress.local_ports:
                if port >= 1024:  # the sandbox cannot listen on a lower one
                    self._ports.setdefault(port, partial(egress.serve_port, port))
            self._ports[PROXY_PORT] = egress.serve
        self._listeners = Listeners()

    @property
    def workdir(self) -> str:
        return WORKDIR

    @property
    def tmpdir(self) -> str:
        return "/tmp"

    @property
    def contained(self) -> bool:
        return True

    async def exists(self) -> bool:
        return self._disk.exists()

    async def python_command(self, packages: Sequence[str] = ()) -> str:
        await self.start()
        async with self._transition:
            return await run_to_completion(asyncio.to_thread(lend_python, self._disk, packages))

    async def _open(self) -> CommandClient:
        try:
            try:
                return await self._launch(recent=True)
            except SandboxError as error:
                if "Unknown option" not in str(error):
                    raise
                return await self._launch(recent=False)
        except OSError as error:
            raise SandboxError(f"Cannot start a sandbox in {self._disk.directory}: {error}.") from error

    async def _launch(self, *, recent: bool) -> CommandClient:
        carrier, theirs = socket.socketpair()
        with carrier:
            with theirs:
                carrier_inside = theirs.fileno()
                channel = await self._run_bubblewrap(recent, [carrier_inside] if self._ports else [])
            try:
                client = await CommandClient.connect(channel)
            except SandboxError as error:
                apparmor, container = diagnosis.apparmor_restricts(), diagnosis.in_container()
                raise SandboxError(
                    diagnosis.explain(str(error), apparmor=apparmor, container=container)
                ) from None
            client.workdir, client.env = WORKDIR, self._env
            client.post("shared_memory", 0, b"/dev/shm")
            for name, value in self._limits.rlimits().items():
                client.post("limit", 0, name.encode(), b"%d" % value)
            try:
                if self._ports:
                    client.post("listen", 0, *(b"%d" % number for number in (carrier_inside, *self._ports)))
                for handler in self._ports.values():
                    await self._listeners.adopt(carrier, handler)
            except BaseException:
                await client.close()
                await self._listeners.close()
                raise
        return client

    async def _run_bubblewrap(self, recent: bool, pass_fds: Sequence[int]) -> ChildChannel:
        if sys.platform != "linux":
            raise SandboxError(diagnosis.not_available())
        with os.fdopen(os.memfd_create("seccomp"), "w+b") as seccomp:
            argv = await run_to_completion(asyncio.to_thread(self._prepare, recent, seccomp.fileno()))
            seccomp.write(await asyncio.to_thread(compiled_filter))
            seccomp.seek(0)
            if self._cgroups:
                self._cgroup = self._cgroup or self._cgroups.create(self._limits.total_memory)
                argv = [*self._cgroup.launcher(), *argv]
            return await ChildChannel.launch(argv, pass_fds=[*pass_fds, seccomp.fileno()])

    def _make_watch(self, client: CommandClient) -> Watch:
        return Watch(client, self._limits, self._counted_folders(), self._cgroup)

    def _counted_folders(self) -> dict[Path, str]:
        """Where on the host its writes land, and the path of each inside."""
        return {self._disk.workspace: WORKDIR, self._disk.home: HOME, self._disk.tmp: "/tmp"}

    def _prepare(self, recent: bool, seccomp_fd: int) -> list[str]:
        """Readies the disk and gives the command line. Before 0.8, bubblewrap lacks the `recent` options."""
        bwrap = shutil.which("bwrap")
        if bwrap is None:
            raise SandboxError(diagnosis.not_available())
        for mount in self._mounts:
            if not mount.host.exists():
                raise SandboxError(f"Cannot mount {mount.host}: it does not exist. Correct or remove it.")
        disk, as_root = self._disk, os.geteuid() == 0
        disk.prepare(HOST_USER_ID if as_root else None)
        filesystem.provide_basics(disk)
        python = filesystem.system_python() or lend_python(disk, ())

        writable = {WORKDIR: disk.workspace, HOME: disk.home, "/tmp": disk.tmp}
        binds = [("--bind", folder, inside) for inside, folder in writable.items()]
        binds.append(("--ro-bind", disk.provided, PROVIDED))
        for mount in self._mounts:
            binds.append(("--ro-bind", mount.host, str(mount.inside)))
            for inside, folder in writable.items():
                if mount.inside.is_relative_to(inside):
                    unlink_symlinks(folder, mount.inside.relative_to(inside))

        argv = [bwrap, *ISOLATION, *(["--disable-userns"] if recent else []), *filesystem.system_arguments()]
        argv += ["--proc", "/proc", "--dev", "/dev", *(["--size", str(SHARED_MEMORY)] if recent else [])]
        argv += ["--tmpfs", "/dev/shm", "--remount-ro", "/dev"]
        for number, (option, source, inside) in enumerate(binds):
            argv += [option, f"staged:{number}" if as_root else str(source), inside]
        argv += ["--seccomp", str(seccomp_fd), "--remount-ro", "/", "--chdir", "/", python, *BOOTSTRAP]
        if not as_root:
            return argv
        staging = [sys.executable, "-I", "-S", str(Path(__file__).with_name("staging.py"))]
        sources = [str(source) for _, source, _ in binds]
        if not Path(bwrap).resolve().is_relative_to("/usr"):  # the system's keeps its path, for AppArmor
            argv[0] = f"staged:{len(sources)}"
            sources.append(bwrap)
        return [*staging, str(HOST_USER_ID), *sources, "--", *argv]

    async def _disconnect(self) -> None:
        try:
            await super()._disconnect()
        finally:
            await self._listeners.close()
            cgroup, self._cgroup = self._cgroup, None
            if cgroup and self._cgroups:
                self._cgroups.release(cgroup)

    async def _sleep(self) -> None:
        await run_to_completion(asyncio.to_thread(self._disk.clear_provided))

    async def _delete(self) -> None:
        await run_to_completion(asyncio.to_thread(self._disk.remove))


def _environment(*, proxied: bool) -> dict[str, str]:
    env = {
        "PATH": filesystem.PATH,
        "HOME": HOME,
        "USER": "sandbox",
        "LOGNAME": "sandbox",
        "SHELL": "/bin/bash",
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "TMPDIR": "/tmp",
    }
    if proxied:
        url = f"http://127.0.0.1:{PROXY_PORT}"
        proxies = {
            "http_proxy": url,
            "https_proxy": url,
            "no_proxy": "localhost,127.0.0.1,::1,0.0.0.0,sandbox",
        }
        env |= proxies | {name.upper(): value for name, value in proxies.items()}
        env["NODE_USE_ENV_PROXY"] = "1"
    return env
