"""A request to the egress proxy: where it is going, and what of it may be passed on."""

import asyncio
import re
from dataclasses import dataclass
from typing import Self

from agent.sandboxes.egress.addresses import join_authority, parse_authority

REQUEST_LINE = re.compile(r"([A-Z-]+) ([!-~]+) (HTTP/1\.[01])")
HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):([^\r\n\0]*)", re.ASCII)
URL = re.compile(r"http://([^/?#]*)([^#]*).*", re.IGNORECASE)
CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,15})(;[^\r\n]*)?\r\n")
HOP_BY_HOP = ("connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "upgrade")


@dataclass(frozen=True)
class Request:
    method: str
    host: str
    port: int
    version: str
    path: str = ""
    headers: tuple[tuple[str, str], ...] = ()
    length: int | None = 0  # None: the body comes in chunks

    @property
    def tunnel(self) -> bool:
        return self.method == "CONNECT"

    @classmethod
    def parse(cls, head: bytes) -> Self:
        """Raises `ValueError`, also for whatever two servers might read differently."""
        first, *lines = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
        start = REQUEST_LINE.fullmatch(first)
        headers = tuple((m[1], m[2].strip(" \t")) for line in lines if (m := HEADER.fullmatch(line)))
        if not start or len(headers) != len(lines):
            raise ValueError("it is not well-formed HTTP/1.1")
        method, target, version = start.groups()
        if method == "CONNECT":
            return cls(method, *parse_authority(target), version)
        url = URL.fullmatch(target)
        if not url:
            raise ValueError("a proxy takes CONNECT or a whole http:// address")
        if method == "TRACE":
            raise ValueError("TRACE is not passed on")  # it could echo the upstream proxy's password
        path = url[2] if url[2].startswith("/") else f"/{url[2]}"
        return cls(method, *parse_authority(url[1], 80), version, path, headers, _body_length(headers))

    def head(self, origin: str = "", extra: str = "") -> bytes:
        """As sent on: for the host that was checked, whatever its Host header said, and for one use."""
        lines = [f"{self.method} {origin}{self.path} {self.version}"]
        lines.append(f"Host: {join_authority(self.host, self.port).removesuffix(':80')}")
        lines += [f"{k}: {v}" for k, v in self.headers if k.lower() not in (*HOP_BY_HOP, "host")]
        return ("\r\n".join(lines) + f"\r\n{extra}Connection: close\r\n\r\n").encode("latin-1")

    async def copy_body(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The body and not a byte more, so that no second request rides along."""
        if self.length is not None:
            await _copy_exactly(reader, writer, self.length)
            return
        while match := CHUNK_SIZE.fullmatch(await reader.readline()):
            size = int(match[1], 16)
            writer.write(b"%x\r\n" % size)
            await _copy_exactly(reader, writer, size)
            writer.write(b"\r\n")
            if not size:
                return
            await reader.readexactly(2)
        raise ValueError("its body is not well-formed")


async def copy_response_head(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Tells the client that this connection will not be used again."""
    while True:
        status, *lines = (await reader.readuntil(b"\r\n\r\n"))[:-4].split(b"\r\n")
        kept = [line for line in lines if line.partition(b":")[0].decode("latin-1").lower() not in HOP_BY_HOP]
        interim = status.partition(b" ")[2].startswith(b"1")
        writer.write(b"\r\n".join([status, *kept, *([] if interim else [b"Connection: close"]), b"", b""]))
        await writer.drain()
        if not interim:
            return


def _body_length(headers: tuple[tuple[str, str], ...]) -> int | None:
    framing = [
        (k.lower(), v.lower()) for k, v in headers if k.lower() in ("content-length", "transfer-encoding")
    ]
    match framing:
        case []:
            return 0
        case [("transfer-encoding", "chunked")]:
            return None
        case [("content-length", digits)] if re.fullmatch("[0-9]{1,18}", digits):
            return int(digits)
    raise ValueError("the length of its body is ambiguous")


async def _copy_exactly(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, size: int) -> None:
    while size:
        data = await reader.read(min(size, 1 << 16))
        if not data:
            raise EOFError
        size -= len(data)
        writer.write(data)
        await writer.drain()
