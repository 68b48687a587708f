"""Host lists: what an operator may write, what a model may ask for, and what each one covers."""

import ipaddress
import re
from collections.abc import Iterable
from types import MappingProxyType

HOST_SETS = MappingProxyType(
    {
        "@python": ("pypi.org", "files.pythonhosted.org"),
        "@conda": ("conda.anaconda.org", "repo.anaconda.com"),
        "@node": ("registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com"),
        "@go": ("proxy.golang.org", "sum.golang.org"),
        "@rust": ("crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org"),
        "@java": (
            "repo.maven.apache.org",
            "repo1.maven.org",
            "plugins.gradle.org",
            "plugins-artifacts.gradle.org",
            "services.gradle.org",
        ),
        "@ruby": ("rubygems.org", "index.rubygems.org"),
        "@php": ("packagist.org", "repo.packagist.org"),
        "@dotnet": ("api.nuget.org",),
        "@debian": ("deb.debian.org", "security.debian.org"),
        "@ubuntu": ("archive.ubuntu.com", "security.ubuntu.com", "ports.ubuntu.com"),
        "@alpine": ("dl-cdn.alpinelinux.org",),
        "@github": (
            "github.com",
            "api.github.com",
            "codeload.github.com",
            "raw.githubusercontent.com",
            "objects.githubusercontent.com",
            "release-assets.githubusercontent.com",
        ),
    }
)
WEB_PORTS = (80, 443)
MAX_ENTRY = 2048

_NAME = re.compile(r"(?!-)[a-z0-9_-]{1,63}(?:\.(?!-)[a-z0-9_-]{1,63})*")
_AUTHORITY = re.compile(r"(\[[0-9a-f:.]+\]|[^:\[\]]+)(?::([0-9]{1,5}))?")
_SCHEME_PORTS = MappingProxyType({"ssh": 22, "git+ssh": 22, "sftp": 22, "git": 9418, "ftp": 21})


def expand_hosts(entries: Iterable[str]) -> tuple[str, ...]:
    """An operator's entries as "host" or "host:port", with named sets expanded and repeats dropped."""
    hosts: list[str] = []
    for entry in entries:
        text = entry.strip().lower()
        if text in HOST_SETS:
            hosts += HOST_SETS[text]
        elif text.startswith("@"):
            raise ValueError(f"{entry[:80]!r} is not a named set. Use one of {', '.join(HOST_SETS)}.")
        else:
            hosts.append(_normalise(text))
    return tuple(dict.fromkeys(hosts))


def parse_host(text: str) -> str:
    """The one "host" or "host:port" that a model asks for, by name or URL. Raises ValueError otherwise."""
    text = text.strip().lower()
    if text in HOST_SETS:
        raise ValueError(f"{text} is a set. Ask for one of its hosts: {', '.join(HOST_SETS[text])}.")
    host = _normalise(text)
    if host.startswith("*"):
        raise ValueError(f"{host!r} is a wildcard. Ask for one host, such as {host[2:]}.")
    return host


def host_matches(entries: Iterable[str], host: str, port: int) -> bool:
    """Whether the entries cover a connection. A bare host means ports 80 and 443."""
    name = _canonical(host.lower())
    if name is None:
        return False
    for entry in expand_hosts(entries):
        pattern, listed = _split(entry)
        if port in (WEB_PORTS if listed is None else (listed,)) and (
            name == pattern or (pattern.startswith("*.") and name.endswith(pattern[1:]))
        ):
            return True
    return False


def uncovered(entries: Iterable[str], needed: Iterable[str]) -> tuple[str, ...]:
    """Those of the needed hosts that the entries do not cover."""
    allowed = expand_hosts(entries)
    missing = []
    for host in expand_hosts(needed):
        name, port = _split(host)
        if not host_matches(allowed, name, port or 443):
            missing.append(host)
    return tuple(missing)


def _split(entry: str) -> tuple[str, int | None]:
    name, colon, port = entry.rpartition(":")
    return (name, int(port)) if colon and port.isdigit() else (entry, None)


def _normalise(text: str) -> str:
    problem = ValueError(
        f'{text[:80]!r} is not a host. Write "example.com", "example.com:8443" or a set such as "@python".'
    )
    if len(text) > MAX_ENTRY or re.search(r"[\s\\]", text):
        raise problem
    scheme, is_url, rest = text.partition("://")
    if is_url:
        authority = re.split(r"[/?#]", rest, maxsplit=1)[0].rpartition("@")[2]
    else:
        authority, _, path = text.partition("/")
        if path.isdigit():
            raise ValueError(f"{text[:80]!r} is a range of addresses. List each address or name by itself.")
    if authority.count(":") > 1 and not authority.startswith("["):
        authority = f"[{authority}]"
    parts = _AUTHORITY.fullmatch(authority)
    if not parts:
        raise problem
    wildcard = "*." if parts[1].startswith("*.") else ""
    name = _canonical(parts[1].removeprefix(wildcard))
    port = int(parts[2]) if parts[2] else _SCHEME_PORTS.get(scheme) if is_url else None
    if name is None or (port is not None and not 0 < port < 65536):
        raise problem
    if wildcard and ("." not in name or name[-1].isdigit()):
        raise ValueError(f'{text[:80]!r} covers too much. Put a domain after the star: "*.example.com".')
    return wildcard + name + (f":{port}" if port else "")


def _canonical(name: str) -> str | None:
    """One spelling for each host, or None if it is not a host."""
    try:
        if ":" in name:
            return f"[{ipaddress.IPv6Address(name.strip('[]')).compressed}]"
        name = name.removesuffix(".")
        if not name.isascii():
            name = name.encode("idna").decode()
        if re.fullmatch(r"[0-9]+|0x[0-9a-f]*", name.rpartition(".")[2]):
            # Resolvers read "2130706433" and "0x7f.1" as addresses; a person reading a card does not.
            return str(ipaddress.IPv4Address(name))
    except ValueError:
        return None
    return name if len(name) <= 253 and _NAME.fullmatch(name) else None
