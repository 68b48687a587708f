"""What is taken out of anything that is logged or traced."""

import re
from collections.abc import Mapping, Sequence

from bot.config.values import names_a_secret
from policies.secrets import MASK, mask

_MAX_DEPTH = 6
# Links that are their own key: shares, the receipt viewer, and Socket Mode's ticket.
_LINK_KEY = re.compile(r"(/s/|[?&](?:token|ticket|t|key|code)=)[\w%.~-]{8,}+")
_LONG_SEGMENT = re.compile(r"(?<=/)[\w-]{22,}+(?>(?:\.[\w-]{16,}+)*)")


def mask_text(text: str, secrets: Sequence[str]) -> str:
    text = _LINK_KEY.sub(rf"\1{MASK}", mask(text, secrets))
    return _LONG_SEGMENT.sub(lambda part: MASK if _is_random(part[0]) else part[0], text)


def _is_random(segment: str) -> bool:
    """Names, hashes and UUIDs seldom change case in the middle of a word, let alone this often."""
    return len(re.findall(r"[a-z][0-9]*[A-Z]|[A-Z][0-9]+[a-z]|[A-Z]{2}[a-z]", segment)) >= 3


def mask_value(name: str, value: object, secrets: Sequence[str], depth: int = 0) -> object:
    """The value as plain, masked JSON data."""
    if value is None or isinstance(value, bool | int | float):
        return value
    if names_a_secret(name) or name.lower() in ("authorization", "cookie") or depth > _MAX_DEPTH:
        return MASK
    if isinstance(value, Mapping):
        return {
            mask_text(str(key), secrets): mask_value(str(key), each, secrets, depth + 1)
            for key, each in value.items()
        }
    if isinstance(value, list | tuple | set | frozenset):
        return [mask_value("", each, secrets, depth + 1) for each in value]
    return mask_text(repr(value) if isinstance(value, BaseException) else str(value), secrets)
