"""The one reader of `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`. Lower case wins, as in curl."""

import ipaddress
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

Variable = Literal["HTTP_PROXY", "HTTPS_PROXY"]

_FORM = "must be http://HOST:PORT, or http://USER:PASSWORD@HOST:PORT with the password percent-encoded"
_SOCKS = "names a SOCKS proxy, which Sayso cannot use. Name an HTTP one, or unset it"


class UnusableProxy(ValueError):
    """Never shows the variable's value, which may hold a password."""

    def __init__(self, variable: str, problem: str) -> None:
        super().__init__(f"{variable} {problem}.")
        self.variable, self.problem = variable, problem


def read_proxy(environ: Mapping[str, str], variable: Variable) -> str:
    """The proxy's URL from `variable` or else `ALL_PROXY`; empty if neither is set."""
    source = variable if _value(environ, variable) else "ALL_PROXY"
    if not (text := _value(environ, source)):
        return ""
    text = text if "://" in text else f"http://{text}"
    with suppress(ValueError):
        url = urlsplit(text)
        is_bare = url.port != 0 and not (url.path.strip("/") or url.query or url.fragment)
        if is_bare and url.scheme in ("http", "https") and url.hostname and len(text.split()) == 1:
            return text
    raise UnusableProxy(source, _SOCKS if text.lower().startswith("socks") else _FORM)


def read_exemptions(environ: Mapping[str, str]) -> tuple[str, ...]:
    """`NO_PROXY`'s entries. With a `*` among them, only that."""
    entries = _value(environ, "NO_PROXY").replace(",", " ").split()
    return ("*",) if "*" in entries else tuple(entry.removeprefix("*") for entry in entries)


def is_exempt(exemptions: Sequence[str], host: str, port: int) -> bool:
    for entry in exemptions:  # urllib knows names, but no address ranges
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
    authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return bool(proxy_bypass_environment(authority, {"no": ",".join(exemptions)}))


def _value(environ: Mapping[str, str], name: str) -> str:
    return environ.get(name.lower(), environ.get(name, "")).strip()
