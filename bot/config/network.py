"""The proxy and certificate variables. Libraries read them in different ways, so they get one plain form."""

import re
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from ipaddress import IPv6Address
from pathlib import Path
from urllib.parse import urlsplit

_FORM = "must be http://HOST:PORT, or http://USER:PASSWORD@HOST:PORT with the password percent-encoded"
_HOST_OR_RANGE = re.compile(r"[\w.-]+(:\d{1,5})?|\d+(\.\d+){3}/\d+", re.ASCII)


def tidy_network(environ: MutableMapping[str, str]) -> dict[str, str]:
    """Rewrites the variables, or else says what is wrong with each. A proxy's value is never shown."""
    exempt = _value(environ, "NO_PROXY").replace(",", " ").split()
    no_proxy = "*" if "*" in exempt else ",".join(filter(None, map(_exemption, exempt)))
    plain = {"ALL_PROXY": "", "NO_PROXY": no_proxy}
    problems = {}
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        source = name if _value(environ, name) else "ALL_PROXY"
        proxy = "" if no_proxy == "*" else _value(environ, source)
        plain[name] = proxy = proxy if "://" in proxy or not proxy else f"http://{proxy}"
        if proxy.lower().startswith("socks"):
            problems[source] = "names a SOCKS proxy, which Sayso cannot use. Name an HTTP one, or unset it"
        elif proxy and not _is_proxy(proxy):
            problems[source] = _FORM
    if (file := environ.get("SSL_CERT_FILE")) and not Path(file).is_file():
        problems["SSL_CERT_FILE"] = f"names {file}, which is not a file. Correct it, or unset it"
    if problems:
        return problems
    for name, value in plain.items():
        for spelling in (name, name.lower()):
            if value or spelling in environ:  # emptied, not removed, or `.env` would fill it again
                environ[spelling] = value
    return {}


def proxy_logins(variables: Mapping[str, str]) -> list[str]:
    """Each `USER:PASSWORD@`, to be masked."""
    proxies = (value for name, value in variables.items() if name.upper().endswith("_PROXY"))
    return [login[1] for value in proxies if (login := re.match(r"(?:\w+://)?(.*:.*@)", value))]


def _value(environ: Mapping[str, str], name: str) -> str:
    return environ.get(name.lower(), environ.get(name, "")).strip()


def _is_proxy(text: str) -> bool:
    try:
        url = urlsplit(text)
        is_bare = url.port != 0 and not (url.path.strip("/") or url.query or url.fragment)
    except ValueError:
        return False
    return is_bare and url.scheme in ("http", "https") and bool(url.hostname) and len(text.split()) == 1


def _exemption(entry: str) -> str:
    """Empty for one that httpx would fail on, such as an IPv6 range."""
    with suppress(ValueError):
        return str(IPv6Address(entry.strip("[]")))
    entry = entry.removeprefix("*")
    return entry if _HOST_OR_RANGE.fullmatch(entry) else ""
