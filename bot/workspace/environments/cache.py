"""The cached results of set-up on this machine's disk. A finished one is never written to again."""

import hashlib
import os
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from agent.sandboxes.disk import Disk, make_readable_folder, remove_tree
from bot.config import Settings

SUPERSEDED_RETENTION = timedelta(days=1)
_USED, _DROPPED, _DELETED = "used", "dropped", ".deleted-"


@dataclass(frozen=True)
class Key:
    """`family` covers the recipe and what it runs on, and `inputs` the files that it depends on."""

    repo: str
    family: str
    inputs: str
    thread: str = ""  # one that was not built from the default branch belongs to that thread alone

    @property
    def name(self) -> str:
        owner = hashlib.sha256(self.thread.encode()).hexdigest()[:16] if self.thread else "shared"
        return f"{self.family[:16]}-{self.inputs[:24]}-{owner}"


class Cache:
    """Each entry is a folder with a `workspace` and a `home`. A sandbox sees only its repository's."""

    def __init__(self, settings: Settings) -> None:
        self._root = settings.home / "environments"

    def folder(self, repo: str) -> Path:
        self._root.mkdir(mode=0o700, exist_ok=True)
        make_readable_folder(folder := self._root / repo.lower().replace("/", "+"))
        return folder

    def find(self, key: Key) -> Path | None:
        """Counts as a use."""
        entry = self.folder(key.repo) / key.name
        return entry if self.touch(entry) else None

    @staticmethod
    def touch(entry: Path) -> bool:
        try:
            os.utime(entry / _USED)
        except OSError:
            return False
        return True

    def newest(self, key: Key) -> Path | None:
        """The latest shared entry of the key's family, whatever its inputs."""
        entries = self.folder(key.repo).glob(f"{key.family[:16]}-*-shared")
        return max(entries, key=_built_at, default=None)

    def store(self, key: Key, disk: Disk, dropped: list[str]) -> Path:
        """Takes the folders of a stopped sandbox. The entry appears whole or not at all."""
        draft, entry = disk.directory / "entry", self.folder(key.repo) / key.name
        make_readable_folder(draft)
        for folder in (disk.workspace, disk.home):
            folder.chmod(0o755)
            folder.rename(draft / folder.name)
        (draft / _DROPPED).write_text("\n".join(dropped))
        (draft / _USED).touch()
        if entry.exists():  # a damaged one, or `find` would have given it
            self._delete(entry)
        return draft.rename(entry)

    @staticmethod
    def dropped(entry: Path) -> list[str]:
        """What set-up made or changed that git does not ignore, and that the entry therefore lacks."""
        return (entry / _DROPPED).read_text().splitlines()

    def prune(self, retention: timedelta, in_use: Collection[Path]) -> None:
        """Each repository's latest shared entry is kept for `retention` unused, and the others for a day."""
        for folder in self._root.glob("*+*"):
            for leftover in folder.glob(f"{_DELETED}*"):
                remove_tree(leftover)
            entries = list(folder.iterdir())
            latest = max(
                (each for each in entries if each.name.endswith("-shared")), key=_built_at, default=None
            )
            for entry in entries:
                limit = retention if entry == latest else min(retention, SUPERSEDED_RETENTION)
                if entry not in in_use and time.time() - _time_of(entry / _USED) > limit.total_seconds():
                    self._delete(entry)

    def expire(self, repo: str) -> None:
        """Makes every entry look long unused, so that `prune` frees those that no sandbox is based on."""
        for entry in self.folder(repo).glob(f"*/{_USED}"):
            os.utime(entry, (0, 0))

    @staticmethod
    def _delete(entry: Path) -> None:
        remove_tree(entry.rename(entry.with_name(f"{_DELETED}{secrets.token_hex(4)}")))


def _built_at(entry: Path) -> float:
    return _time_of(entry / _DROPPED)


def _time_of(file: Path) -> float:
    try:
        return file.stat().st_mtime
    except OSError:
        return 0.0
