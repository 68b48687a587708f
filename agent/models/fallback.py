"""A second model for when the first is down."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agent.errors import ContextOverflow, ImageRejected, ModelRejected, ModelUnavailable
from agent.events import Listener, Retrying
from agent.messages import AssistantMessage, Message
from agent.models.base import Model
from agent.tokens import estimate_tokens
from agent.tools.base import ToolSpec


@dataclass(frozen=True)
class FallbackModel:
    """`fallback` answers when `first` is still unavailable after its retries. `reply.model` says which did.

    The fallback finishes the request that it took over, so that each step does not wait for those retries.
    """

    first: Model
    fallback: Model

    @property
    def name(self) -> str:
        return self.first.name

    @property
    def context_window(self) -> int:
        return self.first.context_window

    @property
    def takes_images(self) -> bool:
        return self.first.takes_images

    async def warm(self) -> None:
        await self.first.warm()
        await self.fallback.warm()

    async def reply(
        self,
        messages: Sequence[Message],
        *,
        instructions: str = "",
        tools: Sequence[ToolSpec] = (),
        listener: Listener | None = None,
    ) -> AssistantMessage:
        async def ask(model: Model) -> AssistantMessage:
            # Compaction goes by the first model's window, and Ollama would silently cut what does not fit.
            if model is self.fallback and estimate_tokens(messages) > model.context_window:
                raise ContextOverflow(
                    f"The conversation is too long for the fallback model {model.name}. "
                    "Shorten it, or use a larger model."
                )
            reply = await model.reply(messages, instructions=instructions, tools=tools, listener=listener)
            return replace(reply, model=reply.model or model.name)

        latest = next((m for m in reversed(messages) if m.role == "assistant"), AssistantMessage())
        took_over = latest.model == self.fallback.name and messages[-1].role == "tool"
        one, other = (self.fallback, self.first) if took_over else (self.first, self.fallback)
        try:
            return await ask(one)
        except ModelUnavailable as unavailable:
            if listener:
                listener(Retrying(1, 0.0, f"{one.name} is unavailable, so {other.name} is asked"))
            try:
                return await ask(other)
            except ImageRejected:
                raise
            except (ModelUnavailable, ModelRejected) as error:
                raise _both_failed(unavailable, error) from None


def _both_failed(one: ModelUnavailable, other: ModelUnavailable | ModelRejected) -> ModelUnavailable:
    failed = [error for error in (one, other) if isinstance(error, ModelUnavailable)]
    both = ModelUnavailable(f"{one} The other model failed too. {other}")
    both.retry_after = min(error.retry_after or 0 for error in failed) or None
    both.is_outage = all(error.is_outage for error in failed)
    return both
