"""Making commits, merging them, and asking how they are related."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from github_ops.errors import GitError
from github_ops.git.command import Git, make_bare
from github_ops.git.diffs import readable
from github_ops.git.staging import Staging

_SCAFFOLD = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Sayso"), ("EMAIL", "sayso@localhost"))
}


@dataclass(frozen=True)
class Person:
    name: str
    email: str


@dataclass(frozen=True)
class CommitSummary:
    """`from_base` marks a commit that is on the base already, and only comes along in a merge."""

    sha: str
    parents: tuple[str, ...]
    author: str
    subject: str
    from_base: bool = False


@dataclass(frozen=True)
class MergedTree:
    tree: str
    conflicts: tuple[str, ...] = ()


class History:
    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self._git = staging.git

    async def commit(
        self,
        tree: str,
        parents: Sequence[str],
        message: str,
        author: Person,
        committer: Person,
        signing_key: str | None = None,
    ) -> str:
        """`signing_key` is the path of an SSH private key that has no passphrase."""
        env = {}
        for role, person in (("AUTHOR", author), ("COMMITTER", committer)):
            named = any(character.isalnum() for character in person.name)  # git refuses other names
            env[f"GIT_{role}_NAME"] = _storable(person.name if named else person.email.partition("@")[0])
            env[f"GIT_{role}_EMAIL"] = _storable(person.email)
        done = await self._git.run(
            *("commit-tree", *(["-S"] if signing_key else []), *_parent_options(parents), tree),
            stdin=f"{_storable(message).strip()}\n".encode(),
            env=env,
            config={"gpg.format": "ssh", "user.signingKey": signing_key} if signing_key else None,
            ok=None if signing_key else (0,),
        )
        if done.code:
            raise GitError(
                "The commit could not be signed. The signing key must be the path of an SSH private key "
                "that has no passphrase and that only its owner can read, and ssh-keygen must be installed."
            )
        return done.stdout.decode().strip()

    async def message(self, text: str, trailers: Sequence[str] = ()) -> str:
        """A commit message as `git commit --message --trailer` would store it."""
        tidy = await self._git.text("stripspace", stdin=_storable(text).encode())
        if not trailers:
            return tidy
        options = ["--no-divider", *(f"--trailer={_storable(trailer)}" for trailer in trailers)]
        return await self._git.text("interpret-trailers", *options, stdin=f"{tidy}\n".encode())

    async def merge(self, tree: str, parents: Sequence[str], incoming: str) -> MergedTree:
        """Merges the commit `incoming` into a tree that builds on `parents`."""
        return await self._merge(await self._scaffold(tree, parents), incoming)

    async def carry(self, origin: str, tree: str, onto: str) -> MergedTree:
        """Applies the edits from `origin` to `tree` on `onto`. All three are trees."""
        if origin == tree:
            return MergedTree(onto)
        root = [await self._scaffold(origin, [])]
        return await self._merge(await self._scaffold(tree, root), await self._scaffold(onto, root))

    async def is_ancestor(self, old: str, new: str) -> bool:
        if old == new:
            return True
        return (await self._git.run("merge-base", "--is-ancestor", old, new, ok=(0, 1))).code == 0

    async def fork_point(self, commit: str, others: Sequence[str]) -> str | None:
        """The newest ancestor of `commit` that `others` contain."""
        return (await self._git.run("merge-base", commit, *others, ok=(0, 1))).stdout.decode().strip() or None

    async def independent(self, commits: Sequence[str]) -> tuple[str, ...]:
        """These commits in order, less those that another contains."""
        kept = (await self._git.text("merge-base", "--independent", *commits)).split()
        return tuple(commit for commit in dict.fromkeys(commits) if commit in kept)

    async def commits(self, head: str, known: Sequence[str]) -> list[CommitSummary]:
        """Those that `head` has and `known` lack, newest first."""
        shape = ("--topo-order", "--no-commit-header", "--format=%H%x00%P%x00%an%x00%s")
        done = await self._git.run("rev-list", *shape, head, *(f"^{commit}" for commit in known))
        rows = (readable(line).split("\0", 3) for line in done.stdout.split(b"\n")[:-1])
        return [CommitSummary(sha, tuple(parents.split()), who, what) for sha, parents, who, what in rows]

    async def _scaffold(self, tree: str, parents: Sequence[str]) -> str:
        """A commit that exists only because merge-tree takes commits."""
        return await self._git.text("commit-tree", "-m", "-", *_parent_options(parents), tree, env=_SCAFFOLD)

    async def _merge(self, ours: str, theirs: str) -> MergedTree:
        # Conflict markers are labelled with the names given, so the two commits get names of their own.
        async with self._staging.scratch() as folder:
            await asyncio.to_thread(_name_sides, folder, ours, theirs)
            done = await Git(folder).run(
                *("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages"),
                *("--allow-unrelated-histories", "workspace", "incoming"),
                env={"GIT_OBJECT_DIRECTORY": str(self._staging.path / "objects")},
                ok=(0, 1),
            )
        tree, *conflicts = (readable(field) for field in done.stdout.split(b"\0"))
        if not tree:
            raise GitError(f"Git could not merge: {done.stderr.strip()[-500:]}")
        return MergedTree(tree, tuple(path for path in dict.fromkeys(conflicts) if path))


def _name_sides(folder: Path, ours: str, theirs: str) -> None:
    make_bare(folder)
    (folder / "refs/workspace").write_text(f"{ours}\n")
    (folder / "refs/incoming").write_text(f"{theirs}\n")


def _parent_options(parents: Sequence[str]) -> list[str]:
    return [word for parent in parents for word in ("-p", parent)]


def _storable(text: str) -> str:
    return text.replace("\0", "").replace("\r\n", "\n").encode(errors="replace").decode()
