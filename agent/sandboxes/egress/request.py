"""A request to the egress proxy: where it is going, and what of it may be passed on. h11 parses it."""

from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

import h11

from agent.sandboxes.egress.addresses import join_authority, parse_authority
from agent.sandboxes.egress.exchange import CLOSE, Header, end_to_end
from agent.sandboxes.egress.upstream import Hop

MALFORMED = "it is not well-formed HTTP/1.1"


@dataclass(frozen=True)
class Request:
    method: str
    host: str
    port: int
    path: str = ""
    headers: tuple[Header, ...] = ()

    @property
    def tunnel(self) -> bool:
        return self.method == "CONNECT"

    @classmethod
    def parse(cls, connection: h11.Connection, head: bytes) -> Self:
        """Raises `ValueError`, also for what h11 tolerates but two servers might read differently."""
        if head.count(b"\n") != head.count(b"\r\n"):
            raise ValueError(MALFORMED)
        if b"\r\nhost:" not in head.lower():  # h11 insists on the header; only the target counts here
            head = head.replace(b"\r\n", b"\r\nHost:\r\n", 1)
        connection.receive_data(head)
        try:
            request = connection.next_event()
        except h11.RemoteProtocolError:
            raise ValueError(MALFORMED) from None
        if not isinstance(request, h11.Request):
            raise ValueError(MALFORMED)
        method, target = request.method.decode(), request.target.decode()
        if not method.isupper():
            raise ValueError(MALFORMED)
        if method == "CONNECT":
            return cls(method, *parse_authority(target))
        url = urlsplit(target)
        if url.scheme != "http":
            raise ValueError("a proxy takes CONNECT or a whole http:// address")
        if method == "TRACE":
            raise ValueError("TRACE is not passed on")  # it could echo the upstream proxy's password
        if {b"content-length", b"transfer-encoding"} <= {name for name, _ in request.headers}:
            raise ValueError("the length of its body is ambiguous")
        path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        return cls(method, *parse_authority(url.netloc, 80), path, tuple(end_to_end(request)))

    def head(self, hop: Hop | None) -> h11.Request:
        """As sent on: for the host that was checked, whatever its Host header said, and for one use.

        An upstream proxy gets the name, not the address, since its own rules are about names.
        """
        where = join_authority(self.host, self.port)
        login = [(b"Proxy-Authorization", hop.authorization.encode())] if hop and hop.authorization else []
        if self.tunnel:
            return h11.Request(method=self.method, target=where, headers=[(b"Host", where.encode()), *login])
        where = where.removesuffix(":80")
        headers = [(b"Host", where.encode()), *self.headers, *login, CLOSE]
        target = f"http://{where}{self.path}" if hop else self.path
        return h11.Request(method=self.method, target=target, headers=headers)
