"""What cannot be published. Each refusal names the files and the way out."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from bot.workspace.checkout.results import MIB, Limits, Unpublishable
from github_ops import AddedLine, Changes, Staging
from github_ops.git.diffs import SUBMODULE, Entry

MOST_NAMED = 10
# Characters that rewrite a terminal or reverse a line, and so make one name look like another.
_DISGUISE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKER = re.compile(r"(<{7}|>{7})(\s|$)")
_ENCRYPTING = re.compile(r"crypt|sops|secret|vault|strongbox|gpg|\bage\b", re.IGNORECASE)
_SHRINK = "Delete generated files or add them to .gitignore, or publish in parts."


async def check_edits(staging: Staging, edits: Sequence[Entry], limits: Limits) -> None:
    if not edits:
        return
    if len(edits) > limits.files:
        raise Unpublishable(
            f"The change has {len(edits):,} files, and the limit is {limits.files:,}. {_SHRINK}"
        )
    _refuse(
        (e.path for e in edits if SUBMODULE in (e.old_mode, e.new_mode) or e.path == ".gitmodules"),
        "Sayso cannot publish changes to submodules: {}. Put them back as they were.",
    )
    _refuse(
        (e.path for e in edits if e.new_mode and _DISGUISE.search(e.path)),
        "These names hold control characters, which can disguise a file: {}. Rename them.",
    )
    sizes = await staging.sizes(edits)
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)
    _refuse(
        (path for path in largest if sizes[path] > limits.file_bytes),
        f"Over the limit of {_size(limits.file_bytes)} for one file: {{}}. {_SHRINK}",
    )
    if (total := sum(sizes.values())) > limits.total_bytes:
        over = f"The changed files hold {_size(total)}, and the limit is {_size(limits.total_bytes)}."
        _refuse(largest[:3], f"{over} The largest: {{}}. {_SHRINK}")


async def check_filters(staging: Staging, old: str, new: str, edits: Sequence[Entry]) -> list[str]:
    """No filter is ever run. Refuses what that would break or expose, and returns cautions on the rest."""
    if not edits:
        return []
    filters = set((await staging.filters(old, edits)).items())
    if any(entry.path.endswith(".gitattributes") for entry in edits):
        filters |= set((await staging.filters(new, edits)).items())
    _refuse(
        sorted(path for path, name in filters if name == "lfs"),
        "Sayso cannot publish changes to Git LFS files: {}. Put them back as they were.",
    )
    written = {entry.path for entry in edits if entry.new_mode}
    filtered = sorted((name, path) for path, name in filters if path in written)
    _refuse(
        (path for name, path in filtered if _ENCRYPTING.search(name)),
        "The repository encrypts these files with a git filter, which Sayso never runs, so they would be "
        "published in clear: {}. Put them back as they were.",
    )
    return [
        f"Committed without the git filter {listed([name])}, which Sayso never runs: "
        f"{listed([path for _, path in group])}."
        for name, group in groupby(filtered, key=lambda each: each[0])
    ]


def check_markers(lines: Iterable[AddedLine], commit: str, conflicts: Sequence[str]) -> None:
    """One marker is enough in a file that was in conflict. Elsewhere it takes a pair."""
    seen: dict[str, set[str]] = {}
    for line in lines:
        if line.commit == commit and (marker := _MARKER.match(line.text)):
            seen.setdefault(line.path, set()).add(marker[1])
    _refuse(
        (path for path, markers in seen.items() if len(markers) == 2 or path in conflicts),
        "Conflict markers remain in {}. Resolve the conflicts, or indent markers that are meant as text.",
    )


def diff_too_large(changes: Changes, limits: Limits) -> Unpublishable:
    files = sorted(changes.files, key=lambda file: file.added + file.removed, reverse=True)
    largest = tuple(file.path for file in files[:3])
    return Unpublishable(
        f"The diff is over {_size(limits.diff_bytes)}, the most that can be shown whole for approval. "
        f"The most lines are in {listed(largest)}. {_SHRINK}",
        largest,
    )


def listed(paths: Sequence[str]) -> str:
    shown = [path if path.isprintable() else repr(path)[1:-1] for path in paths[:MOST_NAMED]]
    rest = f" and {len(paths) - MOST_NAMED:,} more" if len(paths) > MOST_NAMED else ""
    return ", ".join(f"`{path}`" for path in shown) + rest


def _refuse(paths: Iterable[str], sentence: str) -> None:
    if found := tuple(paths):
        raise Unpublishable(sentence.format(listed(found)), found)


def _size(count: int) -> str:
    return f"{count / MIB:,.1f} MiB" if count >= MIB else f"{count:,} bytes"
