"""A pull request's diff as GitHub has it, which decides where a review may comment."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from github_ops.app import GitHubApp
from github_ops.errors import Refused
from github_ops.tokens import Operation

_HUNK_HEADER = re.compile(r"@@ -\S+ \+(\d+)")
_LISTED = 20


class NotInDiff(Refused):
    """GitHub would refuse a whole review for a comment there."""


@dataclass(frozen=True)
class ChangedFile:
    """`patch` is empty for a binary file, a plain rename, and a change too large for GitHub to show."""

    path: str
    status: str
    added: int
    removed: int
    patch: str

    @classmethod
    def parse(cls, item: Mapping[str, Any]) -> Self:
        return cls(
            item["filename"], item["status"], item["additions"], item["deletions"], item.get("patch") or ""
        )

    def hunks(self) -> list[dict[int, str]]:
        """The new file's lines that each hunk shows, by number."""
        hunks: list[dict[int, str]] = []
        number = 0
        for line in self.patch.split("\n"):
            if header := _HUNK_HEADER.match(line):
                number = int(header[1])
                hunks.append({})
            elif line.startswith(("+", " ")):
                hunks[-1][number] = line[1:].removesuffix("\r")
                number += 1
        return [hunk for hunk in hunks if hunk]

    def lines(self, first: int, last: int) -> list[str]:
        """Raises `NotInDiff` unless they are all in one hunk."""
        hunks = self.hunks()
        for hunk in hunks:
            if first <= last and first in hunk and last in hunk:
                return [hunk[number] for number in range(first, last + 1)]
        if not hunks:
            raise NotInDiff(f"The diff shows no new lines of {self.path}. Say it in the review's body.")
        nearest = sorted(sorted(hunks, key=lambda hunk: abs(min(hunk) - first))[:_LISTED], key=min)
        ranges = ", ".join(f"{min(hunk)}-{max(hunk)}" for hunk in nearest)
        place = f"{self.path}:{last}" if first == last else f"{self.path}:{first}-{last}"
        raise NotInDiff(f"{place} is not in the diff. A comment must lie within one of the lines {ranges}.")


async def changed_files(app: GitHubApp, repo: str, number: int) -> list[ChangedFile]:
    """GitHub lists 3,000 at most."""
    token = await app.read_token(repo, Operation.READ_PULL_REQUESTS)
    return [ChangedFile.parse(item) async for item in token.pages(f"/pulls/{number:d}/files")]


def find_file(files: Sequence[ChangedFile], path: str) -> ChangedFile:
    """Raises `NotInDiff` unless the pull request changes it."""
    for file in files:
        if file.path in (path, posixpath.normpath(path.strip())):
            return file
    names = ", ".join(file.path for file in files[:_LISTED]) + (", …" if len(files) > _LISTED else "")
    raise NotInDiff(f"The pull request does not change {path[:200]}. It changes {names or 'nothing'}.")
