"""The sandbox's side of a checkout. Nothing that the sandbox says is trusted further than its own files."""

import asyncio
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from agent.errors import SandboxError, SandboxLost
from agent.sandboxes.base import Sandbox
from bot.workspace.checkout.host import Host
from bot.workspace.checkout.refusals import listed
from bot.workspace.checkout.results import NeedsRebuild
from bot.workspace.checkout.state import CheckoutError, Checkpoint
from github_ops import BadBundle, BundleLimits, Staging, TooLarge
from github_ops.git import bundles

# Without its comments and indents, since it goes with every call.
SCRIPT = "".join(
    line.lstrip(" ")
    for name in ("worktree.sh", "scan.sh")
    for line in files(__package__).joinpath(name).read_text().splitlines(keepends=True)
    if not line.lstrip().startswith("#")
)
TIMEOUT = 600.0
UPLOAD_PIECE = 16 * 1024 * 1024
MOST_GENERATED = 50
_TOO_MUCH = 3  # scan.sh's exit code

_OBJECT_ID = re.compile(r"^[0-9a-f]{40}$", re.MULTILINE)
_WARNINGS = (
    (
        r"nested (.+)",
        "Not saved or published, because it is a git repository of its own: {}. "
        "Delete the .git inside to include the files.",
    ),
    (r"submodule (.+)", "Files inside a submodule are not saved or published: {}."),
    (
        r"(?:error: unable to index file|warning: could not open directory) '(.+)'.*",
        "Not saved or published, because it cannot be read: {}. Check its permissions.",
    ),
    (r"error: invalid path '(.+)'", "Not saved or published, because git forbids the name: {}. Rename it."),
    (
        r"misencoded (.+)",
        "Not saved or published, because it is not in the `working-tree-encoding` that .gitattributes "
        "gives it: {}. Convert it.",
    ),
)


@dataclass(frozen=True)
class Snapshot:
    """`generated` are the folders and files that were left out though git does not ignore them."""

    tree: str
    warnings: tuple[str, ...]
    generated: tuple[str, ...]


class _TooMuch(CheckoutError):
    def __init__(self, limit: TooLarge, heaviest: Sequence[str]) -> None:
        super().__init__(
            f"The workspace could not be saved. {limit} Most of it is in {listed(heaviest)}. "
            "Delete generated files or add them to .gitignore."
        )


