"""Reading the host that a sandbox asks for, and telling public addresses from the rest."""

import ipaddress
import re

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

AUTHORITY = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]{1,254}))(?::(?P<port>[0-9]{1,5}))?")
LABEL = re.compile(r"[a-z0-9_-]{1,63}")
NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
# Python's own list of these differs between releases. The last is a cloud's internal endpoint.
SPECIAL = tuple(
    map(ipaddress.ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2002::/16", "168.63.129.16/32"))
)


def parse_authority(text: str, default_port: int | None = None) -> tuple[str, int]:
    """`host:port` in its one canonical spelling. Raises `ValueError`."""
    match = AUTHORITY.fullmatch(text.lower()) if text.isascii() else None
    port = int(match["port"] or default_port or 0) if match else 0
    if not match or not 0 < port < 65536:
        raise ValueError("it does not name a host and a port")
    if match["v6"]:
        return str(ipaddress.IPv6Address(match["v6"])), port
    host = match["name"].removesuffix(".")
    if not all(LABEL.fullmatch(label) for label in host.split(".")):
        raise ValueError("it does not name a host and a port")
    return host, port


def literal(host: str) -> Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_oddly_spelt(host: str) -> bool:
    """Such as 0x7f.1 or 2130706433, which resolvers take for addresses and people do not."""
    return literal(host) is None and NUMBER.fullmatch(host.rpartition(".")[2]) is not None


def is_public(address: Address) -> bool:
    if address.version == 6 and address not in GLOBAL_UNICAST:
        return False  # also the forms that wrap an IPv4 address
    return address.is_global and not address.is_multicast and not any(address in net for net in SPECIAL)


def join_authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
