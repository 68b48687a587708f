"""Limits on what a local sandbox's commands may use."""

from dataclasses import asdict, dataclass

from agent.errors import SandboxError

GIB = 1024**3


@dataclass(frozen=True)
class ResourceLimits:
    """The kernel enforces each of these, and commands cannot raise them. `None` lifts one.

    `processes` counts processes and threads in the whole sandbox (before Linux 5.14, all of its host user's).
    `memory` is bytes of private writable memory *per process*. `file_size` is bytes *per file*.
    Nothing here caps the sum of memory, disk or CPU: that takes a cgroup or a quota around the host process.
    """

    processes: int | None = 1024
    memory: int | None = 8 * GIB
    file_size: int | None = 8 * GIB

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
