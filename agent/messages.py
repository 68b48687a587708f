"""A conversation as plain data, the same for every model provider."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Usage:
    """Tokens and money spent. `cost_usd` is None when the model has no known price."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            None if self.cost_usd is None or other.cost_usd is None else self.cost_usd + other.cost_usd,
        )


@dataclass(frozen=True)
class Image:
    media_type: str
    base64: str


@dataclass(frozen=True)
class ToolCall:
    """`arguments` is the JSON text as the model wrote it, which may be malformed."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class UserMessage:
    text: str
    images: tuple[Image, ...] = ()
    role: Literal["user"] = "user"


@dataclass(frozen=True)
class AssistantMessage:
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    thinking: tuple[dict[str, Any], ...] = ()  # signed by the provider; sent back unchanged
    usage: Usage = Usage()
    cut_off: bool = False  # the reply hit the output limit
    role: Literal["assistant"] = "assistant"


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    text: str
    is_error: bool = False
    role: Literal["tool"] = "tool"


Message = UserMessage | AssistantMessage | ToolResult


def unanswered(messages: Sequence[Message]) -> list[ToolCall]:
    """The last reply's tool calls that have no result yet, in order."""
    answered = 0
    for message in reversed(messages):
        if isinstance(message, AssistantMessage):
            return list(message.tool_calls[answered:])
        answered += isinstance(message, ToolResult)
    return []
