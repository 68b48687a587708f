"""Limits on what a local sandbox's commands may use."""

from dataclasses import asdict, dataclass
from typing import Literal

from agent.errors import SandboxError

MIB = 1024**2
GIB = 1024**3


@dataclass(frozen=True)
class ResourceLimits:
    """Commands cannot raise these. `None` lifts one. All but `processes` are in bytes.

    The kernel enforces `processes` (processes and threads in the whole sandbox; before Linux 5.14, all of its
    host user's), `memory` (private writable memory *per process*) and `file_size` (*per file*).
    The host watches `total_memory` (all processes together), `disk` (all files together) and `keep_free`
    (what the sandbox must leave free on its volume), and ends the commands that pass them.
    """

    processes: int | None = 1024
    memory: int | None = 8 * GIB
    file_size: int | None = 8 * GIB
    total_memory: int | None = None
    disk: int | None = None
    keep_free: int | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None and (type(value) is not int or not 0 < value < 2**63):
                raise SandboxError(f"The limit on {name} is {value!r}. Give a whole number above 0, or None.")

    def rlimits(self) -> dict[str, int]:
        # RLIMIT_AS would count the address space that Go, Java and Node reserve and never use.
        limits = {
            "RLIMIT_NPROC": self.processes,
            "RLIMIT_DATA": self.memory,
            "RLIMIT_FSIZE": self.file_size,
            "RLIMIT_CORE": 0,
        }
        return {name: value for name, value in limits.items() if value is not None}


@dataclass(frozen=True)
class Overrun:
    """A limit that a sandbox passed. `text` says which, and what is large."""

    limit: Literal["memory", "disk", "processes"]
    text: str


def in_units(size: float) -> str:
    """As the settings count them: a megabyte is 2**20 bytes."""
    return f"{size / GIB:.1f} GB" if size >= 10 * GIB else f"{size / MIB:.0f} MB"
