"""What agents that work in one of our sandboxes share: a working folder, and files in and out."""

import asyncio
import os
import posixpath
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from shlex import quote
from typing import Any

from agent.base import BaseAgent
from agent.cancelling import Haltable, run_to_completion
from agent.errors import SandboxError
from agent.sandboxes.base import MAX_DOWNLOAD, Sandbox

DESTROYED = "The agent was destroyed."
CLEAN_UP_WAIT = 10.0


class SandboxedAgent(BaseAgent):
    def __init__(self, sandbox: Sandbox, cwd: str | os.PathLike[str] | None) -> None:
        if isinstance(sandbox, type) or not hasattr(sandbox, "spawn"):
            raise TypeError(f"`sandbox` takes an instance such as BubblewrapSandbox(), not {sandbox!r}.")
        self.sandbox = sandbox
        self._cwd = os.fspath(cwd or "")
        self._runs = Haltable()

    async def destroy(self) -> None:
        """Halts any run, which would otherwise make a new sandbox, and releases everything."""
        await run_to_completion(self._destroy_after(self._runs.halt()))

    async def _destroy_after(self, runs: list[asyncio.Task[Any]]) -> None:
        if runs:  # a tool's own clean-up may still need the sandbox
            await asyncio.wait(runs, timeout=CLEAN_UP_WAIT)
        await self._destroy()

    @abstractmethod
    async def _destroy(self) -> None: ...

    async def upload_files(self, files: Mapping[str, bytes | str | os.PathLike[str]]) -> None:
        """Sandbox paths to contents: bytes, text, or a `Path` to read on this machine."""
        if not isinstance(files, Mapping):
            raise TypeError('`upload_files` takes paths with contents, such as {"a.csv": Path("a.csv")}.')
        await self._wake()
        for path, content in files.items():
            data = await asyncio.to_thread(as_bytes, path, content)
            await self.sandbox.upload(posixpath.join(self._cwd, path), data)

    async def download_file(self, path: str, *, max_bytes: int = MAX_DOWNLOAD) -> bytes:
        await self.sandbox.start()
        return await self.sandbox.download(posixpath.join(self._cwd, path), max_bytes=max_bytes)

    async def download_files(self, paths: Iterable[str]) -> dict[str, bytes]:
        return {
            path: await self.download_file(path) for path in ([paths] if isinstance(paths, str) else paths)
        }

    async def _wake(self) -> None:
        """Starts the sandbox, and makes the working folder, which a command may have removed."""
        await self.sandbox.start()
        if self._cwd and (made := await self.sandbox.exec(f"mkdir -p -- {quote(self._cwd)}")).exit_code:
            cause = made.stderr.decode(errors="replace").strip()
            raise SandboxError(f"Cannot use {self._cwd} as `cwd` ({cause}). It is a path inside the sandbox.")


def as_bytes(name: str, content: object) -> bytes:
    if isinstance(content, os.PathLike):
        return Path(content).read_bytes()
    if isinstance(content, str):
        return content.encode()
    if isinstance(content, bytes | bytearray | memoryview):
        return bytes(content)
    raise TypeError(f"The content of {name} must be bytes, text or a Path, not {type(content).__name__}.")
