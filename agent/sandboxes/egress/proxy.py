"""The host's proxy: a sandbox's only way to the network."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import h11

from agent.sandboxes.egress.addresses import is_oddly_spelt, is_public, join_authority, literal
from agent.sandboxes.egress.exchange import BROKEN, Peer, answer, exchange
from agent.sandboxes.egress.relay import Streams, splice
from agent.sandboxes.egress.request import Request
from agent.sandboxes.egress.upstream import Hop, Upstream

if TYPE_CHECKING:
    from agent.sandboxes.registries.relay import RegistryRelay

Rule = Callable[[str, int], bool]
Resolver = Callable[[str, int], Awaitable[Sequence[str]]]

HEAD_TIMEOUT = 30.0
CONNECT_TIMEOUT = 10.0


@dataclass(frozen=True)
class Attempt:
    """One connection that a sandbox asked for. `reason` says why not, or is "allowed" or "relayed"."""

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
    `relay` answers in the place of its registries' hosts, which need no other permission.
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
        relay: "RegistryRelay | None" = None,
    ) -> None:
        self.relay = relay
        self.local_ports = local_ports
        self._allow, self._allow_private = allow, allow_private
        self._on_attempt = on_attempt or (lambda attempt: None)
        self._resolver = resolver
        self._upstream = upstream or Upstream.from_environment()
        self._open: dict[asyncio.Task[None], Request] = {}
        self._relayed: set[asyncio.Task[None]] = set()

    def recheck(self) -> None:
        """Closes the open connections that `allow` no longer permits."""
        for task, request in list(self._open.items()):
            relayed = task in self._relayed
            if not (self._is_relayed(request) if relayed else self._allow(request.host, request.port)):
                task.cancel()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Handles one connection, in the shape that `asyncio.start_server` takes."""
        with contextlib.closing(writer):
            near = Peer(h11.SERVER, reader, writer)
            try:
                async with asyncio.timeout(HEAD_TIMEOUT):
                    request = Request.parse(near.http, await reader.readuntil(b"\r\n\r\n"))
            except BROKEN as error:
                cause = error if isinstance(error, ValueError) else "it is incomplete or too long"
                await answer(near, 400, f"The sandbox's proxy cannot use this request: {cause}.")
                return
            await self._carry_until_revoked(request, near, direct=False)

    async def serve_port(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Handles one connection to one of `local_ports`, under the same rules as a tunnel to it."""
        with contextlib.closing(writer):
            near = Peer(h11.SERVER, reader, writer)
            await self._carry_until_revoked(Request("CONNECT", "127.0.0.1", port), near, direct=True)

    async def _carry_until_revoked(self, request: Request, near: Peer, *, direct: bool) -> None:
        if self.relay and self._is_relayed(request):
            self._relayed.add(task := asyncio.create_task(self._to_relay(self.relay, request, near, direct)))
        else:
            task = asyncio.create_task(self._carry(request, near, direct))
        self._open[task] = request
        try:
            await asyncio.wait([task])
        finally:
            del self._open[task]
            self._relayed.discard(task)
            task.cancel()
        if task.cancelled():
            near.writer.transport.abort()
        else:
            task.result()

    def _is_relayed(self, request: Request) -> bool:
        return self.relay is not None and self.relay.serves(request.host, request.port)

    async def _to_relay(self, relay: "RegistryRelay", request: Request, near: Peer, direct: bool) -> None:
        self._on_attempt(Attempt(request.host, request.port, True, "relayed"))
        async with relay.connect(request.host, request.port) as far:
            await _join(request, near, far, None, direct)

    async def _carry(self, request: Request, near: Peer, direct: bool) -> None:
        where = join_authority(request.host, request.port)
        hop = None if direct else self._upstream.hop(request.host, request.port, tunnel=request.tunnel)
        try:
            targets = await self._check(request, hop)
        except _Refused as refusal:
            self._on_attempt(Attempt(request.host, request.port, False, str(refusal)))
            await answer(near, 403, f"The sandbox may not connect to {where}: {refusal}.", f"Blocked {where}")
            return
        self._on_attempt(Attempt(request.host, request.port, True, "allowed"))
        try:
            far = await _connect_any(request, targets, hop)
        except ConnectionError as error:
            await answer(near, 502, f"{where} is allowed, but cannot be reached: {error}.")
            return
        try:
            await _join(request, near, far, hop, direct)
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


async def _join(request: Request, near: Peer, far: Streams, hop: Hop | None, direct: bool) -> None:
    if not request.tunnel:
        await exchange(request.head(hop), near, Peer(h11.CLIENT, *far))
        return
    if not direct:
        near.write(h11.Response(status_code=200, reason="Connection established", headers=[]))
    await splice((near.reader, near.writer), far)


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
        return await asyncio.open_connection(target, request.port)
    reader, writer = await asyncio.open_connection(hop.host, hop.port, ssl=hop.tls or None)
    if not request.tunnel:
        return reader, writer
    try:
        upstream = Peer(h11.CLIENT, reader, writer)
        upstream.write(request.head(hop))
        # Only the head is read here, since what follows it belongs to the tunnel.
        upstream.http.receive_data(await reader.readuntil(b"\r\n\r\n"))
        response = upstream.http.next_event()
        if not isinstance(response, h11.Response):
            raise _Refused("the upstream proxy did not open a tunnel")
        if response.status_code != 200:
            raise _Refused(f"the upstream proxy answered {response.status_code}")
    except BaseException:
        writer.close()
        raise
    return reader, writer
