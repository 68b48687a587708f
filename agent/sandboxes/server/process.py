"""One command of the command server, as the host sees it."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Protocol

from agent.errors import SandboxError
from agent.sandboxes.base import ExecResult

CHUNK = 48 * 1024
CHUNKS_IN_FLIGHT = 16
WINDOW = 64  # the server's: it pauses a stream with this many unread pieces
KILL_PATIENCE = 20.0


class Link(Protocol):
    def post(self, kind: str, job: int, *fields: bytes) -> None: ...

    def abandon(self) -> None: ...


class RemoteProcess:
    """As with a pipe, a command that prints much is paused until its output is read."""

    def __init__(self, link: Link, job: int, cwd: str, limit: int, *, stream: bool) -> None:
        self._link, self._job, self._cwd, self._limit, self._stream = link, job, cwd, limit, stream
        self._pieces: deque[bytes] = deque()
        self._pieces_read = 0
        self._collected = {b"out": bytearray(), b"err": bytearray()}
        self._started = False
        self._reason = b""
        self._input_taken = True
        self._writing = asyncio.Lock()
        self._changed = asyncio.Event()
        self._end: ExecResult | SandboxError | None = None

    async def started(self) -> None:
        await self._until(lambda: self._started)
        if not self._started:
            await self.wait()

    async def write(self, data: bytes, *, close: bool = False) -> None:
        """Input that the command no longer reads is dropped."""
        async with self._writing:
            for count, start in enumerate(range(0, len(data) or 1, CHUNK), 1):
                if isinstance(self._end, SandboxError):
                    raise self._end
                if self._end:
                    return
                piece, last = data[start : start + CHUNK], start + CHUNK >= len(data)
                if last and close:
                    self._link.post("in", self._job, piece, b"close")
                elif last or count % CHUNKS_IN_FLIGHT == 0:
                    self._input_taken = False
                    self._link.post("in", self._job, piece, b"tell")
                    await self._until(lambda: self._input_taken)
                else:
                    self._link.post("in", self._job, piece, b"more")

    async def close_stdin(self) -> None:
        if not self._end:
            await self.write(b"", close=True)

    async def read(self) -> bytes:
        await self._until(lambda: bool(self._pieces))
        if not self._pieces:
            await self.wait()
            return b""
        self._pieces_read += 1
        if self._pieces_read % (WINDOW // 2) == 0:
            self._link.post("more", self._job)
        return self._pieces.popleft()

    async def wait(self) -> ExecResult:
        while self._end is None:
            await self._until(lambda: False)
        if isinstance(self._end, SandboxError):
            raise self._end
        return self._end

    async def kill(self) -> None:
        if self._end:
            return
        self._link.post("kill", self._job)
        try:
            async with asyncio.timeout(KILL_PATIENCE):
                await self._until(lambda: False)
        except TimeoutError:
            self._link.abandon()

    def end_because(self, reason: str) -> None:
        """Kills it without waiting, and adds the reason to its standard error."""
        self._reason = f"\n{reason}\n".encode()
        self._link.post("kill", self._job)

    def take(self, kind: bytes, fields: list[bytes]) -> bool:
        """Applies a frame from the server, and says whether it was the last."""
        if kind == b"out" and self._stream:
            self._pieces.append(fields[0])
        elif kind in self._collected:
            self._collected[kind] += fields[0]
        elif kind == b"started":
            self._started = True
        elif kind == b"taken":
            self._input_taken = True
        elif kind == b"failed":
            cause = fields[0].decode(errors="replace")
            self._end = SandboxError(f"A command could not be started in {self._cwd}: {cause}.")
        elif kind == b"exit":
            stdout, stderr = map(bytes, self._collected.values())
            self._end = ExecResult(
                int(fields[0]), stdout, stderr + self._reason, truncated=fields[1] == b"cut"
            )
        if len(self._pieces) > 2 * WINDOW or max(map(len, self._collected.values())) > self._limit:
            raise ValueError("The command server sent more output than it was asked for.")
        self._changed.set()
        return self._end is not None

    def fail(self, error: SandboxError) -> None:
        self._end = error
        self._changed.set()

    async def _until(self, condition: Callable[[], bool]) -> None:
        """Waits for the condition or the command's end."""
        while self._end is None and not condition():
            self._changed.clear()
            await self._changed.wait()
