"""The host's mirrors and staging repositories. All of it is a cache, which may be deleted while idle."""

import asyncio
import hashlib
from datetime import timedelta
from pathlib import Path

from github_ops.git import folders
from github_ops.git.mirror import Mirror
from github_ops.git.staging import Staging
from github_ops.names import check_repo


class Repositories:
    """Make one per process. It keeps `mirrors/` and `staging/` under `root`."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._mirrors: dict[Path, Mirror] = {}

    def mirror(self, repo: str) -> Mirror:
        return self._mirror(self._root / "mirrors" / f"{check_repo(repo).lower()}.git")

    def staging(self, repo: str, thread: str) -> Staging:
        """`thread` is any text that is the same for all of one thread's work."""
        name = hashlib.sha256(f"{repo.lower()}\0{thread}".encode()).hexdigest()[:32]
        return Staging(self._root / "staging" / f"{name}.git", self.mirror(repo))

    async def prune(self, *, staging: timedelta, mirrors: timedelta) -> int:
        """Deletes what has gone unused for that long, and says how many folders that was."""
        async with folders.locked(self._root / "staging/.lock"):
            removed = await asyncio.to_thread(self._prune_staging, staging.total_seconds())
        for path in await asyncio.to_thread(lambda: list(self._root.glob("mirrors/*/*.git"))):
            removed += await self._mirror(path).prune(mirrors.total_seconds())
        return removed

    def _mirror(self, path: Path) -> Mirror:
        return self._mirrors.setdefault(path, Mirror(path))

    def _prune_staging(self, idle_seconds: float) -> int:
        old = [p for p in self._root.glob("staging/*.git") if folders.idle_seconds(p) >= idle_seconds]
        for path in old:
            folders.remove(path)
        return len(old)
