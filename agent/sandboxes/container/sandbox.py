"""One long-lived container with no network, no credential and no privilege. Its disk is a host folder."""

import asyncio
import contextlib
import hashlib
import os
import resource
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from agent.cancelling import run_to_completion
from agent.errors import SandboxError
from agent.sandboxes.bubblewrap.filesystem import OWN_ETC, USER_ID, Mount, MountSpec, provide_basics
from agent.sandboxes.budget.watch import Watch
from agent.sandboxes.cloud_python import CloudPython
from agent.sandboxes.container.engine import Engine
from agent.sandboxes.container.tunnel import Tunnel
from agent.sandboxes.disk import HOME, HOST_USER_ID, PROVIDED, WORKDIR, Disk, unlink_symlinks
from agent.sandboxes.egress import EgressProxy, sandbox_side
from agent.sandboxes.limits import ResourceLimits
from agent.sandboxes.served import ServedSandbox
from agent.sandboxes.server.child import ChildChannel
from agent.sandboxes.server.client import BOOTSTRAP, CommandClient, encode_environment
from agent.sandboxes.variables import BASICS, extended

DEFAULT_IMAGE = "python:3.12"
RLIMITS = {"nofile": (resource.RLIMIT_NOFILE, 65536), "nproc": (resource.RLIMIT_NPROC, 32768)}
ISOLATION = (
    *("--network", "none", "--cap-drop", "ALL", "--read-only", "--ipc", "private", "--shm-size", "1g"),
    *("--security-opt", "no-new-privileges", "--security-opt", "label=disable"),
    *("--hostname", "sandbox", "--add-host", "sandbox:127.0.0.1"),
)
LIFETIME = ("--rm", "--interactive", "--no-healthcheck", "--log-driver", "none", "--stop-timeout", "0")
# Both engines copy their own proxy settings, password included, into a container unless these are given.
PROXIES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy")
# Images point these at folders that are read-only here. Unset, each tool uses the home folder.
READ_ONLY_HOMES = ("GOPATH", "CARGO_HOME", "GEM_HOME", "BUNDLE_APP_CONFIG", "MAVEN_CONFIG")
NEEDS = "The image needs `bash` and Python 3.6 or later as `python3`, and `git` for a repository."


