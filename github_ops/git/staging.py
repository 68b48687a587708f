"""A thread's own bare repository. It borrows the mirror's objects, and can be made again from a bundle."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from github_ops.errors import BadBundle, TooLarge
from github_ops.git import bundles, diffs, folders
from github_ops.git.bundles import BundleLimits
from github_ops.git.command import Git, make_bare
from github_ops.git.diffs import SUBMODULE, AddedLine, Changes, Entry
from github_ops.git.mirror import Mirror
from github_ops.names import check_object_id

_DIFF = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
# Looking for edited renames takes quadratic time, so it stops at 500 files. Plain renames are always found.
_RENAMES = ("-M", "-l500")
_BYTES_PER_ENTRY = 256


class Staging:
    def __init__(self, path: Path, mirror: Mirror) -> None:
        self.path = path
        self.mirror = mirror
        self.git = Git(path)

    async def open(self) -> None:
        """Makes it if it is absent or half made, or if the mirror that it borrowed from is gone."""
        mirror_id = await self.mirror.open()
        if folders.read_seal(self.path) != mirror_id:
            async with folders.locked(self.path.parent / ".lock"):
                await asyncio.to_thread(self._make, mirror_id)

    async def remove(self) -> None:
        await asyncio.to_thread(folders.remove, self.path)

    async def missing(self, objects: Iterable[str]) -> list[str]:
        answer = await self.git.text("cat-file", "--batch-check", stdin=_lines(map(check_object_id, objects)))
        return [line.split()[0] for line in answer.splitlines() if line.endswith(" missing")]

    async def load(self, bundle: bytes) -> None:
        """Takes in what `bundle` made earlier, perhaps on another machine."""
        for pack in await asyncio.to_thread(bundles.packs, bundle):
            await self._index(pack)

    async def receive(self, bundle: bytes, trees: Sequence[str], since: str, limits: BundleLimits) -> None:
        """Takes in an untrusted bundle of `trees`, each of which may differ from `since` by `limits`."""
        for pack in await asyncio.to_thread(bundles.packs, bundle, limits):
            await self._index(pack, "--strict")
        # One small tree or file can be named many times over, so the paths are counted as well.
        for tree in map(check_object_id, trees):
            await self._check_listing(tree, since, limits)
            entries = await self.entries(since, tree, "-t")
            if len(entries) > limits.files:
                raise bundles.too_many_files(limits)
            if sum((await self.sizes(entries, trees=[tree])).values()) > limits.bytes:
                raise bundles.too_many_bytes(limits)

    async def bundle(self, tips: Sequence[str], base: str) -> bytes:
        """The commits and trees `tips`, without what the commit `base` holds."""
        request = _lines([*tips, f"^{base}", f"^{base}^{{tree}}"])
        packed = await self.git.run("pack-objects", "-q", "--revs", "--stdout", stdin=request)
        return bundles.header(base, tips) + packed.stdout

    @asynccontextmanager
    async def pack(self, tips: Sequence[str], known: Sequence[str]) -> AsyncIterator[list[Path]]:
        """Files that give `tips` to a repository that holds `known`, in the order to put them there."""
        request = _lines([*tips, *(f"^{name}{part}" for name in known for part in ("", "^{tree}"))])
        async with self.scratch() as folder:
            options = ("-q", "--revs", "--delta-base-offset", str(folder / "pack"))
            names = (await self.git.text("pack-objects", *options, stdin=request)).split()
            yield [folder / f"pack-{name}.{kind}" for name in names for kind in ("pack", "idx")]

    async def tree_of(self, commit: str) -> str:
        return await self.git.text("rev-parse", "--verify", f"{check_object_id(commit)}^{{tree}}")

    async def entries(self, old: str, new: str, *options: str) -> list[Entry]:
        done = await self.git.run(*_DIFF, "-z", "--no-renames", *options, old, new)
        return await asyncio.to_thread(diffs.parse_entries, done.stdout)

    async def sizes(self, entries: Sequence[Entry], trees: Sequence[str] = ()) -> dict[str, int]:
        """The size of each entry's new content, by path. Checks on the way that `trees` are trees."""
        sized = [entry for entry in entries if entry.new_mode not in (None, SUBMODULE)]
        request = _lines([*trees, *(entry.blob for entry in sized)])
        answer = await self.git.text("cat-file", "--batch-check=%(objecttype) %(objectsize)", stdin=request)
        found = [line.split() for line in answer.splitlines()]
        if any(kind != "tree" for kind, _ in found[: len(trees)]) or " missing" in answer:
            raise BadBundle("The bundle does not hold a whole tree of files, so it was not taken in.")
        return {entry.path: int(size) for entry, (_, size) in zip(sized, found[len(trees) :], strict=True)}

    async def changes(self, old: str, new: str) -> Changes:
        done = await self.git.run(*_DIFF, *_RENAMES, "-z", "--raw", "--numstat", old, new)
        return await asyncio.to_thread(diffs.parse_changes, done.stdout)

    async def patch(self, old: str, new: str, max_bytes: int) -> str:
        """The whole diff, or `TooLarge`."""
        done = await self.git.run(*_DIFF, *_RENAMES, "-p", old, new, max_output=max_bytes)
        return await asyncio.to_thread(diffs.readable, done.stdout)

    async def added_lines(self, commit: str, parents: Sequence[str]) -> list[AddedLine]:
        """The lines that none of the parents has, in binary files too."""
        patches = [
            (await self.git.run(*_DIFF, *_RENAMES, "-p", "-U0", "--text", parent, commit)).stdout
            for parent in parents
        ]

        def common() -> list[AddedLine]:
            others = [set(diffs.parse_added_lines(patch, commit)) for patch in patches[1:]]
            lines = diffs.parse_added_lines(patches[0], commit)
            return [line for line in lines if all(line in other for other in others)]

        return await asyncio.to_thread(common)

    async def without(self, tree: str, entries: Sequence[Entry]) -> str:
        """`tree` less these paths."""
        return await self.with_entries(tree, [replace(entry, new_mode=None) for entry in entries])

    async def with_entries(self, tree: str, entries: Sequence[Entry]) -> str:
        """`tree` with each of these paths as the entry's new side has it."""
        if not entries:
            return tree
        async with self._index_of(tree) as env:
            lines = b"".join(
                f"{each.new_mode or 0} {each.blob}\t".encode() + each.raw_path + b"\0" for each in entries
            )
            await self.git.run("update-index", "-z", "--index-info", stdin=lines, env=env)
            return await self.git.text("write-tree", env=env)

    async def filters(self, tree: str, entries: Sequence[Entry]) -> dict[str, str]:
        """The filter that the attributes in `tree` name, for each of the paths that has one."""
        async with self._index_of(tree) as env:
            paths = b"".join(entry.raw_path + b"\0" for entry in entries)
            done = await self.git.run(
                "check-attr", "--cached", "-z", "--stdin", "filter", stdin=paths, env=env
            )
        fields = done.stdout.split(b"\0")[:-1]
        named = zip(map(diffs.readable, fields[::3]), map(diffs.readable, fields[2::3]), strict=True)
        return {path: name for path, name in named if name not in ("unspecified", "unset", "set")}

    async def in_lfs(self, tree: str, entries: Sequence[Entry]) -> set[str]:
        """Those of the paths that the attributes in `tree` give to Git LFS."""
        return {path for path, name in (await self.filters(tree, entries)).items() if name == "lfs"}

    async def paths(self, commit: str) -> list[str]:
        done = await self.git.run("ls-tree", "-r", "-z", "--name-only", check_object_id(commit))
        return diffs.readable(done.stdout).split("\0")[:-1]

    async def read(self, commit: str, paths: Sequence[str], max_bytes: int) -> tuple[str, bytes] | None:
        """The first of `paths` that is a file, in any case of letters, and its first `max_bytes`.

        Symbolic links are followed while they stay inside the repository.
        """
        folders_wanted = sorted({path.rpartition("/")[0] for path in paths} - {""})
        names = await self._list(commit)
        for depth in range(max((folder.count("/") + 1 for folder in folders_wanted), default=0)):
            wanted = {"/".join(folder.lower().split("/")[: depth + 1]) for folder in folders_wanted}
            if inside := [f"{name}/" for name in names if name.lower() in wanted]:
                names += await self._list(commit, *inside)
        for path in paths:
            for name in sorted((n for n in names if n.lower() == path.lower()), key=lambda n: n != path):
                request = f"{commit}:{name}\n".encode()
                about = await self.git.text("cat-file", "--batch-check", "--follow-symlinks", stdin=request)
                if about.split()[1:2] == ["blob"]:
                    return name, (await self.git.run("cat-file", "blob", about[:40])).stdout[:max_bytes]
        return None

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[Path]:
        """A folder that ends with the block or, after a crash, with this repository."""
        folder = Path(tempfile.mkdtemp(prefix="scratch-", dir=self.path))
        try:
            yield folder
        finally:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    @asynccontextmanager
    async def _index_of(self, tree: str) -> AsyncIterator[dict[str, str]]:
        async with self.scratch() as folder:
            env = {"GIT_INDEX_FILE": str(folder / "index")}
            await self.git.run("read-tree", tree, env=env)
            yield env

    async def _check_listing(self, tree: str, since: str, limits: BundleLimits) -> None:
        """diff-tree gathers every path in memory before it prints one. ls-tree can be cut off."""
        listing, room = ("ls-tree", "-r", "-t", "-z"), limits.files * _BYTES_PER_ENTRY
        with suppress(TooLarge):
            await self.git.run(*listing, tree, max_output=room)
            return
        room += len((await self.git.run(*listing, since)).stdout)
        try:
            await self.git.run(*listing, tree, max_output=room)
        except TooLarge:
            raise bundles.too_many_files(limits) from None

    async def _list(self, commit: str, *inside: str) -> list[str]:
        done = await self.git.run("ls-tree", "-z", "--name-only", check_object_id(commit), "--", *inside)
        return [diffs.readable(name) for name in done.stdout.split(b"\0")[:-1]]

    async def _index(self, pack: bytes, *options: str) -> None:
        done = await self.git.run("index-pack", "--stdin", *options, stdin=pack, ok=None)
        if done.code:
            raise BadBundle(f"Git would not take in the saved files: {done.stderr.strip()[:500]}")

    def _make(self, mirror_id: str) -> None:
        if folders.read_seal(self.path) != mirror_id:
            folders.remove(self.path)
            make_bare(self.path)
            borrowed = os.path.relpath(self.mirror.objects, self.path / "objects")
            (self.path / "objects/info/alternates").write_text(f"{borrowed}\n")
            folders.seal(self.path, mirror_id)


def _lines(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()
