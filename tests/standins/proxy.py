"""A company's network: a forward proxy that wants a password, and TLS from a private authority."""

import asyncio
import base64
import contextlib
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PASSWORD = "open-sesame(26)"
CREDENTIALS = f"ada:{PASSWORD}"
ENDING = b"Content-Length: 0\r\nConnection: close\r\n\r\n"
CHALLENGE = b'HTTP/1.1 407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm="company"\r\n'


class Relay:
    """Passes connections on to a port of this machine."""

    tls = None

    async def __aenter__(self):
        self._connections = set()
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, ssl=self.tls)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self._connections:
            writer.transport.abort()

    async def _accept(self, reader, writer):
        self._connections.add(writer)
        with contextlib.suppress(OSError, asyncio.IncompleteReadError), contextlib.closing(writer):
            await self._serve(reader, writer)

    async def _pass_on(self, reader, writer, port, first=b""):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        self._connections.add(far_writer)
        far_writer.write(first)
        await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


class ForwardProxy(Relay):
    """`heads` has the first request of each connection that it let through."""

    def __init__(self, tls=None):
        self.tls, self.heads, self.blocked_ports = tls, [], set()

    @property
    def address(self):
        return f"{CREDENTIALS}@127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"{'https' if self.tls else 'http'}://{self.address}"

    async def _serve(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        method, target, _ = head.decode().split(" ", 2)
        port = urlsplit(f"//{target}" if method == "CONNECT" else target).port
        if base64.b64encode(CREDENTIALS.encode()) not in head:
            writer.write(CHALLENGE + ENDING)
        elif port in self.blocked_ports:
            writer.write(b"HTTP/1.1 403 Forbidden\r\n" + ENDING)
        else:
            self.heads.append(head.decode())
            if method == "CONNECT":
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await self._pass_on(reader, writer, port, b"" if method == "CONNECT" else head)


class TlsFront(Relay):
    def __init__(self, tls, behind):
        self.tls, self._behind = tls, urlsplit(behind).port

    @property
    def url(self):
        return f"https://127.0.0.1:{self.port}"

    async def _serve(self, reader, writer):
        await self._pass_on(reader, writer, self._behind)


def private_authority(file):
    """A server's context, whose self-signed certificate is written to `file`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=Company"), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, key_file = serialization.Encoding.PEM, file.with_suffix(".key")
    file.write_bytes(certificate.public_bytes(pem))
    key_file.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(file, key_file)
    return context


async def _copy(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