class ContainerSandbox(ServedSandbox):
    """As `BubblewrapSandbox`, but commands see `image` in place of the host's programs.

    `engine` is "podman" or "docker"; by default, the first that answers. It must run on this machine.
    """

    def __init__(
        self,
        directory: Path | str | None = None,
        *,
        image: str = DEFAULT_IMAGE,
        engine: str | None = None,
        mounts: Iterable[MountSpec] = (),
        env: Mapping[str, str] | None = None,
        egress: EgressProxy | None = None,
        limits: ResourceLimits = ResourceLimits(),  # noqa: B008  (it is frozen)
        base: Path | None = None,
    ) -> None:
        super().__init__()
        if isinstance(mounts, str):
            raise SandboxError(f"mounts takes a list of paths, such as [{mounts!r}].")
        self._disk = Disk(directory)
        self._name = f"sayso-{hashlib.sha256(bytes(self._disk.directory)).hexdigest()[:16]}"
        self._image, self._engine_name = image, engine
        self._mounts = sorted(map(Mount.parse, mounts), key=lambda mount: mount.inside)
        self._env = dict(env or {})
        encode_environment(self._env)
        self._egress, self._limits, self._base = egress, limits, base
        self._engine: Engine | None = None
        self._runtime: tuple[str, ...] = ()
        self._tunnel: Tunnel | None = None
        self._python = CloudPython(self)
        self._may_be_running = False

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
        return await self._python.command(packages)

    async def _open(self) -> CommandClient:
        engine = self._engine = self._engine or await Engine.find(self._engine_name)
        image = await engine.image_id(self._image)
        is_new = not self._disk.exists()
        try:
            await run_to_completion(asyncio.to_thread(self._prepare_disk))
            if is_new and self._base and engine.is_podman and sys.platform == "linux":
                self._disk.set_base(self._base)
            client = await self._launch(engine, image, is_new)
        except OSError as error:
            raise SandboxError(f"Cannot start a sandbox in {self._disk.directory}: {error}.") from error
        try:
            await self._equip(client)
        except BaseException:
            await run_to_completion(client.close())
            raise
        return client

    async def _launch(self, engine: Engine, image: str, is_new: bool) -> CommandClient:
        """Each remedy is tried once, since it removes its own cause."""
        removed_leftover = False
        while True:
            argv = [engine.path, *self._runtime, "run", *self._arguments(engine), image, *BOOTSTRAP]
            self._may_be_running = True
            try:
                return await CommandClient.connect(await ChildChannel.launch(argv, env=engine.environment()))
            except SandboxError as error:
                said = str(error)
            if "already in use" in said and not removed_leftover:
                removed_leftover = True
            elif "hybrid mode" in said and not self._runtime and shutil.which("runc", path=_system_path()):
                self._runtime = ("--runtime", "runc")  # Podman's default, crun, refuses such cgroups
            elif is_new and self._disk.base:
                self._disk.set_base(None)  # no overlay can be mounted here
            else:
                await self._remove_container()
                hint = NEEDS if "python3" in said else f"Check that `{Path(engine.path).name} run` works."
                raise SandboxError(f"{said.rstrip('.')}.\n{hint}")
            await self._remove_container()

    async def _equip(self, client: CommandClient) -> None:
        image = {name: value for name, value in client.env.items() if value and name not in READ_ONLY_HOMES}
        path = {"PATH": f"$PATH:{HOME}/.local/bin:{PROVIDED}/bin"}
        network = sandbox_side.variables(self._egress) if self._egress else {}
        client.workdir, client.env = WORKDIR, extended(extended(image, path | BASICS | network), self._env)
        client.post("shared_memory", 0, b"/dev/shm")
        for name, value in self._limits.rlimits().items():
            if name != "RLIMIT_NPROC":  # it would count the user's processes in every container
                client.post("limit", 0, name.encode(), b"%d" % value)
        usable = await client.exec("[ -w . ] && command -v python3", cwd=WORKDIR)
        if usable.exit_code == 127:
            raise SandboxError(f"The image {self._image} has no bash. {NEEDS}")
        if usable.exit_code:
            raise SandboxError(
                f"The container cannot write to {self._disk.directory}. Its engine must run on this machine "
                "and keep user ids: use Podman, or Docker without rootless mode or user remapping."
            )
        if self._egress:
            python = usable.stdout.decode(errors="replace").strip()
            self._tunnel = Tunnel(client, python, sandbox_side.ports(self._egress))
            await self._tunnel.open()
            await sandbox_side.link_home_files(self._egress, client)

    def _make_watch(self, client: CommandClient) -> Watch:
        return Watch(client, self._limits, {folder: inside for inside, folder in self._disk.writable.items()})

    def _prepare_disk(self) -> None:
        disk, (user, group) = self._disk, _user()
        disk.prepare(user if os.geteuid() == 0 else None)
        provide_basics(disk)
        disk.provide("etc/passwd", OWN_ETC["passwd"].replace(f":{USER_ID}:{USER_ID}:", f":{user}:{group}:"))
        disk.provide("etc/group", OWN_ETC["group"].replace(f":{USER_ID}:", f":{group}:"))
        if self._egress:
            sandbox_side.provide_files(self._egress, disk)
        for mount in self._mounts:
            if not mount.host.exists():
                raise SandboxError(f"Cannot mount {mount.host}: it does not exist. Correct or remove it.")
            for inside, folder in disk.writable.items():
                if mount.inside.is_relative_to(inside):
                    unlink_symlinks(folder, mount.inside.relative_to(inside))

    def _arguments(self, engine: Engine) -> Iterator[str]:
        user, group = _user()
        yield from ("--name", self._name, "--label", "made-by=sayso", *LIFETIME, *ISOLATION)
        yield from ("--user", f"{user}:{group}", "--workdir", "/", "--entrypoint", "python3")
        if engine.is_podman and os.geteuid() != 0:
            yield "--userns=keep-id"
        for name in (*PROXIES, *map(str.upper, PROXIES)):
            yield from ("--env", f"{name}=")
        yield from self._limit_arguments(engine)
        disk = self._disk
        for folder, inside in ((disk.workspace, WORKDIR), (disk.home, HOME)):
            if disk.base:
                layers = f"O,upperdir={folder},workdir={disk.overlay_scratch(folder)}"
                yield from ("--volume", f"{disk.base / folder.name}:{inside}:{layers}")
            else:
                yield from _bind(folder, inside)
        yield from (*_bind(disk.tmp, "/tmp"), *_bind(disk.tmp, "/var/tmp"))
        yield from _bind(disk.provided, PROVIDED, ",readonly")
        for name in ("passwd", "group", "gitconfig"):
            yield from _bind(disk.provided / "etc" / name, f"/etc/{name}", ",readonly")
        for mount in self._mounts:
            yield from _bind(mount.host, str(mount.inside), ",readonly")

    def _limit_arguments(self, engine: Engine) -> Iterator[str]:
        yield from ("--pids-limit", str(self._limits.processes or -1))
        if self._limits.total_memory:  # above the host's own watch, which can say what was large
            memory = str(int(self._limits.total_memory * 1.25))
            yield from ("--memory", memory, "--memory-swap", memory)
        if engine.is_podman and sys.platform == "linux":  # its defaults can be above what it may set
            for name, (kind, wanted) in RLIMITS.items():
                hard = resource.getrlimit(kind)[1]
                most = wanted if hard == resource.RLIM_INFINITY else min(hard, wanted)
                yield from ("--ulimit", f"{name}={most}:{most}")

    async def _disconnect(self) -> None:
        tunnel, self._tunnel = self._tunnel, None
        try:
            if tunnel:
                await tunnel.close()
            await super()._disconnect()
        finally:
            await self._remove_container()

    async def _remove_container(self) -> None:
        """It ends with its server, unless a command has frozen that."""
        if self._engine and self._may_be_running:
            self._may_be_running = False
            await run_to_completion(self._engine.run("rm", "--force", "--volumes", self._name))

    async def _sleep(self) -> None:
        await run_to_completion(asyncio.to_thread(self._disk.clear_provided))

    async def _delete(self) -> None:
        if self._disk.provided.exists() and not self._engine:  # the process that ran it was killed
            with contextlib.suppress(SandboxError):
                self._engine, self._may_be_running = await Engine.find(self._engine_name), True
                await self._remove_container()
        await run_to_completion(asyncio.to_thread(self._disk.remove))
        self._python = CloudPython(self)


def _user() -> tuple[int, int]:
    return (HOST_USER_ID, HOST_USER_ID) if os.geteuid() == 0 else (os.geteuid(), os.getegid())


def _system_path() -> str:
    return f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"


def _bind(source: Path, target: str, options: str = "") -> tuple[str, str]:
    if any(character in f"{source}{target}" for character in ',"\n'):
        raise SandboxError(f"A container cannot mount {source}: its path has a comma or a quote. Rename it.")
    return "--mount", f"type=bind,source={source},target={target}{options}"
