"""What all back ends share once they have a command server."""

import asyncio
import contextlib
import posixpath
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Self

from agent.cancelling import run_to_completion
from agent.errors import SandboxError, SandboxLost
from agent.sandboxes.base import (
    DEFAULT_TIMEOUT,
    MAX_DOWNLOAD,
    MAX_OUTPUT,
    BackgroundProcess,
    ExecResult,
    Process,
)
from agent.sandboxes.budget.watch import Watch
from agent.sandboxes.limits import Overrun
from agent.sandboxes.server.client import CommandClient
from agent.sandboxes.variables import extended

TRANSFER_TIMEOUT = 600.0


class ServedSandbox(ABC):
    """A back end supplies `_open`, `_sleep` and `_delete`. As a context manager it starts and destroys."""

    def __init__(self) -> None:
        self._client: CommandClient | None = None
        self._transition = asyncio.Lock()
        self._watch: Watch | None = None
        self.on_overrun: Callable[[Overrun], None] = lambda overrun: None
        self.starts = 0  # goes up whenever all of its processes have been replaced
        self.variables: Mapping[str, str] = {}  # added for the commands that follow; PATH may hold `$PATH`

    @abstractmethod
    async def exists(self) -> bool: ...

    @abstractmethod
    async def _open(self) -> CommandClient:
        """Makes or wakes the sandbox, and connects to a new command server in it."""

    @abstractmethod
    async def _sleep(self) -> None:
        """Called with no server running, also on a sandbox that was never started."""

    @abstractmethod
    async def _delete(self) -> None:
        """Called with no server running, also on a sandbox that does not exist."""

    def _make_watch(self, client: CommandClient) -> Watch | None:
        """For a back end whose commands compete with the host for its machine."""
        return None

    async def __aenter__(self) -> Self:
        existed = await self.exists()
        try:
            await self.start()
        except BaseException:
            if not existed:
                with contextlib.suppress(SandboxError):
                    await run_to_completion(self.destroy())
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await run_to_completion(self.destroy())

    async def start(self) -> None:
        async with self._transition:
            if not (self._client and self._client.alive):
                await self._disconnect()
                self._client = await self._open()
                self.starts += 1
                try:
                    self._watch = self._make_watch(self._client)
                    if self._watch:
                        await self._watch.start(lambda overrun: self.on_overrun(overrun))
                except BaseException:  # it must not run unwatched
                    await run_to_completion(self._disconnect())
                    raise

    async def stop(self) -> None:
        async with self._transition:
            await self._disconnect()
            await self._sleep()

    async def destroy(self) -> None:
        async with self._transition:
            await self._disconnect()
            await self._delete()

    async def _disconnect(self) -> None:
        client, self._client = self._client, None
        watch, self._watch = self._watch, None
        try:
            if watch:
                await watch.stop()
        finally:
            if client:
                await client.close()

    async def background(self) -> list[BackgroundProcess]:
        try:
            trees = (await self._client.usage()).trees if self._client else ()
        except SandboxLost:
            return []
        return [BackgroundProcess(tree.pid, tree.command) for tree in trees if not tree.job]

    async def end_background(self, only: Collection[int] | None = None) -> list[BackgroundProcess]:
        found = [process for process in await self.background() if only is None or process.pid in only]
        if found and self._client:
            self._client.post("end_background", 0, *(b"%d" % each.pid for each in found if only is not None))
            await self.background()  # frames are answered in order, so they have ended by then
        return found

    async def limit_notices(self) -> list[str]:
        return await self._watch.notices() if self._watch else []

    @property
    def _running(self) -> CommandClient:
        if self._client is None:
            raise SandboxError("The sandbox is not running. Call start() first.")
        return self._client

    async def exec(
        self,
        command: str,
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        timeout: float = DEFAULT_TIMEOUT,
        max_output: int = MAX_OUTPUT,
    ) -> ExecResult:
        return await self._running.exec(
            command, cwd=cwd, env=self._environment(env), stdin=stdin, timeout=timeout, max_output=max_output
        )

    async def spawn(
        self, command: str, *, cwd: str | None = None, env: Mapping[str, str] | None = None
    ) -> Process:
        return await self._running.spawn(command, cwd=cwd, env=self._environment(env))

    def _environment(self, env: Mapping[str, str] | None) -> Mapping[str, str] | None:
        return extended(self._running.env, self.variables) | dict(env or {}) if self.variables else env

    async def upload(self, path: str, data: bytes) -> None:
        await self._write_file(path, "command -p cat", data)

    async def download(self, path: str, *, max_bytes: int = MAX_DOWNLOAD) -> bytes:
        return (await self._read_file(path, max_bytes, f"command -p head -c {max_bytes + 1}")).stdout

    async def _write_file(self, path: str, producer: str, stdin: bytes = b"") -> None:
        """Files are opened from inside, where a planted symlink leads nowhere new."""
        target = posixpath.join(self._running.workdir, path)
        if not posixpath.basename(target):
            raise SandboxError(f"Cannot write {path!r}: it names a folder. Give a file's path.")
        script = f"""f={shlex.quote(target)} d={shlex.quote(posixpath.dirname(target))}
            [ -d "$f" ] && {{ echo 'it is a folder' >&2; exit 1; }}
            [ -e "$f" ] && [ ! -f "$f" ] && {{ echo 'it is not a regular file' >&2; exit 1; }}
            [ -d "$d" ] || command -p mkdir -p "$d" || exit
            {producer} > "$f"
        """
        result = await self.exec(script, cwd="/", stdin=stdin, timeout=TRANSFER_TIMEOUT)
        if result.exit_code:
            raise SandboxError(f"Cannot write {path}: {_cause(result)}.")

    async def _read_file(self, path: str, max_bytes: int, consumer: str) -> ExecResult:
        """`consumer` is a command that gets the file as its input, and its length as `$size`."""
        too_large = f"it is larger than the limit of {max_bytes:,} bytes"
        script = f"""f={shlex.quote(posixpath.join(self._running.workdir, path))}
            [ -e "$f" ] || {{ echo 'no such file' >&2; exit 1; }}
            [ -d "$f" ] && {{ echo 'it is a folder' >&2; exit 1; }}
            [ -f "$f" ] || {{ echo 'it is not a regular file' >&2; exit 1; }}
            size=$(command -p wc -c < "$f") || exit
            (( size > {max_bytes} )) && {{ echo '{too_large}' >&2; exit 1; }}
            {consumer} < "$f"
        """
        # Only the head of an output is sent as it comes, so all of the file must fit there.
        result = await self.exec(script, cwd="/", timeout=TRANSFER_TIMEOUT, max_output=2 * max_bytes + 8192)
        if result.exit_code or len(result.stdout) > max_bytes:
            raise SandboxError(f"Cannot read {path}: {_cause(result) if result.exit_code else too_large}.")
        return result


def _cause(result: ExecResult) -> str:
    if result.timed_out:
        return "it took too long"
    said = result.stderr.decode(errors="replace").strip()
    if "File size limit exceeded" in said:
        return "it is larger than the sandbox's limit on file size"
    return said.rpartition(": ")[2] or f"exit code {result.exit_code}"
