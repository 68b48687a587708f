"""A company's forward proxy, which wants a password and reaches only this machine."""

import asyncio
import base64
import contextlib
from urllib.parse import urlsplit

CREDENTIALS = "ada:open-sesame"
REFUSAL = (
    b"HTTP/1.1 407 Proxy Authentication Required\r\n"
    b'Proxy-Authenticate: Basic realm="company"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n'
)


class ForwardProxy:
    """`heads` has the first request of each connection that it let through."""

    def __init__(self):
        self.heads = []
        self._connections = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.address = f"{CREDENTIALS}@127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self.url = f"http://{self.address}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self._connections:
            writer.transport.abort()

    async def _serve(self, reader, writer):
        self._connections.add(writer)
        with contextlib.suppress(OSError, asyncio.IncompleteReadError), contextlib.closing(writer):
            head = await reader.readuntil(b"\r\n\r\n")
            if base64.b64encode(CREDENTIALS.encode()) not in head:
                writer.write(REFUSAL)
                return
            self.heads.append(head.decode())
            method, target, _ = head.decode().split(" ", 2)
            port = urlsplit(f"//{target}" if method == "CONNECT" else target).port
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            self._connections.add(far_writer)
            if method == "CONNECT":
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                far_writer.write(head)
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _copy(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
