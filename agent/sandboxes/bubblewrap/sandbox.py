"""The local sandbox: one long-lived bubblewrap process with no network, no credential and no privilege."""

import asyncio
import contextlib
import os
import shutil
import socket
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from agent.cancelling import run_to_completion
from agent.errors import SandboxError
from agent.sandboxes.bubblewrap import diagnosis, filesystem
from agent.sandboxes.bubblewrap.filesystem import USER_ID, Mount, MountSpec
from agent.sandboxes.bubblewrap.seccomp import compiled_filter
from agent.sandboxes.budget.cgroups import Cgroup, Cgroups
from agent.sandboxes.budget.watch import Watch
from agent.sandboxes.disk import HOST_USER_ID, PROVIDED, WORKDIR, Disk, unlink_symlinks
from agent.sandboxes.egress import EgressProxy, sandbox_side
from agent.sandboxes.egress.relay import Listeners, forward_to
from agent.sandboxes.egress.sandbox_side import PROXY_PORT
from agent.sandboxes.host_python import lend_python
from agent.sandboxes.limits import ResourceLimits
from agent.sandboxes.served import ServedSandbox
from agent.sandboxes.server.child import ChildChannel
from agent.sandboxes.server.client import BOOTSTRAP, CommandClient, encode_environment
from agent.sandboxes.variables import BASICS, extended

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
    A new disk starts with the `workspace` and `home` folders of `base`, if an overlay can be mounted here.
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
        base: Path | None = None,
    ) -> None:
        super().__init__()
        self._cgroups = cgroups
        self._cgroup: Cgroup | None = None
        if isinstance(mounts, str):
            raise SandboxError(f"mounts takes a list of paths, such as [{mounts!r}].")
        self._disk = Disk(directory)
        self._mounts = sorted(map(Mount.parse, mounts), key=lambda mount: mount.inside)
        self._limits = limits
        self._egress, self._base = egress, base
        own = {"PATH": filesystem.PATH, **BASICS, **(sandbox_side.variables(egress) if egress else {})}
        self._env = extended(own, env or {})
        encode_environment(self._env)
        self._ports = {port: forward_to(Path(path).absolute()) for port, path in (forwards or {}).items()}
        for port in self._ports:
            if not 1024 <= port <= 65535 or port == PROXY_PORT:
                raise SandboxError(f"Cannot forward port {port}. Use 1024 to 65535, but not {PROXY_PORT}.")
        if egress:
            self._ports = sandbox_side.ports(egress) | self._ports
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
        if self._base and not self._disk.exists():
            with contextlib.suppress(SandboxError, OSError):  # an old bubblewrap, kernel or file system
                self._disk.prepare()
                self._disk.set_base(self._base)
                return await self._launch(recent=True)
            self._disk.set_base(None)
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
                if self._egress:
                    await sandbox_side.link_home_files(self._egress, client)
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
        return {folder: inside for inside, folder in self._disk.writable.items()}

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
        if self._egress:
            sandbox_side.provide_files(self._egress, disk)
        python = filesystem.system_python() or lend_python(disk, ())

        binds: list[str | Path] = []  # a Path is the host's
        for inside, folder in disk.writable.items():
            if disk.base and folder != disk.tmp:
                binds += ["--overlay-src", disk.base / folder.name]
                binds += ["--overlay", folder, disk.overlay_scratch(folder), inside]
            else:
                binds += ["--bind", folder, inside]
        binds += ["--ro-bind", disk.provided, PROVIDED]
        for mount in self._mounts:
            binds += ["--ro-bind", mount.host, str(mount.inside)]
            for inside, folder in disk.writable.items():
                if mount.inside.is_relative_to(inside):
                    unlink_symlinks(folder, mount.inside.relative_to(inside))

        argv = [bwrap, *ISOLATION, *(["--disable-userns"] if recent else []), *filesystem.system_arguments()]
        argv += ["--proc", "/proc", "--dev", "/dev", *(["--size", str(SHARED_MEMORY)] if recent else [])]
        argv += ["--tmpfs", "/dev/shm", "--remount-ro", "/dev"]
        sources = [str(disk.root)]
        for word in binds:
            if not (as_root and isinstance(word, Path)):
                argv.append(str(word))
            elif word.parent == disk.root:
                argv.append(f"staged:0/{word.name}")
            else:
                argv.append(f"staged:{len(sources)}")
                sources.append(str(word))
        argv += ["--seccomp", str(seccomp_fd), "--remount-ro", "/", "--chdir", "/", python, *BOOTSTRAP]
        if not as_root:
            return argv
        staging = [sys.executable, "-I", "-S", str(Path(__file__).with_name("staging.py"))]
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
