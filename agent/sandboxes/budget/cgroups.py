"""Control groups (version 2) for sandboxes, where systemd has delegated this process's own."""

import contextlib
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Self

ROOT = Path("/sys/fs/cgroup")
HOST, SANDBOXES = "host", "sandboxes"
CPU_WEIGHT = 25  # of all sandboxes together; the host process has the default of 100


@dataclass(frozen=True)
class Cgroup:
    """One sandbox's."""

    path: Path

    def launcher(self) -> list[str]:
        """Words to put before a command, so that it joins before it can start any other process."""
        return ["/bin/sh", "-c", 'echo $$ > "$0" && exec "$@"', str(self.path / "cgroup.procs")]

    def memory_kills(self) -> int:
        """How many processes the kernel has killed here for want of memory."""
        events = dict(line.split() for line in (self.path / "memory.events").read_text().splitlines())
        return int(events["oom_kill"])

    def remove(self) -> None:
        with contextlib.suppress(OSError):  # one whose processes are still dying goes at the next `create`
            self.path.rmdir()


class Cgroups:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._in_use: set[Cgroup] = set()

    @classmethod
    def take_delegated(cls) -> Self | None:
        """Moves this process into a subgroup, beside one for sandboxes. None if nothing is delegated."""
        if not (own := delegated_cgroup()):
            return None
        try:
            for name in (HOST, SANDBOXES):
                (own / name).mkdir(exist_ok=True)
            for pid in (own / "cgroup.procs").read_text().split():  # only a leaf may hold processes
                with contextlib.suppress(ProcessLookupError):
                    (own / HOST / "cgroup.procs").write_text(pid)
            wanted = {"memory", "cpu"}.intersection((own / "cgroup.controllers").read_text().split())
            for parent in (own, own / SANDBOXES):
                (parent / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in wanted))
            if "cpu" in wanted:
                (own / SANDBOXES / "cpu.weight").write_text(str(CPU_WEIGHT))
        except OSError:
            return None
        return cls(own / SANDBOXES)

    def create(self, memory: int | None) -> Cgroup:
        self._in_use.add(cgroup := Cgroup(self._path / f"sandbox-{secrets.token_hex(6)}"))
        for left_over in set(map(Cgroup, self._path.glob("sandbox-*"))) - self._in_use:
            left_over.remove()
        cgroup.path.mkdir()
        if memory:
            (cgroup.path / "memory.max").write_text(str(memory))
            if (swap := cgroup.path / "memory.swap.max").exists():
                swap.write_text("0")
        return cgroup

    def release(self, cgroup: Cgroup) -> None:
        self._in_use.discard(cgroup)
        cgroup.remove()


def delegated_cgroup() -> Path | None:
    """This process's cgroup, if it was handed over with the memory controller. Changes nothing."""
    try:
        lines = Path("/proc/self/cgroup").read_text().splitlines()
        own = ROOT / next((line[4:] for line in lines if line.startswith("0::/")), "")
        own = own.parent if own.name == HOST else own
        if "memory" not in (own / "cgroup.controllers").read_text().split():
            return None
        marked = "user.delegate" in os.listxattr(own)
        # Before version 251 systemd leaves no mark, but gives a service's user its cgroup only to delegate.
        owned = own.stat().st_uid == os.geteuid() != 0 and "/user@" not in str(own)
    except OSError:
        return None
    return own if (marked or owned) and os.access(own / "cgroup.subtree_control", os.W_OK) else None
