"""Serves ports of a sandbox's loopback from the host, over the command stream. It needs no network.

The other end runs among untrusted code, so the size and number of its frames are checked here.
"""

import asyncio
import contextlib
import shlex
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources

from agent.errors import SandboxError
from agent.sandboxes.base import Process
from agent.sandboxes.container import tunnel_program as wire
from agent.sandboxes.egress.relay import Handler
from agent.sandboxes.server.client import CommandClient

START_TIMEOUT = 60.0
RESTART_PAUSE = 0.2


@dataclass
class _Connection:
    incoming: asyncio.Queue[bytes] = field(default_factory=lambda: asyncio.Queue(wire.WINDOW + 1))
    credit: asyncio.BoundedSemaphore = field(default_factory=lambda: asyncio.BoundedSemaphore(wire.WINDOW))
    closed: asyncio.Event = field(default_factory=asyncio.Event)


class Tunnel:
    def __init__(self, client: CommandClient, python: str, ports: Mapping[int, Handler]) -> None:
        self._client, self._python, self._ports = client, python, ports
        self._serving: asyncio.Task[None] | None = None

    async def open(self) -> None:
        self._serving = asyncio.create_task(self._keep_serving(await self._start()))

    async def close(self) -> None:
        if self._serving:
            self._serving.cancel()
            await asyncio.gather(self._serving, return_exceptions=True)

    async def _start(self) -> "_Session":
        source = resources.files(__package__).joinpath("tunnel_program.py").read_text()
        words = [self._python, "-I", "-S", "-c", source, *map(str, self._ports)]
        process = await self._client.spawn(f"exec {shlex.join(words)}", cwd="/")
        session = _Session(process, self._ports)
        with contextlib.suppress(TimeoutError, EOFError, ValueError):
            async with asyncio.timeout(START_TIMEOUT):
                if (await session.receive())[0] == wire.READY:
                    return session
        await process.kill()
        cause = (await process.wait()).stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise SandboxError(f"The sandbox's way to the proxy did not open: {cause or 'it did not answer'}.")

    async def _keep_serving(self, session: "_Session") -> None:
        """A command can kill the other end, which is then started again."""
        await session.serve()
        while self._client.alive:
            with contextlib.suppress(SandboxError):
                await (await self._start()).serve()
            await asyncio.sleep(RESTART_PAUSE)


class _Session:
    """One process at the other end, and its connections."""

    def __init__(self, process: Process, ports: Mapping[int, Handler]) -> None:
        self._process, self._ports = process, ports
        self._received = bytearray()
        self._connections: dict[int, _Connection] = {}

    async def receive(self) -> tuple[bytes, int, bytes]:
        kind, number, size = wire.HEADER.unpack(await self._read(wire.HEADER.size))
        if size > wire.PIECE:
            raise ValueError("a frame is too large")
        return kind, number, await self._read(size)

    async def serve(self) -> None:
        """Until the other end stops or breaks the protocol."""
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    self._take(tasks, *await self.receive())
        except* (EOFError, ValueError, KeyError, asyncio.QueueFull, SandboxError, OSError):
            await self._process.kill()

    def _take(self, tasks: asyncio.TaskGroup, kind: bytes, number: int, data: bytes) -> None:
        connection = self._connections.get(number)
        if kind == wire.OPEN:
            if connection or len(self._connections) >= wire.MAX_CONNECTIONS:
                raise ValueError("too many connections")
            handler = self._ports[int(data)]
            self._connections[number] = connection = _Connection()
            tasks.create_task(self._carry(number, connection, handler))
        elif connection and kind == wire.TAKEN:
            connection.credit.release()
        elif connection and kind == wire.CLOSE:
            connection.closed.set()
        elif connection:
            connection.incoming.put_nowait(data)  # empty for END

    async def _carry(self, number: int, connection: _Connection, handler: Handler) -> None:
        """The handler gets one end of a socket pair, so it sees an ordinary connection."""
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=ours)
        handling = asyncio.create_task(_handle(handler, theirs))
        inward = asyncio.create_task(self._to_handler(number, connection, writer))
        finishing = asyncio.create_task(self._to_sandbox(number, connection, reader, handling))
        closed = asyncio.create_task(connection.closed.wait())
        try:
            await asyncio.wait([finishing, closed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            writer.transport.abort()
            for task in (tasks := (handling, inward, finishing, closed)):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        del self._connections[number]
        await self._send(wire.CLOSE, number)

    async def _to_handler(self, number: int, connection: _Connection, writer: asyncio.StreamWriter) -> None:
        while data := await connection.incoming.get():
            writer.write(data)
            await writer.drain()
            await self._send(wire.TAKEN, number)
        writer.write_eof()

    async def _to_sandbox(
        self, number: int, connection: _Connection, reader: asyncio.StreamReader, handling: asyncio.Task[None]
    ) -> None:
        while data := await reader.read(wire.PIECE):
            await connection.credit.acquire()
            await self._send(wire.DATA, number, data)
        await self._send(wire.END, number)
        await asyncio.wait([handling])

    async def _send(self, kind: bytes, number: int, data: bytes = b"") -> None:
        await self._process.write(wire.HEADER.pack(kind, number, len(data)) + data)

    async def _read(self, size: int) -> bytes:
        while len(self._received) < size:
            if not (piece := await self._process.read()):
                raise EOFError
            self._received += piece
        data = bytes(self._received[:size])
        del self._received[:size]
        return data


async def _handle(handler: Handler, connection: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=connection)
    try:
        await handler(reader, writer)
        writer.close()
        await writer.wait_closed()
    finally:
        writer.transport.abort()
