"""Differences between trees, parsed from git's own output."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Status = Literal["added", "modified", "deleted", "renamed"]

SUBMODULE = "160000"
_STATUS: dict[str, Status] = {"A": "added", "D": "deleted", "R": "renamed"}


@dataclass(frozen=True, slots=True)
class Entry:
    """One path that differs. A mode is None on the side that lacks the path. `blob` is the new object."""

    raw_path: bytes
    old_mode: str | None
    new_mode: str | None
    blob: str

    @property
    def path(self) -> str:
        return readable(self.raw_path)


@dataclass(frozen=True, slots=True)
class FileChange:
    """Modes are git's: 100644, 100755 (executable), 120000 (symlink). `old_path` is set for a rename."""

    path: str
    status: Status
    added: int
    removed: int
    binary: bool
    old_mode: str | None
    new_mode: str | None
    old_path: str | None = None


@dataclass(frozen=True)
class Changes:
    files: tuple[FileChange, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.files)

    @property
    def added(self) -> int:
        return sum(file.added for file in self.files)

    @property
    def removed(self) -> int:
        return sum(file.removed for file in self.files)

    @property
    def paths(self) -> tuple[str, ...]:
        """Every path touched, with both names of a renamed file."""
        return tuple(path for file in self.files for path in (file.old_path, file.path) if path)


@dataclass(frozen=True, slots=True)
class AddedLine:
    """`number` counts from 1 in the file as `commit` has it."""

    path: str
    number: int
    text: str
    commit: str


def readable(data: bytes) -> str:
    """Text that can be stored and sent: a byte that is not UTF-8 becomes an escape such as \\xe9."""
    return data.decode(errors="backslashreplace")


def parse_entries(output: bytes) -> list[Entry]:
    """From `diff-tree -z --raw --no-renames`."""
    fields = output.split(b"\0")
    entries = []
    for meta, path in zip(fields[:-1:2], fields[1::2], strict=True):
        old_mode, new_mode, _, blob, _ = meta[1:].decode().split()
        entries.append(Entry(path, _mode(old_mode), _mode(new_mode), blob))
    return entries


def parse_changes(output: bytes) -> Changes:
    """From `diff-tree -z --raw --numstat`, which lists all files one way and then all the other way."""
    fields = iter(output.split(b"\0")[:-1])
    listed: list[tuple[list[str], str | None, str]] = []
    files: list[FileChange] = []
    for field in fields:
        if field.startswith(b":"):
            meta = field[1:].decode().split()
            old_path = readable(next(fields)) if meta[4].startswith("R") else None
            listed.append((meta, old_path, readable(next(fields))))
            continue
        meta, old_path, path = listed[len(files)]
        added, removed, name = field.split(b"\t", 2)
        if not name:  # a rename: its two names follow
            next(fields), next(fields)
        binary = added == b"-"
        counts = (0, 0) if binary else (int(added), int(removed))
        status = _STATUS.get(meta[4][0], "modified")
        files.append(FileChange(path, status, *counts, binary, _mode(meta[0]), _mode(meta[1]), old_path))
    return Changes(tuple(files))


def parse_added_lines(patch: bytes, commit: str) -> Iterator[AddedLine]:
    """From a patch with no lines of context."""
    path, number, in_hunk = "", 0, False
    for line in patch.split(b"\n"):
        if line.startswith(b"diff --git "):
            in_hunk = False
        elif line.startswith(b"@@ "):
            in_hunk, number = True, int(line.split(b" ", 3)[2].partition(b",")[0])
        elif in_hunk and line.startswith(b"+"):
            yield AddedLine(path, number, line[1:].decode(errors="replace"), commit)
            number += 1
        elif line.startswith(b"+++ "):
            name = line[4:].removesuffix(b"\t")
            path = readable(codecs.escape_decode(name[1:-1])[0] if name.startswith(b'"') else name)[2:]


def _mode(mode: str) -> str | None:
    return None if mode == "000000" else mode
