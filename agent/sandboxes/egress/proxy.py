"""The host's proxy: a sandbox's only way to the network."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from http import HTTPStatus

from agent.sandboxes.egress.addresses import is_oddly_spelt, is_public, join_authority, literal
from agent.sandboxes.egress.relay import Streams, copy, splice
from agent.sandboxes.egress.request import Request, copy_response_head
from agent.sandboxes.egress.upstream import Hop, Upstream

Rule = Callable[[str, int], bool]
Resolver = Callable[[str, int], Awaitable[Sequence[str]]]

HEAD_TIMEOUT = 30.0
CONNECT_TIMEOUT = 10.0
BROKEN = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)


@dataclass(frozen=True)
class Attempt:
    """One connection that a sandbox asked for. `reason` says why not, or is "allowed"."""

    host: str
    port: int
    allowed: bool
    reason: str


def never(host: str, port: int) -> bool:
    return False


async def system_resolver(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


class _Refused(Exception):
    pass


class EgressProxy:
    """An HTTP proxy (CONNECT and plain requests) to give to a sandbox. It needs no starting or stopping.

    `allow(host, port)` is asked for each connection, before the name is resolved; hosts come in lower case
    with no final dot. An address that is not public also needs `allow_private(address, port)`.
    `on_attempt` hears each verdict before anything is connected; if it raises, nothing is.
    `upstream` defaults to what HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY say.
    `local_ports` of the host's 127.0.0.1 appear on the sandbox's own, where clients use no proxy.
    """

    def __init__(
        self,
        allow: Rule,
        *,
        allow_private: Rule = never,
        on_attempt: Callable[[Attempt], None] | None = None,
        resolver: Resolver = system_resolver,
        upstream: Upstream | None = None,
        local_ports: Collection[int] = (),
    ) -> None:
        self.local_ports = local_ports
        self._allow, self._allow_private = allow, allow_private
        self._on_attempt = on_attempt or (lambda attempt: None)
        self._resolver = resolver
        self._upstream = upstream or Upstream.from_environment()
        self._open: dict[asyncio.Task[None], Request] = {}

    def recheck(self) -> None:
        """Closes the open connections that `allow` no longer permits."""
        for task, request in list(self._open.items()):
            if not self._allow(request.host, request.port):
                task.cancel()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Handles one connection, in the shape that `asyncio.start_server` takes."""
        with contextlib.closing(writer):
            try:
                async with asyncio.timeout(HEAD_TIMEOUT):
                    request = Request.parse(await reader.readuntil(b"\r\n\r\n"))
            except BROKEN as error:
                cause = error if isinstance(error, ValueError) else "it is incomplete or too long"
                await _answer((reader, writer), 400, f"The sandbox's proxy cannot use this request: {cause}.")
                return
            await self._watch(request, (reader, writer), direct=False)

    async def serve_port(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Handles one connection to one of `local_ports`, under the same rules as a tunnel to it."""
        with contextlib.closing(writer):
            await self._watch(
                Request("CONNECT", "127.0.0.1", port, "HTTP/1.1"), (reader, writer), direct=True
            )

    async def _watch(self, request: Request, near: Streams, *, direct: bool) -> None:
        task = asyncio.create_task(self._carry(request, near, direct))
        self._open[task] = request
        try:
            await asyncio.wait([task])
        finally:
            del self._open[task]
            task.cancel()
        if task.cancelled():
            near[1].transport.abort()
        else:
            task.result()

    async def _carry(self, request: Request, near: Streams, direct: bool) -> None:
        where = join_authority(request.host, request.port)
        hop = None if direct else self._upstream.hop(request.host, request.port, tunnel=request.tunnel)
        try:
            targets = await self._check(request, hop)
        except _Refused as refusal:
            self._on_attempt(Attempt(request.host, request.port, False, str(refusal)))
            await _answer(
                near, 403, f"The sandbox may not connect to {where}: {refusal}.", f"Blocked {where}"
            )
            return
        self._on_attempt(Attempt(request.host, request.port, True, "allowed"))
        try:
            far = await _connect_any(request, targets, hop)
        except ConnectionError as error:
            await _answer(near, 502, f"{where} is allowed, but cannot be reached: {error}.")
            return
        try:
            if request.tunnel:
                if not direct:
                    near[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                await splice(near, far)
            else:
                await _exchange(request, near, far)
        finally:
            far[1].transport.abort()

    async def _check(self, request: Request, hop: Hop | None) -> list[str]:
        """The addresses that may be connected to."""
        host, port = request.host, request.port
        if is_oddly_spelt(host):
            raise _Refused("an address must be written as four decimal numbers")
        if not self._allow(host, port):
            raise _Refused("it is not an allowed host")
        try:
            async with asyncio.timeout(15):
                found = [host] if literal(host) else await self._resolver(host, port)
        except OSError:
            # Behind a company's proxy, often only that proxy can resolve outside names.
            return [host] if hop and "." in host and not host.endswith(".localhost") else []
        addresses = [address for text in found if (address := literal(text))]
        usable = [str(a) for a in addresses if is_public(a) or self._allow_private(str(a), port)]
        if addresses and not usable:
            raise _Refused(f"{addresses[0]} is a private or local address")
        return usable


async def _connect_any(request: Request, targets: Sequence[str], hop: Hop | None) -> Streams:
    cause = "its name does not resolve"
    for target in targets:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                return await _connect(request, target, hop)
        except _Refused as refusal:
            cause = str(refusal)
        except BROKEN:
            cause = "the upstream proxy does not answer" if hop else "it does not answer"
    raise ConnectionError(cause)


async def _connect(request: Request, target: str, hop: Hop | None) -> Streams:
    """Connects to the address that was checked. A second look-up of the name might give another."""
    if hop is None:
        reader, writer = await asyncio.open_connection(target, request.port)
        if not request.tunnel:
            writer.write(request.head())
        return reader, writer
    reader, writer = await asyncio.open_connection(hop.host, hop.port, ssl=hop.tls or None)
    # An upstream proxy gets the name, since its own rules are about names.
    where = join_authority(request.host, request.port)
    if not request.tunnel:
        writer.write(request.head(f"http://{where.removesuffix(':80')}", hop.authorization))
        return reader, writer
    try:
        writer.write(f"CONNECT {where} HTTP/1.1\r\nHost: {where}\r\n{hop.authorization}\r\n".encode())
        status = int((await reader.readuntil(b"\r\n\r\n"))[9:12])
        if status != 200:
            raise _Refused(f"the upstream proxy answered {status}")
    except BaseException:
        writer.close()
        raise
    return reader, writer


async def _exchange(request: Request, near: Streams, far: Streams) -> None:
    """One request and its response. The connection then ends, so it cannot be turned to another host."""

    async def send_body() -> None:
        try:
            await request.copy_body(near[0], far[1])
            await _discard(near[0])
            if far[1].can_write_eof():
                far[1].write_eof()
        except BROKEN:
            far[1].transport.abort()

    sending = asyncio.create_task(send_body())
    try:
        try:
            await copy_response_head(far[0], near[1])
        except BROKEN:
            sending.cancel()
            await asyncio.wait([sending])
            await _answer(near, 502, f"{request.host} gave no HTTP response.")
            return
        with contextlib.suppress(OSError):
            await copy(far[0], near[1])
    finally:
        sending.cancel()


async def _answer(near: Streams, status: int, text: str, phrase: str = "") -> None:
    """Many clients show only the status line of a refused tunnel, so `phrase` names the host too."""
    body = f"{text}\n".encode()
    head = (
        f"HTTP/1.1 {status} {phrase or HTTPStatus(status).phrase}\r\nContent-Type: text/plain\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    # Closing on unread input would reset the connection before the client has read the answer.
    with contextlib.suppress(OSError):
        near[1].write(head.encode() + body)
        near[1].write_eof()
        async with asyncio.timeout(2):
            await _discard(near[0])


async def _discard(reader: asyncio.StreamReader) -> None:
    while await reader.read(1 << 16):
        pass
