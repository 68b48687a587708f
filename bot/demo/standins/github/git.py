"""Real git, on one bare repository, untouched by the machine's own configuration."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


class GitFailed(Exception):
    pass


@dataclass(frozen=True)
class Entry:
    """A file with a mode: 100755 executable, 120000 symlink (its target), 160000 submodule (its commit)."""

    content: str | bytes
    mode: str = "100644"


Files = Mapping[str, str | bytes | Entry | None]
"""Paths and their contents; None deletes."""


async def git(directory: Path, *arguments: str, stdin: bytes = b"", **environment: str) -> bytes:
    process = await asyncio.create_subprocess_exec(
        "git",
        *arguments,
        cwd=directory,
        env={
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "LC_ALL": "C",
            **environment,
        },
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    output, errors = await process.communicate(stdin)
    if process.returncode:
        raise GitFailed((errors or output).decode(errors="replace").strip())
    return output


async def checked_out(folder: Path) -> str | None:
    """The current branch (main if detached); None unless `folder` is itself a repository with a commit."""
    try:
        name = await git(
            folder, "rev-parse", "--symbolic-full-name", "HEAD", GIT_CEILING_DIRECTORIES=str(folder.parent)
        )
    except GitFailed as error:
        if "not a git repository" in str(error) or "unknown revision" in str(error):
            return None
        raise
    return "main" if name == b"HEAD\n" else name.decode().strip().removeprefix("refs/heads/")


def identity(login: str) -> dict[str, str]:
    """The variables that make `login` the author and committer."""
    return {
        f"GIT_{role}_{part}": value
        for role in ("AUTHOR", "COMMITTER")
        for part, value in (("NAME", login), ("EMAIL", f"{login}@example.com"))
    }


def import_stream(ref: str, parent: str | None, files: Files, author: str, message: str, now: float) -> bytes:
    """One commit, as input for `git fast-import`, which prints its id."""

    def data(content: str | bytes) -> bytes:
        raw = content.encode() if isinstance(content, str) else content
        return b"data %d\n%s\n" % (len(raw), raw)

    stream = f"commit {ref}\nmark :1\ncommitter {author} <{author}@example.com> {int(now)} +0000\n".encode()
    stream += data(message) + (f"from {parent}\n".encode() if parent else b"")
    for path, content in files.items():
        quoted = '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'
        if content is None:
            stream += f"D {quoted}\n".encode()
            continue
        entry = content if isinstance(content, Entry) else Entry(content)
        if entry.mode == "160000":
            stream += f"M 160000 {os.fsdecode(entry.content)} {quoted}\n".encode()
        else:
            stream += f"M {entry.mode} inline {quoted}\n".encode() + data(entry.content)
    return stream + b"\nget-mark :1\n"
