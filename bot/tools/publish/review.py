"""Putting a change in the order in which it should be read, and flagging what weakens its checks."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

from bot.chat.documents import Section
from github_ops import Changes, FileChange
from policies.file_kinds import FileKind, file_kind

_MODES = {"100755": "executable", "120000": "symlink", "100644": "plain file", "160000": "submodule"}
_RISK: tuple[FileKind, ...] = ("check-config", "dependencies", "source", "test", "docs", "generated", "lock")
_NAMED = 3


def riskiest_first(changes: Changes, sensitive: Collection[str]) -> list[FileChange]:
    def rank(file: FileChange) -> tuple[int, int]:
        kind = file_kind(file.path)
        if file.path in sensitive:
            place = -2
        elif _weakens_tests(file) or (file.new_mode in ("120000", "160000") and kind == "source"):
            place = -1
        else:
            place = _RISK.index(kind)
        return place, -(file.added + file.removed)

    return sorted(changes.files, key=rank)


def warnings(changes: Changes, commands: Sequence[str]) -> list[str]:
    """`commands` are the checks: a script that one of them names is part of their configuration."""
    scripts = {word.removeprefix("./") for command in commands for word in re.findall(r"[\w./-]+", command)}
    tests = [file for file in changes.files if file_kind(file.old_path or file.path) == "test"]
    gone = [file for file in tests if file.status == "deleted" or file_kind(file.path) != "test"]
    others = [
        (file.path, file_kind(file.path))
        for file in changes.files
        if file_kind(file.old_path or file.path) != "test"
    ]
    flagged = {
        "Deletes tests": [file.old_path or file.path for file in gone],
        "Changes existing tests": [
            file.path for file in tests if file.status != "added" and file not in gone
        ],
        "Changes how the checks run": [
            path for path, kind in others if kind == "check-config" or path in scripts
        ],
        "Changes dependencies or their settings": [
            path for path, kind in others if kind in ("dependencies", "lock")
        ],
    }
    return [f"{what}: {few(paths)}." for what, paths in flagged.items() if paths]


def file_line(file: FileChange) -> str:
    notes = [] if file.status == "modified" else [str(file.status)]
    if file.new_mode and file.new_mode != (file.old_mode or "100644"):
        notes.append(_MODES.get(file.new_mode, file.new_mode))
    name = f"{file.old_path} → {file.path}" if file.old_path else file.path
    lines = "binary" if file.binary else f"+{file.added:,} −{file.removed:,}"
    return name.replace("\n", "\\n") + f"  {lines}" + (f"  ({', '.join(notes)})" if notes else "")


def diff_sections(diff: str, changes: Changes, order: Iterable[FileChange]) -> tuple[Section, ...]:
    """Each file's part of the diff. Git gives a file that changes type two parts, under one heading."""
    parts = re.split(r"^(?=diff --git )", diff, flags=re.M)[1:]
    patches = ["".join(group) for _, group in groupby(parts, key=lambda part: part[: part.find("\n")])]
    if len(patches) != len(changes.files):
        return (("Diff", diff),)
    by_file = dict(zip(changes.files, patches, strict=True))
    return tuple((file_line(file), by_file[file]) for file in order)


def few(paths: Sequence[str]) -> str:
    return ", ".join(paths[:_NAMED]) + (f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else "")


def _weakens_tests(file: FileChange) -> bool:
    return file_kind(file.old_path or file.path) == "test" and (file.removed > 0 or file.status == "deleted")
