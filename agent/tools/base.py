"""What the loop needs from a tool."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from agent.messages import Image


@dataclass(frozen=True)
class ToolSpec:
    """What the model is told about a tool. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True)
class ToolOutput:
    """`text` goes to the model. `facts` is for the caller: a command's `exit_code` and `output_sha256`."""

    text: str
    is_error: bool = False
    facts: Mapping[str, str | int] = field(default_factory=dict)
    images: tuple[Image, ...] = ()  # shown to the model with `text`


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    def parse(self, arguments: str) -> dict[str, Any]:
        """The model's JSON text as checked, JSON-safe arguments. Raises `ToolError`."""

    async def run(self, arguments: Mapping[str, Any]) -> ToolOutput:
        """Raises `ToolError` for a failure that the model should read."""
