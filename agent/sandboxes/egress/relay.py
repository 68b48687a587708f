"""Serving, from the host, ports on a sandbox's own loopback."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

MAX_CONNECTIONS = 128  # for each sandbox, so that one cannot use up the host's descriptors


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()
    if writer.can_write_eof():
        writer.write_eof()


async def splice(near: Streams, far: Streams) -> None:
    """Copies both ways until both have ended, or either breaks."""
    with contextlib.suppress(OSError):
        back = asyncio.create_task(copy(far[0], near[1]))
        forth = asyncio.create_task(copy(near[0], far[1]))
        try:
            await asyncio.gather(back, forth)
        finally:
            back.cancel()
            forth.cancel()


def forward_to(path: Path) -> Handler:
    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Through a descriptor, since a unix socket's path may be only 108 bytes long.
        fd = os.open(path, os.O_PATH)
        try:
            far = await asyncio.open_unix_connection(f"/proc/self/fd/{fd}")
        finally:
            os.close(fd)
        with contextlib.closing(far[1]):
            await splice((reader, writer), far)

    return forward


class Listeners:
    """Sockets that were opened inside the sandbox and are accepted from out here."""

    def __init__(self) -> None:
        self._accepting: dict[asyncio.Task[None], socket.socket] = {}
        self._connections: set[asyncio.Task[None]] = set()
        self._room = asyncio.Event()

    async def adopt(self, carrier: socket.socket, handler: Handler) -> None:
        """Serves the next listening socket that arrives on `carrier`."""
        carrier.settimeout(30)
        _, fds, _, _ = await asyncio.to_thread(socket.recv_fds, carrier, 1, 1)
        if not fds:
            raise ConnectionError("the sandbox could not listen on its loopback")
        listener = socket.socket(fileno=fds[0])
        listener.set_inheritable(False)
        listener.setblocking(False)
        self._accepting[asyncio.create_task(self._accept(listener, handler))] = listener

    async def close(self) -> None:
        accepting, self._accepting = self._accepting, {}
        tasks = [*accepting, *self._connections]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for listener in accepting.values():
            listener.close()

    async def _accept(self, listener: socket.socket, handler: Handler) -> None:
        while True:
            while len(self._connections) >= MAX_CONNECTIONS:
                self._room.clear()
                await self._room.wait()
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:
                await asyncio.sleep(0.1)  # out of descriptors for now
                continue
            task = asyncio.create_task(self._serve(connection, handler))
            self._connections.add(task)
            task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._connections.discard(task)
        self._room.set()

    async def _serve(self, connection: socket.socket, handler: Handler) -> None:
        with contextlib.suppress(OSError):
            reader, writer = await asyncio.open_connection(sock=connection)
            try:
                await handler(reader, writer)
                writer.close()
                await writer.wait_closed()
            finally:
                writer.transport.abort()
