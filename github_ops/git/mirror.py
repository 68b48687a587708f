"""One bare copy of each repository, shared by all threads."""

import asyncio
import logging
import secrets
import time
from pathlib import Path

from github_ops import retries
from github_ops.errors import GitError, HistoryLost
from github_ops.git import folders, remote
from github_ops.git.command import Git, make_bare
from github_ops.names import check_branch, check_object_id
from github_ops.tokens import Token

log = logging.getLogger(__name__)

FETCH_TIMEOUT = 1800.0
MOST_TAGS = 1000
_MOST_PACKS = 24
_FRESH_SECONDS = 10
_PACK_LIST = "sayso-packs"
# Objects arrive as whole packs, never one by one, so a commit that is here has its history here.
# They are readable by all because a sandbox that mounts them runs as another user.
_CONFIG = {"fetch.unpackLimit": "1", "core.sharedRepository": "0644"}


class Mirror:
    """Every commit that was ever fetched stays pinned, so that no force-push can orphan a bundle."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.objects = path / "objects"
        self._git = Git(path)
        self._lock_file = path.with_suffix(".lock")
        self._queue = asyncio.Lock()  # so that only one task of this process polls the lock file
        self._refs_fetched_at = float("-inf")

    async def open(self) -> str:
        """Makes it if it is absent or has lost files. Returns an id that changes whenever it is made anew."""
        if (made := folders.read_seal(self.path)) and self._is_whole():
            return made
        async with self._queue, folders.locked(self._lock_file):
            return await asyncio.to_thread(self._make)

    def has(self, commit: str) -> bool:
        """Whether the commit is pinned. False does not mean that it is absent."""
        return (self.path / "refs/pins" / check_object_id(commit)).exists()

    @property
    def has_fresh_refs(self) -> bool:
        return time.monotonic() - self._refs_fetched_at < _FRESH_SECONDS

    async def fetch(self, token: Token, *commits: str) -> None:
        """Gets and pins these commits. Raises `HistoryLost` if GitHub no longer has one."""
        await self.open()
        if all(map(self.has, commits)):
            return
        async with self._queue, folders.locked(self._lock_file) as lock:
            if wanted := [f"{c}:refs/pins/{c}" for c in dict.fromkeys(commits) if not self.has(c)]:
                packs = await asyncio.to_thread(self._sweep)
                await retries.after_outages()(self._fetch, token, wanted, lock)
                if packs >= _MOST_PACKS:
                    (self.path / _PACK_LIST).unlink(missing_ok=True)  # a repack deletes packs on purpose
                    await self._git.run("repack", "-dqn", "--geometric=2", config=_CONFIG, keep_open=[lock])
                    self._list_packs()

    async def fetch_refs(self, token: Token, default_branch: str) -> None:
        """Gets all tags and the default branch. Callers that wait together share one fetch."""
        branch, asked_at = check_branch(default_branch), time.monotonic()
        await self.open()
        async with self._queue, folders.locked(self._lock_file) as lock:
            if self._refs_fetched_at > asked_at:
                return
            began_at = time.monotonic()
            await asyncio.to_thread(self._sweep)
            refspecs = ["--prune", "+refs/tags/*:refs/tags/*", f"+refs/heads/{branch}:refs/default/{branch}"]
            await retries.after_outages()(self._fetch, token, refspecs, lock)
            self._refs_fetched_at = began_at

    async def refs(self, besides: str) -> dict[bytes, str]:
        """Ids by their names in a clone: the newest tags, and the default branch unless it is `besides`."""
        shape = "--format=%(objectname) %(objecttype)%(*objecttype) %(refname)"
        listed = await self._git.run(
            "for-each-ref", "--sort=-creatordate", shape, "refs/tags", "refs/default"
        )
        tags: dict[bytes, str] = {}
        branches: dict[bytes, str] = {}
        for target, kind, name in (line.split(b" ", 2) for line in listed.stdout.splitlines()):
            if (branch := name.removeprefix(b"refs/default/")) == name:
                if kind.endswith(b"commit") and len(tags) < MOST_TAGS:
                    tags[name] = target.decode()
            elif branch != besides.encode():
                branches[b"refs/heads/" + branch] = branches[b"refs/remotes/origin/" + branch] = (
                    target.decode()
                )
        return branches | tags

    async def is_empty_upstream(self, token: Token) -> bool:
        return not await remote.refs(token, "--heads")

    async def prune(self, idle_seconds: float) -> bool:
        """Deletes it if it has gone unused for that long."""
        async with self._queue, folders.locked(self._lock_file):
            if folders.idle_seconds(self.path) < idle_seconds:
                return False
            await asyncio.to_thread(folders.remove, self.path)
            return True

    async def _fetch(self, token: Token, refspecs: list[str], lock: int) -> None:
        done = await remote.run(
            self._git,
            token,
            *("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"),
            *(token.git_url, *refspecs),
            config=_CONFIG,
            timeout=FETCH_TIMEOUT,
            keep_open=[lock],
        )
        if done.code == 0:
            self._list_packs()
            return
        if "not our ref" in done.stderr or "unadvertised object" in done.stderr:
            raise HistoryLost(
                f"GitHub no longer has the commit of {token.repo} that this work builds on, "
                "which a force-push removed. Push that commit to any branch, or start a new thread."
            )
        if "No space left" in done.stderr:
            raise GitError(f"The disk is too full to hold a copy of {token.repo}. Free some space.")
        raise remote.unavailable(token, done.stderr)

    def _make(self) -> str:
        if made := folders.read_seal(self.path):
            if self._is_whole():
                return made
            log.warning("The mirror in %s has lost files, and will be fetched again.", self.path)
        folders.remove(self.path)
        self._refs_fetched_at = float("-inf")
        make_bare(self.path)
        for folder in (self.objects, *self.objects.iterdir()):
            folder.chmod(0o755)
        made = secrets.token_hex(8)
        folders.seal(self.path, made)
        return made

    def _packs(self) -> set[str]:
        """With their sizes, so that a file that was cut short counts as lost."""
        files = (file for file in self.objects.glob("pack/pack-*") if file.suffix in (".pack", ".idx"))
        return {f"{file.name}:{file.stat().st_size}" for file in files}

    def _list_packs(self) -> None:
        draft = self.path / f"{_PACK_LIST}.new"
        draft.write_text(" ".join(self._packs()))
        draft.replace(self.path / _PACK_LIST)

    def _is_whole(self) -> bool:
        if not all((self.path / name).exists() for name in ("HEAD", "refs", "objects")):
            return False
        try:
            if (listed := self.path / _PACK_LIST).exists():
                return set(listed.read_text().split()) <= self._packs()
            return not any(self.path.glob("refs/pins/*")) or any(self.objects.glob("pack/*.pack"))
        except FileNotFoundError:  # a repack is under way; `_make` looks again once it has the lock
            return False

    def _sweep(self) -> int:
        """Clears what a killed git left, and counts the packs. A live git would still hold the lock."""
        for pattern in ("*.lock", "refs/**/*.lock", "objects/pack/*tmp*", "objects/pack/*.keep"):
            for leftover in self.path.glob(pattern):
                leftover.unlink(missing_ok=True)
        return len(list(self.objects.glob("pack/*.pack")))
