"""The files of one commit or tree, read from the host's repository and never from a sandbox."""

import asyncio
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import webencodings
from pathspec import GitIgnoreSpec

from github_ops import Staging

MAX_MANIFEST_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class CommitFiles:
    staging: Staging
    blobs: Mapping[str, str]  # each path's object id

    @classmethod
    async def list(cls, staging: Staging, revision: str) -> Self:
        listing = await staging.git.run("ls-tree", "-r", "-z", revision)
        rows = listing.stdout.decode(errors="replace").split("\0")[:-1]
        return cls(staging, {path: entry[-40:] for entry, _, path in (row.partition("\t") for row in rows)})

    async def texts(self, paths: Sequence[str]) -> dict[str, str]:
        if not paths:
            return {}
        request = "".join(f"{self.blobs[path]}\n" for path in paths).encode()
        done = await self.staging.git.run("cat-file", "--batch", stdin=request, max_output=MAX_MANIFEST_BYTES)
        texts, start = {}, 0
        for path in paths:
            body = done.stdout.index(b"\n", start) + 1
            size = done.stdout[start:body].split()[-1]
            if not size.isdigit():  # a submodule
                start = body
                continue
            start = body + int(size) + 1
            texts[path] = webencodings.decode(done.stdout[body : start - 1], "utf-8")[0]
        return texts

    def matching(self, patterns: Iterable[str]) -> Sequence[str]:
        """The paths that the patterns cover, which are read as in .gitignore."""
        spec = GitIgnoreSpec.from_lines(_anchored(pattern.strip()) for pattern in patterns)
        return sorted(map(str, spec.match_files(self.blobs)))

    async def digest(self, patterns: Iterable[str]) -> str:
        """Changes when a file that the patterns cover is added, changed or removed."""
        paths = await asyncio.to_thread(self.matching, patterns)
        listed = "\0".join(f"{self.blobs[path]} {path}" for path in paths)
        return hashlib.sha256(listed.encode()).hexdigest()


def _anchored(pattern: str) -> str:
    return pattern[1:] if pattern.startswith("./") else pattern
