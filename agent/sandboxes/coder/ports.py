"""Forwards a local port to a port in a sandbox, with one small process there for each connection."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from shlex import quote

from agent.errors import SandboxError
from agent.sandboxes.base import Process, Sandbox

PIECE = 64 * 1024
CONNECT = """
import os, socket, sys, threading
peer = socket.create_connection(("localhost", int(sys.argv[1])))
def send():
    for piece in iter(lambda: os.read(0, 65536), b""):
        peer.sendall(piece)
    peer.shutdown(socket.SHUT_WR)
threading.Thread(target=send, daemon=True).start()
for piece in iter(lambda: peer.recv(65536), b""):
    sys.stdout.buffer.write(piece)
    sys.stdout.buffer.flush()
"""


@asynccontextmanager
async def forward_port(sandbox: Sandbox, port: int, local_port: int) -> AsyncIterator[int]:
    if not (isinstance(port, int) and 0 < port < 65536):
        raise SandboxError(f"{port!r} is not a port. Give a number from 1 to 65535.")
    connections: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(task := asyncio.create_task(_carry(sandbox, port, reader, writer)))
        task.add_done_callback(connections.discard)

    try:
        server = await asyncio.start_server(accept, "127.0.0.1", local_port)
    except (OSError, OverflowError) as error:
        raise SandboxError(f"Cannot listen on port {local_port}: {error}. Choose another.") from None
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in connections:
            task.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


async def _carry(
    sandbox: Sandbox, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """If nothing listens there, or the sandbox stops, the client sees its connection close."""
    try:
        with suppress(SandboxError, OSError):
            process = await sandbox.spawn(f"exec python3 -I -S -c {quote(CONNECT)} {port}", cwd="/")
            sending = asyncio.create_task(_send(reader, process))
            try:
                while piece := await process.read():
                    writer.write(piece)
                    await writer.drain()
            finally:
                sending.cancel()
                await process.kill()
    finally:
        writer.close()


async def _send(reader: asyncio.StreamReader, process: Process) -> None:
    with suppress(SandboxError):
        with suppress(OSError):
            while piece := await reader.read(PIECE):
                await process.write(piece)
        await process.close_stdin()
