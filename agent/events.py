"""What a turn reports while it runs."""

from collections.abc import Callable
from dataclasses import dataclass

from agent.messages import AssistantMessage, ToolCall, ToolResult


@dataclass(frozen=True)
class TextDelta:
    text: str


@dataclass(frozen=True)
class ThinkingDelta:
    text: str


@dataclass(frozen=True)
class Retrying:
    """The model call failed and will be made again. Drop the deltas seen since the last reply."""

    attempt: int
    delay: float
    cause: str


@dataclass(frozen=True)
class Replied:
    message: AssistantMessage


@dataclass(frozen=True)
class ToolStarted:
    call: ToolCall


@dataclass(frozen=True)
class ToolFinished:
    call: ToolCall
    result: ToolResult


Event = TextDelta | ThinkingDelta | Retrying | Replied | ToolStarted | ToolFinished
Listener = Callable[[Event], None]
