"""The library's side of the loop: a conversation in memory, with limits, approval and compaction."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from agent.base import Approve, Job, OnStep, decide, settled
from agent.compaction import compact, needs_compaction, without_images
from agent.errors import ImageRejected, OutputError
from agent.events import Listener
from agent.loop import Allow, Decision, Ending, Finished, Halted, Loop, Paused, Request
from agent.messages import AssistantMessage, Message, ToolResult, Usage, UserMessage, unanswered
from agent.models.base import Model
from agent.result import Result, steps_of
from agent.structured import FINAL_ANSWER, REMINDER, FinalAnswer
from agent.tools.base import Tool

MAX_REMINDERS = 2
IMAGE_REFUSED = "\n[The model's provider refused this image, so it was left out.]"
INTERRUPTED = "This call was interrupted. It may have run in part or in whole: check before repeating it."


@dataclass(frozen=True)
class Rules:
    max_steps: int
    max_cost_usd: float | None
    approve: Approve | None
    on_step: OnStep | None


class LocalTurn:
    """`prepare` is awaited for each call that is about to run. `check` raises if the run must not go on."""

    def __init__(
        self,
        model: Model,
        job: Job,
        rules: Rules,
        prepare: Callable[[Request], Awaitable[None]],
        check: Callable[[], None],
    ) -> None:
        self.messages = list(job.messages)
        self._model, self._rules, self._prepare, self._check = model, rules, prepare, check
        self._answer = FinalAnswer(job.output) if job.output else None
        self._decided = {call.id: job.decision for call in unanswered(job.messages)[:1]}
        self._added: list[Message] = []
        self._steps, self._usage = 0, Usage()
        self._running: Request | None = None

    async def run(self, tools: Mapping[str, Tool], instructions: str, listener: Listener) -> Result[Any]:
        answer = self._answer
        if answer and FINAL_ANSWER in tools:
            raise ValueError(f"With `output`, the tool name {FINAL_ANSWER} is taken. Rename your tool.")
        loop = Loop(self._model, {**tools, FINAL_ANSWER: answer} if answer else tools, instructions, listener)
        reminders = 0
        try:
            while isinstance(ending := await self._run_loop(loop), Finished) and answer:
                answer.take_text(ending.text)
                if answer.value is not None:
                    break
                if (reminders := reminders + 1) > MAX_REMINDERS:
                    raise OutputError(
                        f"The model {self._model.name} gave no valid {answer.shape.__name__} after "
                        f"{MAX_REMINDERS} reminders. Try a simpler shape, or a model that can call tools."
                    )
                await self.append(UserMessage(REMINDER))
        finally:
            if self._running:  # so that carrying on from here does not run it a second time
                self.messages.append(ToolResult(self._running.id, INTERRUPTED, is_error=True))
        return self.result(ending)

    async def _run_loop(self, loop: Loop) -> Ending:
        """A tool's image that the provider refuses is left out. The caller's own is the caller's to fix."""
        try:
            return await loop.run(self)
        except ImageRejected:
            kept = [without_images([m], IMAGE_REFUSED)[0] if m.role == "tool" else m for m in self.messages]
            if kept == self.messages:
                raise
            self.messages[:] = kept
        return await self._run_loop(loop)

    async def append(self, message: Message) -> None:
        self._running = None
        self._decided.clear()
        self.messages.append(message)
        self._added.append(message)
        if isinstance(message, AssistantMessage):
            self._steps += 1
            self._usage += message.usage
        if self._rules.on_step and message.role != "user" and not unanswered(self.messages):
            start = next(
                i for i in reversed(range(len(self.messages))) if self.messages[i].role == "assistant"
            )
            await settled(self._rules.on_step(steps_of(self.messages[start:])[0]))

    async def before_step(self) -> Halted | None:
        self._check()
        cap, cost = self._rules.max_cost_usd, self._usage.cost_usd
        if self._answer and self._answer.value is not None:
            return Halted("The answer is in.")
        if self._steps >= self._rules.max_steps:
            return Halted(f"Reached the limit of {self._rules.max_steps} steps.")
        if cap is not None and cost is None:
            return Halted(
                f"{self._model.name} has no known price, so the cost limit cannot hold. Give it one."
            )
        if cap is not None and cost is not None and cost >= cap:
            return Halted(f"Reached the cost limit of ${cap:g}.")
        if needs_compaction(self._model, self.messages):
            await self.shrink()
        return None

    async def before_tool(self, request: Request) -> Decision:
        self._check()
        if self._answer and request.name == FINAL_ANSWER:
            return Allow()
        decision = self._decided.get(request.id) or await decide(self._rules.approve, request)
        if isinstance(decision, Allow):
            self._check()
            await self._prepare(request)
            self._running = request
        return decision

    async def shrink(self) -> bool:
        compacted = await compact(self._model, self.messages)
        self.messages[:] = compacted.messages
        self._usage += compacted.usage
        return compacted.shrunk

    def result(self, ending: Ending) -> Result[Any]:
        steps = steps_of(self._added)
        output = self._answer.value if self._answer else None
        text = ending.text if isinstance(ending, Finished) else steps[-1].text if steps else ""
        result = Result(text, steps, self._usage, tuple(self.messages), output)
        if isinstance(ending, Paused):
            return replace(result, status="paused", pending=ending.request)
        if output is not None:
            return result
        if isinstance(ending, Halted):
            return replace(result, status="halted", reason=ending.reason)
        if steps and steps[-1].reply.cut_off:
            return replace(result, status="halted", reason="The reply hit the model's output limit.")
        return result
