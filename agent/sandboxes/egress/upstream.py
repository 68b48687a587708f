"""The proxy, if any, through which the host itself reaches the network."""

import base64
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from agent.errors import SandboxError
from agent.proxy_variables import UnusableProxy, is_exempt, read_exemptions, read_proxy


@dataclass(frozen=True)
class Hop:
    host: str
    port: int
    tls: bool = False
    authorization: str = field(default="", repr=False)  # the value of Proxy-Authorization, or nothing

    @classmethod
    def parse(cls, url: str) -> Self:
        parts = urlsplit(url)
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        authorization = "" if login == ":" else f"Basic {base64.b64encode(login.encode()).decode()}"
        tls = parts.scheme == "https"
        return cls(parts.hostname or "", parts.port or (443 if tls else 80), tls, authorization)


@dataclass(frozen=True)
class Upstream:
    """`Upstream()` connects directly."""

    http: Hop | None = None
    https: Hop | None = None
    no_proxy: tuple[str, ...] = ()

    @classmethod
    def from_environment(cls, env: Mapping[str, str] = os.environ) -> Self:
        try:
            urls = read_proxy(env, "HTTP_PROXY"), read_proxy(env, "HTTPS_PROXY")
        except UnusableProxy as error:
            raise SandboxError(str(error)) from None
        http, https = (Hop.parse(url) if url else None for url in urls)
        return cls(http, https, read_exemptions(env))

    def hop(self, host: str, port: int, *, tunnel: bool) -> Hop | None:
        if is_exempt(self.no_proxy, host, port):
            return None
        return self.https if tunnel else self.http
