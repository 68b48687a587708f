"""What the command server reports of the processes in its sandbox."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class ProcessTree:
    """A running command, or something left in the background (`job` is 0), with all that it started."""

    pid: int
    job: int
    processes: int
    threads: int
    memory: int
    command: str
    largest: str  # the command line of the process that has the most memory

    @classmethod
    def parse(cls, row: bytes) -> Self:
        *numbers, command, largest = row.decode(errors="replace").split("\0")
        pid, job, processes, threads, memory = map(int, numbers)
        return cls(pid, job, processes, threads, memory, command, largest)


@dataclass(frozen=True)
class Usage:
    """`deleted_files` is in bytes, and known only to an exact count."""

    trees: tuple[ProcessTree, ...]
    shared_memory: int
    deleted_files: int

    @classmethod
    def parse(cls, fields: Sequence[bytes]) -> Self:
        return cls(tuple(map(ProcessTree.parse, fields[2:])), int(fields[0]), int(fields[1]))

    @property
    def memory(self) -> int:
        return self.shared_memory + sum(tree.memory for tree in self.trees)

    @property
    def threads(self) -> int:
        return sum(tree.threads for tree in self.trees)
