"""The proxy and certificate variables. Libraries read them in different ways, so they get one plain form."""

import re
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from ipaddress import IPv6Address
from pathlib import Path

_HOST_OR_RANGE = re.compile(r"\*|[\w.-]+(:\d{1,5})?|\d+(\.\d+){3}/\d+", re.ASCII)


def tidy_network(environ: MutableMapping[str, str]) -> dict[str, str]:
    """Rewrites the variables, or else says what is wrong with each. A proxy's value is never shown."""
    # Imported here, since `agent` is slow to load and commands that stay offline do not need it.
    from agent.proxy_variables import UnusableProxy, read_exemptions, read_proxy

    no_proxy = ",".join(filter(None, map(_exemption, read_exemptions(environ))))
    plain = {"ALL_PROXY": "", "NO_PROXY": no_proxy}
    problems = {}
    for variable in ("HTTP_PROXY", "HTTPS_PROXY"):
        try:
            plain[variable] = "" if no_proxy == "*" else read_proxy(environ, variable)
        except UnusableProxy as error:
            problems[error.variable] = error.problem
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


def _exemption(entry: str) -> str:
    """Empty for one that httpx would fail on, such as an IPv6 range."""
    with suppress(ValueError):
        return str(IPv6Address(entry.strip("[]")))
    return entry if _HOST_OR_RANGE.fullmatch(entry) else ""
