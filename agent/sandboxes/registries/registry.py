"""A package registry, and which of the addresses on its host are packages."""

import base64
import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import quote, unquote, urlsplit

from agent.errors import SandboxError

Kind = Literal["python", "node", "go", "rust", "java", "ruby"]

SHORTEST_SECRET = 8  # hiding a shorter text wherever it occurs would damage ordinary pages

_NAME = r"[\w~][\w.~+-]*"
_PACKAGE = rf"(@{_NAME}/)?{_NAME}"
# What may be read below the registry's address. Its server often has other pages, some of which show the
# credential or everything that it can read.
_PAGES: dict[Kind, str] = {
    "python": rf"({_NAME}(/|/index\.html)?)?",
    "node": rf"{_PACKAGE}(/(latest|\d[\w.+-]*))?",
    "go": r".+/@v/(list|[^/]+\.(info|mod|zip))|.+/@latest|sumdb/[^/]+/(supported|latest|(lookup|tile)/.+)",
    "rust": r"config\.json|([12]|3/\w|[\w-]{2}/[\w-]{2})/[\w-]+",
    "java": r".+\.(pom|jar|war|aar|klib|module|toml|zip|tar\.gz|exe|xml)(\.(sha1|sha256|sha512|md5|asc))?",
    "ruby": rf"versions|names|info/{_NAME}|(\w+_)?specs\.4\.8\.gz|quick/Marshal\.4\.8/[^/]+\.gemspec\.rz",
}
# Poetry reads PyPI's JSON API, which is outside the index's address.
_PYPI, _PYPI_API = ("pypi.org", 443), rf"/pypi/{_NAME}(/\d[\w.!+-]*)?/json"
# Package files, which pages and lock files may place anywhere on the same host.
_FILES: dict[Kind, str] = {
    "python": r".*/[^/]+-\d[^/]*\.(whl|tar\.gz|tar\.bz2|zip)(\.metadata)?",
    "node": rf".*/[^/]+-\d[^/]*\.tgz|/download/@{_NAME}/{_NAME}/\d[^/]*/[0-9a-f]+",
    "rust": r".*/[\w-]+/\d[^/]*/download|.*/[^/]+\.crate",
    "ruby": r".*/gems/[^/]+\.gem",
}


@dataclass(frozen=True)
class Registry:
    """`token` is sent as a bearer token; `username` and `password` by basic authentication.

    With `default`, the sandbox's package managers use it in place of the public registry of its kind.
    """

    kind: Kind
    url: str
    token: str = field(default="", repr=False)
    username: str = ""
    password: str = field(default="", repr=False)
    default: bool = True

    def __post_init__(self) -> None:
        if self.kind not in _PAGES:
            raise SandboxError(f"{self.kind!r} is no kind of registry. Use one of {', '.join(_PAGES)}.")
        url = urlsplit(self.url)
        if url.scheme not in ("http", "https") or not url.hostname or url.username or url.query:
            raise SandboxError("A registry's url must be like https://HOST/PATH, with no password or query.")

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "https"

    @property
    def address(self) -> tuple[str, int]:
        url = urlsplit(self.url)
        return canonical_host(url.hostname or ""), url.port or (443 if self.tls else 80)

    @property
    def authorization(self) -> str:
        if self.token:
            return f"Bearer {self.token}"
        login = f"{self.username}:{self.password}"
        return f"Basic {base64.b64encode(login.encode()).decode()}" if login != ":" else ""

    @property
    def secrets(self) -> list[bytes]:
        """The forms in which a server might repeat the credential, longest first."""
        secret = self.token or self.password
        forms = {self.authorization, self.authorization.partition(" ")[2], secret, quote(secret, safe="")}
        return sorted((f.encode() for f in forms if len(f) >= SHORTEST_SECRET), key=len, reverse=True)

    def contains(self, path: str) -> bool:
        return f"{unquote(path)}/".startswith(self._base)

    def is_page(self, path: str) -> bool:
        if self.address == _PYPI and re.fullmatch(_PYPI_API, unquote(path)):
            return True
        below = unquote(path)[len(self._base) :]
        return _is_plain(path) and self.contains(path) and bool(re.fullmatch(_PAGES[self.kind], below))

    def is_file(self, path: str) -> bool:
        pattern = _FILES.get(self.kind)
        return _is_plain(path) and pattern is not None and bool(re.fullmatch(pattern, unquote(path)))

    @property
    def _base(self) -> str:
        return unquote(urlsplit(self.url).path).rstrip("/") + "/"


def canonical_host(host: str) -> str:
    return "127.0.0.1" if host == "localhost" else host


def _is_plain(path: str) -> bool:
    """False for a path that a server might read as another one."""
    return len(path) <= 1000 and not re.search(r"/\.\.?(/|$)|//|[\\;%?#\x00-\x20\x7f]", unquote(path))