class Worktree:
    """One sandbox's files, measured against one stored state."""

    def __init__(
        self, sandbox: Sandbox, host: Host, state: Checkpoint, mounted_at: str | None, limits: BundleLimits
    ) -> None:
        self._sandbox = sandbox
        self._host = host
        self._state = state
        self._lineage = lineage = state.lineage
        self._limits = limits
        self._folder = f"{sandbox.tmpdir}/.sayso-checkout"
        self._env = {
            "STATE": self._folder,
            "MOUNTED_AT": mounted_at or "",
            "BASE": lineage.base,
            "BRANCH": lineage.branch,
            "BASE_COMMIT": lineage.base_commit,
            "BASELINE": lineage.baseline,
            "TREE": lineage.tree,
            "EPOCH": f"{lineage.epoch:09d}",
            "MOST_FILES": str(limits.files),
            "MOST_BYTES": str(limits.bytes),
        }

    async def build(self) -> None:
        await self._supply_with_refs()
        await self._call("build")

    async def restore(self) -> None:
        lineage = self._lineage
        untouched = lineage.parents == (lineage.base_commit,) and lineage.tree == lineage.baseline
        if not untouched or (await self._call("catch_up"))[0]:
            await self.align()

    async def align(self) -> None:
        await self._supply_with_refs()
        position, _ = await self._call("catch_up")
        if position == "unbuilt":
            raise NeedsRebuild("The sandbox's copy of the repository is missing or stale. Build it again.")
        if position:
            await self._carry_edits(_object_id(position.removeprefix("behind ")))
        await self._call("settle", *self._lineage.parents)

    async def put_submodule(self, path: str, staging: Staging, tree: str) -> None:
        """Writes `tree`, which `staging` holds, into the submodule's folder."""
        if tree not in _OBJECT_ID.findall((await self._call("probe", tree))[0]):
            await self._send(staging, [tree], [])
        await self._call("put_submodule", path, tree)

    async def snapshot(self) -> Snapshot:
        """The tree of the files, which the host then holds, and what it leaves out."""
        try:
            answer, remarks = await self._call("snapshot")
        except _TooMuch:
            raise
        except CheckoutError:  # the repository for snapshots was damaged, and it can be made again
            await self._call("start_over")
            answer = "stale"
        if answer == "stale":
            await self.align()
            answer, remarks = await self._call("snapshot")
        tree = _object_id(answer)
        if tree != self._lineage.tree:
            await self._receive(tree)
        return Snapshot(tree, _warnings(remarks), _generated(remarks))

    async def _carry_edits(self, seen: str) -> None:
        """Moves files that were last seen as `seen` to the stored tree, with the edits made since."""
        now = _object_id((await self._call("snapshot_since", seen))[0])
        target = stored = self._lineage.tree
        if now != seen:
            await self._receive(now, seen)
            target = (await self._host.history.carry(seen, now, stored)).tree
            await self._supply([target, stored])
        await self._call("write", now, target, self._env["EPOCH"], stored)

    async def _receive(self, *trees: str) -> None:
        try:
            bundle = await self._download()
            await self._host.load(self._state)
            await self._host.staging.receive(bundle, trees, self._lineage.baseline, self._limits)
        except TooLarge as error:
            raise _TooMuch(error, (await self._call("heaviest"))[0].splitlines()) from None
        except BadBundle as error:
            raise CheckoutError(f"The workspace could not be saved. {error}") from None

    async def _download(self) -> bytes:
        path, most = f"{self._folder}/bundle", self._limits.bytes + 100 * self._limits.files
        try:
            return await self._sandbox.download(path, max_bytes=most)
        except SandboxLost:
            raise
        except SandboxError:
            if (await self._sandbox.exec(f"(($(wc -c <{shlex.quote(path)}) > {most}))")).exit_code:
                raise
        raise TooLarge(f"The changed files hold more than {self._limits.bytes:,} bytes, which is the limit.")

    async def _supply_with_refs(self) -> None:
        await self._host.load(self._state)
        refs = await self._host.staging.mirror.refs(besides=self._lineage.base)
        await self._supply(self._lineage.objects, list(dict.fromkeys(refs.values())))
        if refs:
            listing = b"".join(b"%s %s\n" % (target.encode(), name) for name, target in refs.items())
            await self._sandbox.upload(f"{self._folder}/refs", listing)

    async def _supply(self, objects: Sequence[str], tips: Sequence[str] = ()) -> None:
        """Sends the sandbox those of `objects` and `tips` that it lacks, with their history."""
        await self._host.load(self._state)  # first, since it may fill the mirror that the sandbox sees
        present = set(_OBJECT_ID.findall((await self._call("probe", *objects, *tips))[0]))
        if wanted := [name for name in (*objects, *tips) if name not in present]:
            known = present.difference(await self._host.staging.missing(present))
            await self._send(self._host.staging, wanted, sorted(known))

    async def _send(self, staging: Staging, wanted: Sequence[str], known: Sequence[str]) -> None:
        async with staging.pack(wanted, known) as paths:
            for path in paths:
                await self._upload(path)
        await self._call("install", *(path.name for path in paths))

    async def _upload(self, path: Path) -> None:
        with path.open("rb") as file:
            index = 0
            while piece := await asyncio.to_thread(file.read, UPLOAD_PIECE):
                await self._sandbox.upload(f"{self._folder}/incoming/{path.name}.{index:05d}", piece)
                index += 1

    async def _call(self, *words: str) -> tuple[str, str]:
        done = await self._sandbox.exec(f"{SCRIPT}\n{shlex.join(words)}", env=self._env, timeout=TIMEOUT)
        remarks = done.stderr.decode(errors="backslashreplace")
        if done.timed_out:
            raise CheckoutError(f"Git took over {TIMEOUT:.0f} seconds in the sandbox. Delete any huge files.")
        if done.exit_code == 127 and not remarks:
            raise CheckoutError("The sandbox has no git. Install it in the sandbox's image or on its host.")
        if done.exit_code == _TOO_MUCH and (over := re.search(r"^too many (\w+)\n", remarks, re.MULTILINE)):
            limit = bundles.too_many_files if over[1] == "files" else bundles.too_many_bytes
            raise _TooMuch(limit(self._limits), remarks[over.end() :].splitlines())
        if done.exit_code:
            raise CheckoutError(f"Git failed in the sandbox: {remarks.strip()[-500:]}")
        return done.stdout.decode(errors="backslashreplace").strip(), remarks


def _object_id(answer: str) -> str:
    if not _OBJECT_ID.fullmatch(answer):
        raise CheckoutError("Git in the sandbox gave an answer that makes no sense. Rebuild the workspace.")
    return answer


def _warnings(remarks: str) -> tuple[str, ...]:
    found = ((re.findall(f"^{pattern}$", remarks, re.MULTILINE), sentence) for pattern, sentence in _WARNINGS)
    return tuple(sentence.format(listed(sorted(set(paths)))) for paths, sentence in found if paths)


def _generated(remarks: str) -> tuple[str, ...]:
    """Caches last, since there can be one in every folder."""
    paths = re.findall(r"^generated (.{1,300})$", remarks, re.MULTILINE)
    return tuple(sorted(paths, key=lambda path: "cache" in path)[:MOST_GENERATED])
