"""The hosts that a command names, and whether they are the sandbox's own loopback."""

import re
from collections.abc import Iterable, Sequence

from policies.effects import PLAIN, is_literal
from policies.network import parse_host
from policies.shell.context import Context

URL = re.compile(r"[a-z][a-z0-9+]*://")
_LOOPBACK = re.compile(
    r"(?:[a-z][a-z0-9+]*://)?(?:[\w.%:+-]*@)?"
    r"(?:(?:[a-z0-9-]+\.)*localhost|127(?:\.\d{1,3}){3}|0\.0\.0\.0|\[::1?\]|::1|(?=:\d))"
    rf"(?::(?P<port>\d{{1,5}}|\d{{0,5}}{PLAIN}\w+))?(?:[/?#].*)?",
    re.I | re.S,
)
# Without a scheme, only its ending tells a host's name from a file's.
_BARE_HOST = re.compile(
    r"(?:[\w.-]+@)?(?:(?:[a-z0-9-]{1,63}\.){1,8}(?:com|org|net|io|dev|ai|co|edu|gov|cloud|internal|corp|example"
    r"|invalid|info|biz|xyz|eu|uk|de|fr|cn|ru|jp)|\d{1,3}(?:\.\d{1,3}){3})(?:[:/].*)?|[\w.-]+@[\w.-]+:.*"
    r"|(?:[a-z0-9-]{1,63}\.){1,8}[a-z]{2,20}:\d{2,5}(?:/.*)?",
    re.I | re.S,
)
_EMAIL = re.compile(r"[\w.+-]+@[\w.-]+")
_SERVES = re.compile(r"\.(listen|bind)\(|Server\b|AF_UNIX|server\.test")
_CONNECTS = re.compile(r"connect|sendto|\.(get|post|request)\(|fetch|urlopen", re.I)


def is_own(context: Context, address: str, usual_port: int | None = None) -> bool:
    """Whether an address is the sandbox's own loopback. A port that the operator lists is the host's."""
    found = _LOOPBACK.fullmatch(address) if context.private else None
    if found is None:
        return False
    lent = {match["port"] for host in context.rules.network_allow if (match := _LOOPBACK.fullmatch(host))}
    port = found["port"] or str(usual_port or "")
    return not (lent - {None}) or (is_literal(port) and port not in lent)


def is_address(word: str) -> bool:
    """Whether a word that could be anything is plainly a URL or a host."""
    if URL.match(word):
        return not word.startswith(("file:", "sqlite:", "unix:"))
    return len(word) < 2048 and bool(_BARE_HOST.fullmatch(word) or _LOOPBACK.fullmatch(word))


def reach(
    context: Context,
    subject: object,
    urls: Sequence[str],
    rule: str = "network",
    usual: tuple[str, ...] = (),
    grants: tuple[str, ...] = (),
    *,
    proxied: bool = False,
) -> None:
    """`usual` are the hosts that the program always needs. Through the proxy, loopback is the host's."""
    foreign = [url for url in urls if proxied or not is_own(context, url)]
    if urls and not foreign and not usual and rule != "remote-change":
        context.add("runs-code", subject)
        return
    found = [_host(url) for url in foreign]
    hosts = tuple(dict.fromkeys((*usual, *(host for host in found if host))))
    context.add(rule, subject, hosts, bool(hosts) and None not in found, () if foreign else grants)


def reach_from_code(context: Context, subject: object, strings: Iterable[str], code: str) -> None:
    """For code whose destination is not an argument of the call: its strings say where it goes."""
    addresses = [text for text in strings if is_address(text) and not _EMAIL.fullmatch(text)]
    only_serves = _SERVES.search(code) and ("AF_UNIX" in code or not _CONNECTS.search(code))
    if context.private and not addresses and only_serves:
        context.add("runs-code", subject)
    else:
        reach(context, subject, addresses)


def _host(url: str) -> str | None:
    if "://" in url:
        url = re.split(r"[\s=@]", url.partition("://")[0])[-1] + "://" + url.partition("://")[2]
    elif remote := re.match(r"[\w.-]+@([\w.-]+)(:|$)", url):
        url = f"ssh://{remote[1]}"
    elif not re.match(r"[\w-]+(\.[\w-]+)+($|[:/])|localhost\b", url):
        return None
    else:
        url = url.partition("/")[0]
    try:
        return parse_host(url) if is_literal("/".join(url.split("/")[:3])) else None
    except ValueError:
        return None
