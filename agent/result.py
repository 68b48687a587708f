"""How a run ended, and what it did on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from agent.loop import Request
from agent.messages import AssistantMessage, Message, ToolCall, ToolResult, Usage

Output_co = TypeVar("Output_co", covariant=True)
Status = Literal["finished", "paused", "halted"]


@dataclass(frozen=True)
class Step:
    """One reply of the model, with the results of its tool calls."""

    reply: AssistantMessage
    results: tuple[ToolResult, ...] = ()

    @property
    def text(self) -> str:
        return self.reply.text

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return self.reply.tool_calls

    @property
    def usage(self) -> Usage:
        return self.reply.usage


@dataclass(frozen=True)
class Result(Generic[Output_co]):
    """`steps` and `usage` cover this run; `messages` is the whole conversation, ready to continue."""

    text: str
    steps: tuple[Step, ...]
    usage: Usage
    messages: tuple[Message, ...]
    output: Output_co  # the validated structured answer, or None
    status: Status = "finished"
    reason: str = ""  # why it halted
    pending: Request | None = None  # the call that it paused at


def steps_of(messages: Sequence[Message]) -> tuple[Step, ...]:
    """Each reply in `messages` with the results that follow it."""
    steps: list[Step] = []
    for message in messages:
        if isinstance(message, AssistantMessage):
            steps.append(Step(message))
        elif isinstance(message, ToolResult) and steps:
            steps[-1] = Step(steps[-1].reply, (*steps[-1].results, message))
    return tuple(steps)
