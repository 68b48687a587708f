"""What the server needs from a wire format."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from bot.demo.standins.model.script import Fault, ModelRequest, Reply

Json = dict[str, Any]
FRAGMENTS = 3


class Invalid(Exception):
    """The vendor would answer 400 with this message."""


@dataclass(frozen=True)
class Tokens:
    """`input` includes what was read from and written to the cache."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0


class Wire(Protocol):
    def key(self, headers: Mapping[str, str]) -> str: ...

    def read(self, body: Json, headers: Mapping[str, str]) -> ModelRequest:
        """Raises `Invalid`."""

    def caches(self, raw: bytes) -> bool: ...

    def too_long(self, tokens: int, limit: int) -> str: ...

    def error(self, fault: Fault) -> Json: ...

    def error_event(self, fault: Fault) -> bytes: ...

    def whole(self, request: ModelRequest, reply: Reply, tokens: Tokens) -> Json: ...

    def stream(self, request: ModelRequest, reply: Reply, tokens: Tokens) -> tuple[list[bytes], list[bytes]]:
        """The events that carry the content, and those that end the reply."""


def fragments(text: str) -> Iterator[str]:
    size = max(1, -(-len(text) // FRAGMENTS))
    return (text[start : start + size] for start in range(0, len(text), size))


def event(data: Json, name: str = "") -> bytes:
    return (f"event: {name}\n" * bool(name) + f"data: {json.dumps(data)}\n\n").encode()
