"""What remote turns share: their deadline, their prompt, their structured answer and their result."""

import asyncio
import json
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError

from agent.errors import OutputError
from agent.loop import Request
from agent.messages import AssistantMessage, Message, ToolResult, Usage, UserMessage
from agent.remote.errors import TurnTimeout
from agent.result import Result, steps_of
from agent.structured import FENCED
from agent.tools.function import json_schema, problems


class Deadline:
    """A run's allowance of time. Only waiting for the other side spends it: a person may think at length."""

    def __init__(self, seconds: float, who: str) -> None:
        self._seconds, self._left, self._who = seconds, seconds, who

    @asynccontextmanager
    async def ticking(self) -> AsyncIterator[None]:
        clock = asyncio.get_running_loop().time
        began = clock()
        try:
            async with asyncio.timeout(self._left):
                yield
        except TimeoutError:
            raise TurnTimeout(
                f"{self._who} did not finish its turn in {self._seconds:g} s, and was told to stop. It may "
                "be stuck on a command, a quota or its model; if the task is just long, raise `timeout`."
            ) from None
        finally:
            self._left -= clock() - began


def prompt_of(messages: Sequence[Message], *, fresh: bool) -> UserMessage | None:
    """What to send. The other side keeps the conversation, so only a `fresh` one is told the earlier part."""
    earlier, last = messages[:-1], messages[-1] if messages else None
    if not isinstance(last, UserMessage):
        return None
    if not (fresh and earlier):
        return last
    said = json.dumps([{"role": m.role, "text": m.text} for m in earlier if m.text], ensure_ascii=False)
    return replace(last, text=f"The conversation so far:\n{said}\n\n{last.text}")


class WantedOutput:
    """A structured answer: how to ask for it, how to read it, and one second chance."""

    def __init__(self, model: type[BaseModel], tool: str | None = None) -> None:
        self.model, self.schema = model, json_schema(model)
        self.tool = tool if self.schema.get("type") == "object" else None  # as a tool's arguments must be
        self._asked_again = False

    @property
    def request(self) -> str:
        if self.tool:
            return f"When you are done, give your answer by calling the `{self.tool}` tool."
        return (
            f"When you are done, reply with only JSON that fits this JSON Schema:\n{json.dumps(self.schema)}"
        )

    def read(self, candidates: Sequence[str]) -> BaseModel | str:
        """The first candidate that fits; else, once, the message that asks again."""
        faults = []
        for text in candidates:
            braced = text[text.find("{") : text.rfind("}") + 1]
            for attempt in [*reversed(FENCED.findall(text)), braced or text, text]:
                try:
                    return self.model.model_validate_json(attempt)
                except ValidationError as error:
                    faults.append(problems(error))
        problem = faults[0] if faults else "there was no answer"
        if self._asked_again:
            raise OutputError(
                f"The agent's answer is not a valid {self.model.__name__}, even at the second try: "
                f"{problem}. Simplify the schema, or say in the prompt what its fields mean."
            )
        self._asked_again = True
        return f"That answer cannot be used: {problem}. {self.request}"


def result_of(messages: Sequence[Message], first: int, **ending: Any) -> Result[Any]:
    """The run that began at `messages[first]`."""
    steps = steps_of(messages[first:])
    text = next((step.text for step in reversed(steps) if step.text), "")
    usage = sum((step.usage for step in steps), Usage())
    return replace(Result(text, steps, usage, tuple(messages), None), **ending)


def halted(messages: Sequence[Message], first: int, reason: str = "Interrupted.") -> Result[Any]:
    return result_of(messages, first, status="halted", reason=reason)


def paused(result: Result[Any], request: Request, waiting: Collection[str]) -> Result[Any]:
    """Ends `messages` with the `waiting` calls unanswered, which is how `decision=` finds them."""
    index, reply = next(
        (index, message)
        for index, message in reversed(list(enumerate(result.messages)))
        if isinstance(message, AssistantMessage) and any(c.id == request.id for c in message.tool_calls)
    )
    results = {m.call_id: m for m in result.messages[index:] if isinstance(m, ToolResult)}
    done = [call for call in reply.tool_calls if call.id in results and call.id not in waiting]
    rest = sorted((c for c in reply.tool_calls if c not in done), key=lambda call: call.id != request.id)
    ending: list[Message] = [replace(reply, tool_calls=(*done, *rest)), *(results[call.id] for call in done)]
    return replace(result, messages=(*result.messages[:index], *ending), status="paused", pending=request)
