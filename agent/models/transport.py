"""How a request reaches a provider."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from agent.messages import Message
from agent.tools.base import ToolSpec


@dataclass(frozen=True)
class Connection:
    api_base: str | None
    api_key: str | None = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    timeout: float
    params: Mapping[str, Any] = field(repr=False)  # in litellm's names


class Transport(Protocol):
    def chunks(
        self, messages: Sequence[Message], instructions: str, tools: Sequence[ToolSpec]
    ) -> AsyncGenerator[dict[str, Any], None]:
        """One attempt's chunks, in the chat completions format. Raises `Failure`."""
