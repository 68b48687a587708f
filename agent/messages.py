"""A conversation as plain data, the same for every model provider."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

UNSTORABLE = re.compile("[\0\ud800-\udfff]")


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
class ProviderState:
    """What a provider attached to a reply and wants back, such as encrypted reasoning. It is opaque to us."""

    fields: dict[str, Any] = field(default_factory=dict)
    call_fields: dict[str, dict[str, Any]] = field(default_factory=dict)  # by the call's id
    preamble: str = ""  # what the model wrote before `text`: inline thinking, or commentary
    prefix: str = ""  # a digest of the request that it answered
    replaces_earlier: bool = False  # the provider refused the state of the replies before it


@dataclass(frozen=True)
class AssistantMessage:
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    thinking: tuple[dict[str, Any], ...] = ()  # signed by the provider; sent back unchanged
    usage: Usage = Usage()
    cut_off: bool = False  # the reply hit the output limit
    role: Literal["assistant"] = "assistant"
    refused: bool = False  # the model or its provider declined; `text` is no answer
    model: str = field(default="", compare=False)  # the one that gave it, and alone gets `state` back
    state: ProviderState = field(default_factory=ProviderState, compare=False, repr=False)


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    text: str
    is_error: bool = False
    role: Literal["tool"] = "tool"
    images: tuple[Image, ...] = ()


Message = UserMessage | AssistantMessage | ToolResult


def unanswered(messages: Sequence[Message]) -> list[ToolCall]:
    """The last reply's tool calls that have no result yet, in order."""
    answered = 0
    for message in reversed(messages):
        if isinstance(message, AssistantMessage):
            return list(message.tool_calls[answered:])
        answered += isinstance(message, ToolResult)
    return []


def storable(text: str) -> str:
    """The text with NULs and lone surrogates replaced, as providers and databases refuse them."""
    if (text.isascii() and "\0" not in text) or not UNSTORABLE.search(text):
        return text
    # The round trip joins a pair whose halves arrived in different pieces of a stream.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\0", "\ufffd")


def dump_message(message: Message) -> dict[str, Any]:
    """The message as JSON data that any database can hold."""
    data = {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(message).items()}
    return data | {"text": storable(message.text)}


def load_message(data: Mapping[str, Any]) -> Message:
    """The reverse of `dump_message`. Raises `ValueError`."""
    try:
        images = tuple(Image(**image) for image in data.get("images", ()))
        match data["role"]:
            case "user":
                return UserMessage(data["text"], images)
            case "assistant":
                return AssistantMessage(
                    data["text"],
                    tuple(ToolCall(**call) for call in data.get("tool_calls", ())),
                    tuple(data.get("thinking", ())),
                    Usage(**data.get("usage", {})),
                    data.get("cut_off", False),
                    refused=data.get("refused", False),
                    model=data.get("model", ""),
                    state=ProviderState(**data.get("state", {})),
                )
            case "tool":
                return ToolResult(data["call_id"], data["text"], data.get("is_error", False), images=images)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"This is not a message as `dump_message` writes them: {error!r}.") from error
    raise ValueError(f"A message's role is user, assistant or tool, not {data['role']!r}.")
