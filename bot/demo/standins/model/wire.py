"""What the server needs from a wire format, and what the formats share."""

import base64
import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bot.demo.standins.model.script import Fault, ModelRequest, Reply, Seen

Json = dict[str, Any]
FRAGMENTS = 3
DEFAULT_THOUGHT = "Let me think."
CLAUDE_WITHOUT_BINDING = re.compile(r"claude-(3|\w+-4)")


class Invalid(Exception):
    """The vendor would answer 400 with this message."""


@dataclass(frozen=True)
class Tokens:
    """`input` includes what was read from and written to the cache."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0


class Wire(ABC):
    """One request's format. `model` is given where the address names it. Defaults are OpenAI's."""

    content_type = "text/event-stream"
    ping = b": ping\n\n"

    def __init__(self, model: str = "") -> None:
        self.model = model

    @abstractmethod
    def read(self, body: Json, headers: Mapping[str, str]) -> ModelRequest:
        """Raises `Invalid`."""

    @abstractmethod
    def stream(self, request: ModelRequest, reply: Reply, tokens: Tokens) -> tuple[list[bytes], list[bytes]]:
        """The events that carry the content, and those that end the reply."""

    def whole(self, request: ModelRequest, reply: Reply, tokens: Tokens) -> Json | None:
        """The answer to a request for no stream. None if this format is only served as a stream."""
        return None

    def key(self, headers: Mapping[str, str]) -> str:
        return headers.get("api-key") or headers.get("Authorization", "").removeprefix("Bearer ")

    def caches(self, raw: bytes) -> bool:
        return False

    def too_long(self, tokens: int, limit: int) -> str:
        return (
            f"This model's maximum context length is {limit} tokens. However, your messages resulted in "
            f"{tokens} tokens. Please reduce the length of the messages."
        )

    def error(self, fault: Fault) -> Json:
        kind = "server_error" if fault.status >= 500 else "invalid_request_error"
        codes = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}
        code = "context_length_exceeded" if "maximum context" in fault.message else codes.get(fault.status)
        return {"error": {"message": fault.message, "type": kind, "param": None, "code": fault.code or code}}

    def error_headers(self, fault: Fault) -> dict[str, str]:
        return {} if fault.retry_after is None else {"Retry-After": str(fault.retry_after)}

    def error_event(self, fault: Fault) -> bytes:
        return event(self.error(fault))


def fragments(text: str) -> Iterator[str]:
    size = max(1, -(-len(text) // FRAGMENTS))
    return (text[start : start + size] for start in range(0, len(text), size))


def event(data: Json, name: str = "") -> bytes:
    return (f"event: {name}\n" * bool(name) + f"data: {json.dumps(data)}\n\n").encode()


def finish_reason(reply: Reply, *, refusal: str, length: str, calls: str, stop: str) -> str:
    """The vendor's own word for how `reply` ends."""
    usual = refusal if reply.refused else length if reply.cut_off else calls if reply.calls else stop
    return reply.finish or usual


def seal(thought: str, bound_to: object) -> str:
    """A signature that holds its thought, as vendors' do, and opens only for the same `bound_to`."""
    digest = hashlib.sha256(repr((thought, bound_to)).encode()).hexdigest()
    return base64.b64encode(json.dumps([thought, digest]).encode()).decode()


def unseal(signature: object, bound_to: object, complaint: str) -> str:
    """The thought in `signature`. Raises `Invalid`."""
    try:
        thought = str(json.loads(base64.b64decode(str(signature)))[0])
    except (ValueError, LookupError, TypeError):
        raise Invalid(complaint) from None
    if seal(thought, bound_to) != signature:
        raise Invalid(complaint)
    return thought


def claude_prefix(request: ModelRequest, length: int | None = None) -> object:
    """What Claude binds a thinking block to: the system prompt, the tools and the messages before it."""
    if CLAUDE_WITHOUT_BINDING.search(request.model):
        return "claude"
    earlier = [replace(seen, thinking=()) for seen in request.messages[:length]]
    return request.system, request.tools, earlier


def with_claude_thinking(request: ModelRequest) -> ModelRequest:
    """Checks the signatures that each message has in `thinking`, and puts their thoughts in their place."""
    messages = []
    for number, seen in enumerate(request.messages):
        complaint = (
            f"messages.{number}.content.0: Invalid `signature` in `thinking` block. "
            "The block is bound to a different conversation."
        )
        thoughts = (unseal(signed, claude_prefix(request, number), complaint) for signed in seen.thinking)
        messages.append(replace(seen, thinking=tuple(thoughts)))
    return replace(request, messages=tuple(messages))


def current_turn(messages: Sequence[Seen]) -> Sequence[Seen]:
    """The messages since the user last spoke."""
    return messages[max((n for n, seen in enumerate(messages) if seen.role == "user"), default=0) :]
