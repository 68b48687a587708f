"""The model as a run uses it: Stop breaks into a call, and every call is counted."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from agent.errors import ModelError
from agent.events import Listener
from agent.messages import AssistantMessage, Message
from agent.models import Model
from agent.tools import ToolSpec
from bot.chat.markup import inline_code
from bot.telemetry import Telemetry
from bot.tools.active import ActiveRun

FELL_BACK = ":information_source: {} is unavailable, so the fallback model {} is answering."


@dataclass(frozen=True)
class RunModel:
    model: Model
    active: ActiveRun
    telemetry: Telemetry

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def context_window(self) -> int:
        return self.model.context_window

    @property
    def takes_images(self) -> bool:
        return self.model.takes_images

    async def warm(self) -> None:
        await self.model.warm()

    async def reply(
        self,
        messages: Sequence[Message],
        *,
        instructions: str = "",
        tools: Sequence[ToolSpec] = (),
        listener: Listener | None = None,
    ) -> AssistantMessage:
        return await self.active.patiently(lambda: self._reply(messages, instructions, tools, listener))

    async def _reply(
        self,
        messages: Sequence[Message],
        instructions: str,
        tools: Sequence[ToolSpec],
        listener: Listener | None,
    ) -> AssistantMessage:
        telemetry, began = self.telemetry, time.monotonic()
        with telemetry.span("model call", model=self.name) as span:
            try:
                async with self.active.interrupt.during(repeatable=True):
                    reply = await self.model.reply(
                        messages, instructions=instructions, tools=tools, listener=listener
                    )
            except ModelError:
                telemetry.model_call(None, time.monotonic() - began)
                raise
            span.set(input_tokens=reply.usage.input_tokens, output_tokens=reply.usage.output_tokens)
        telemetry.model_call(reply.usage, time.monotonic() - began)
        self.active.spend(reply.usage)
        if reply.model not in ("", self.name) and not self._has_answered(reply.model):
            names = inline_code(self.name), inline_code(reply.model)
            await self.active.say(FELL_BACK.format(*names))
        return reply

    def _has_answered(self, model: str) -> bool:
        """In this run, which may have waited for a card or been restarted since."""
        replies = [m for m in self.active.conversation.messages if isinstance(m, AssistantMessage)]
        return any(reply.model == model for reply in replies[::-1][: self.active.run.steps])
