"""How much disk a sandbox's folders take. `du` is slow, so it runs only when the answer could matter."""

import asyncio
import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from agent.cancelling import run_to_completion
from agent.sandboxes.limits import in_units

REMEASURE_SECONDS = 30.0
FEW_INODES = 1000


def free_space(path: Path) -> int:
    """Bytes that can still be written. A volume that has run out of inodes has none."""
    volume = os.statvfs(path)
    return 0 if volume.f_files and volume.f_favail < FEW_INODES else shutil.disk_usage(path).free


async def disk_used(folders: Sequence[Path]) -> int:
    rows = await _shell('nice du -skx -- "$@"', folders) if folders else []
    return sum(size for size, _ in rows)


class DiskMeter:
    """`folders` maps each folder on the host to its path inside the sandbox."""

    def __init__(self, folders: dict[Path, str]) -> None:
        self._folders = folders
        self._volume = next(iter(folders))
        self.free = free_space(self._volume)
        self.size = self.growth = 0  # as last measured; what the whole volume has lost since
        self._measured_at = self._rest_until = 0.0

    def sample(self) -> None:
        before, self.free = self.free, free_space(self._volume)
        self.growth += max(0, before - self.free)

    @property
    def age(self) -> float:
        return time.monotonic() - self._measured_at

    @property
    def rested(self) -> bool:
        """Keeps `du` to half of the time, however close to its limit a sandbox stays."""
        return time.monotonic() >= self._rest_until

    def might_exceed(self, limit: float) -> bool:
        return self.size + self.growth > limit or self.age > REMEASURE_SECONDS

    async def measure(self, hidden: int = 0) -> None:
        self.sample()
        began, self.growth = time.monotonic(), 0
        self.size = hidden + await disk_used(list(self._folders))
        self._measured_at = time.monotonic()
        self._rest_until = 2 * self._measured_at - began

    async def largest(self) -> str:
        """Up to three files or folders, each named as deep as still accounts for most of its size."""
        rows = await _shell('nice du -akx -- "$@" | sort -rn | head -n 60', list(self._folders))
        named: list[tuple[int, Path]] = []
        for size, path in rows:
            mostly_below = any(other.parent == path and part > size * 0.6 for part, other in rows)
            if not mostly_below and size > self.size / 20 and not any(p in path.parents for _, p in named):
                named.append((size, path))
        return ", ".join(f"{self._inside(path)} ({in_units(size)})" for size, path in named[:3])

    def _inside(self, path: Path) -> str:
        for folder, inside in self._folders.items():
            if path.is_relative_to(folder):
                return str(inside / path.relative_to(folder))[:200]
        return path.name[:200]


async def _shell(script: str, folders: Sequence[Path]) -> list[tuple[int, Path]]:
    """Runs `du`, which follows no link, and reads its rows as bytes and path."""
    pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    du = await asyncio.create_subprocess_exec(
        "/bin/sh",
        "-c",
        script,
        "sh",
        *folders,
        stdin=nothing,
        stdout=pipe,
        stderr=nothing,
        env={"PATH": os.defpath},
    )
    output, _ = await run_to_completion(du.communicate())
    rows = (line.partition("\t") for line in output.decode(errors="replace").split("\n"))
    return [(int(size) * 1024, Path(path)) for size, _, path in rows if size.isascii() and size.isdigit()]
