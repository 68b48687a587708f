"""A command server that is a child of this process."""

import asyncio
import contextlib
import socket
from collections.abc import Mapping, Sequence
from typing import Self

from agent.cancelling import run_to_completion


class ChildChannel:
    """The child's three standard streams are one socket, which, unlike a pipe, /proc cannot reopen."""

    def __init__(
        self, child: asyncio.subprocess.Process, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._child, self._reader, self._writer = child, reader, writer

    @classmethod
    async def launch(
        cls, argv: Sequence[str], *, pass_fds: Sequence[int] = (), env: Mapping[str, str] | None = None
    ) -> Self:
        """The environment is empty unless given, because a launcher's own stays readable in /proc."""
        launching = asyncio.create_task(cls._launch(argv, pass_fds, env or {}))
        try:
            return await run_to_completion(launching)
        except asyncio.CancelledError:
            if not launching.cancelled() and not launching.exception():
                await launching.result().close()
            raise

    @classmethod
    async def _launch(cls, argv: Sequence[str], pass_fds: Sequence[int], env: Mapping[str, str]) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            reader, writer = await asyncio.open_connection(sock=ours, limit=1 << 20)
            try:
                child = await asyncio.create_subprocess_exec(
                    *argv,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=theirs.fileno(),
                    env=env,
                    cwd="/",
                    pass_fds=pass_fds,
                    start_new_session=True,
                )
            except BaseException:
                writer.close()
                raise
        return cls(child, reader, writer)

    async def send(self, data: bytes) -> None:
        self._writer.write(data)
        await self._writer.drain()

    async def receive(self) -> bytes:
        return await self._reader.read(1 << 18)

    async def close(self) -> None:
        """Never kills early: bubblewrap, killed as it sets up, leaves a process behind."""
        self._writer.transport.abort()
        await run_to_completion(self._end())

    async def _end(self) -> None:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(2):
                    await self._child.wait()
        finally:
            if self._child.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    self._child.kill()
        await self._child.wait()
