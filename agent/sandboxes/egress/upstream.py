"""The proxy, if any, through which the host itself reaches the network."""

import base64
import contextlib
import ipaddress
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from agent.errors import SandboxError
from agent.sandboxes.egress.addresses import join_authority, literal


@dataclass(frozen=True)
class Hop:
    host: str
    port: int
    tls: bool = False
    authorization: str = field(default="", repr=False)  # a whole header line, or nothing

    @classmethod
    def parse(cls, url: str, variable: str) -> Self:
        with contextlib.suppress(ValueError):
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme in ("http", "https") and parts.hostname:
                secret = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
                header = f"Proxy-Authorization: Basic {base64.b64encode(secret.encode()).decode()}\r\n"
                tls = parts.scheme == "https"
                return cls(parts.hostname, parts.port or (443 if tls else 80), tls, header * (secret != ":"))
        raise SandboxError(f"{variable} is not an HTTP proxy's address. Write it as http://HOST:PORT.")


@dataclass(frozen=True)
class Upstream:
    """`Upstream()` connects directly."""

    http: Hop | None = None
    https: Hop | None = None
    no_proxy: tuple[str, ...] = ()

    @classmethod
    def from_environment(cls, env: Mapping[str, str] = os.environ) -> Self:
        def value(name: str) -> str:
            return env.get(name.lower(), env.get(name, "")).strip()

        def hop(name: str) -> Hop | None:
            return next((Hop.parse(value(n), n) for n in (name, "ALL_PROXY") if value(n)), None)

        exempt = value("NO_PROXY").lower().replace(",", " ").split()
        return cls(hop("HTTP_PROXY"), hop("HTTPS_PROXY"), tuple(exempt))

    def hop(self, host: str, port: int, *, tunnel: bool) -> Hop | None:
        if any(_exempts(entry, host, port) for entry in self.no_proxy):
            return None
        return self.https if tunnel else self.http


def _exempts(entry: str, host: str, port: int) -> bool:
    if address := literal(host):
        with contextlib.suppress(ValueError):
            return address in ipaddress.ip_network(entry.strip("[]"), strict=False)
    domain = entry.lstrip("*.")
    spellings = (host, join_authority(host, port))
    return entry == "*" or any(name == domain or name.endswith(f".{domain}") for name in spellings)
