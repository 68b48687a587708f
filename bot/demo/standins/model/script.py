"""What a script sees and what it may answer, the same in every wire format."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Call:
    """A tool call. Text `arguments` are sent as they are, so they may be malformed. No `id`: a fresh one."""

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    id: str | None = None

    @property
    def json(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class Seen:
    """One message of a request. A tool's result has the role `tool` and names its `call_id`."""

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str = ""
    images: tuple[str, ...] = ()  # their media types
    thinking: tuple[str, ...] = ()


@dataclass(frozen=True)
class ModelRequest:
    format: Literal["openai", "anthropic", "responses", "gemini", "bedrock", "ollama"]
    model: str
    system: str
    messages: tuple[Seen, ...]
    tools: Mapping[str, Mapping[str, Any]]  # name -> JSON Schema
    body: Mapping[str, Any] = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)

    @property
    def last(self) -> Seen:
        return self.messages[-1]

    @property
    def prompt(self) -> str:
        """The latest user message."""
        return next((seen.text for seen in reversed(self.messages) if seen.role == "user"), "")

    @property
    def results(self) -> list[str]:
        """The tool results since the latest user message, oldest first."""
        found = []
        for seen in reversed(self.messages):
            if seen.role == "user":
                break
            if seen.role == "tool":
                found.append(seen.text)
        return found[::-1]

    @property
    def text(self) -> str:
        """Everything that the model was shown, for searching."""
        parts = [self.system]
        for seen in self.messages:
            parts += [seen.text, *(made.json for made in seen.calls)]
        return "\n".join(parts)


@dataclass(frozen=True)
class Reply:
    """`cut_off` reports the output limit. Token counts default to one for every four characters."""

    text: str = ""
    calls: Sequence[Call] = ()
    thinking: str = ""
    cut_off: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    refused: bool = False  # ends in the vendor's way of declining
    finish: str = ""  # any other finish reason, in the vendor's own word
    commentary: str = ""  # a message before the answer, in the Responses format
    thinking_time: float = 0  # seconds of nothing but pings before the content


@dataclass(frozen=True)
class Fault:
    """An HTTP error in the vendor's shape."""

    status: int
    message: str = ""
    retry_after: float | str | None = None
    code: str = ""  # in OpenAI's format, such as `insufficient_quota`


@dataclass(frozen=True)
class CutStream:
    """Starts sending `reply` and never finishes.

    `drop` breaks the connection, `close` ends the body as if all were well, `error` sends an error
    event, and `stall` goes silent until the client gives up.
    """

    reply: Reply = Reply("I was about to")
    how: Literal["drop", "close", "error", "stall"] = "drop"


Answer = Reply | Fault | CutStream | str
Script = Callable[[ModelRequest], Answer | Awaitable[Answer]]


def call(name: str, /, **arguments: Any) -> Reply:
    """A reply that is one tool call."""
    return Reply(calls=(Call(name, arguments),))


def in_order(*steps: Answer | Script) -> Script:
    """A script that gives one step to each request, and an error that is not retried after the last."""
    remaining = iter(steps)

    def script(request: ModelRequest) -> Answer | Awaitable[Answer]:
        step = next(remaining, Fault(400, f"The script has only {len(steps)} steps."))
        return step(request) if callable(step) else step

    return script
