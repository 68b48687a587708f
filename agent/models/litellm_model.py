"""Any model that litellm knows: streamed, retried and priced."""

import asyncio
import random
import threading
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt, wait_exponential

from agent.errors import ModelError, ModelRejected
from agent.events import Listener, Retrying
from agent.messages import AssistantMessage, Message, Usage, UserMessage
from agent.models.catalog import GUESSED_WINDOW, load_litellm, look_up, needs_responses_api, register
from agent.models.connection import Connection, connect
from agent.models.failures import Failure
from agent.models.pricing import Price, listed_cost, listed_price
from agent.models.prompt import Prompt, Renderer
from agent.models.reply_builder import ReplyBuilder
from agent.models.suggested import OPENAI_MODEL
from agent.models.transport import Transport
from agent.tokens import CHARS_PER_TOKEN, estimate_tokens
from agent.tools.base import ToolSpec

MAX_BACKOFF = 30.0
DEADLINE_IN_TIMEOUTS = 12


@dataclass
class _Loaded:
    transport: Transport
    renderer: Renderer
    listed_price: Price | None


class LiteLLMModel:
    """`name` is litellm's: `PROVIDER/MODEL`. Unset credentials come from the provider's variables.

    `base_model` is what a custom name really is. `timeout` is the longest silence, in seconds, before an
    attempt counts as stalled, and `deadline` (12 timeouts) the longest attempt. Waits between attempts start
    at `retry_delay` and double; a delay that the provider names is obeyed, and one over `max_retry_wait`
    ends the call. `price` is dollars per million tokens: input, output and, optionally, cached input. Any
    other option goes to `litellm.acompletion`.

    `context_window` and `takes_images` are cautious guesses until `warm` or the first `reply`.
    """

    def __init__(
        self,
        name: str,
        *,
        api_base: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        base_model: str | None = None,
        reasoning_effort: str | None = None,
        max_output_tokens: int | None = None,
        temperature: float | None = None,
        context_window: int | None = None,
        takes_images: bool | None = None,
        price: Price | Sequence[float] | Mapping[str, float] | None = None,
        timeout: float = 300.0,
        deadline: float | None = None,
        max_retries: int = 4,
        retry_delay: float = 1.0,
        max_retry_wait: float = 120.0,
        **options: Any,
    ) -> None:
        if not name.strip():
            raise ModelRejected(f"The model's name is empty. Give one such as {OPENAI_MODEL}.")
        self._deadline = timeout * DEADLINE_IN_TIMEOUTS if deadline is None else deadline
        if timeout <= 0 or self._deadline <= 0 or max_retries < 0:
            raise ValueError("`timeout` and `deadline` must be above 0, and `max_retries` 0 or more.")
        self._name, self._base_model = name.strip(), base_model
        given = {
            "reasoning_effort": reasoning_effort,
            "max_tokens": max_output_tokens,
            "temperature": temperature,
        }
        params = {key: value for key, value in given.items() if value is not None} | options
        self._connection = Connection(
            api_base, api_key and api_key.strip(), dict(headers or {}), timeout, params
        )
        self._context_window, self._takes_images = context_window or options.get("num_ctx"), takes_images
        self._price = None if price is None else Price.of(price)
        self._max_retries, self._retry_delay, self._max_retry_wait = max_retries, retry_delay, max_retry_wait
        self._loaded: _Loaded | None = None
        self._loading = threading.Lock()

    @property
    def name(self) -> str:
        return self._name

    @property
    def context_window(self) -> int:
        if self._loaded:
            return self._loaded.transport.profile.context_window
        return self._context_window or GUESSED_WINDOW

    @property
    def takes_images(self) -> bool:
        return self._loaded.transport.profile.takes_images if self._loaded else bool(self._takes_images)

    @property
    def price(self) -> Price | None:
        """The price that was given, or litellm's once warm."""
        return self._price or (self._loaded.listed_price if self._loaded else None)

    @property
    def priced(self) -> bool:
        """Whether replies will carry a cost. Known once warm."""
        return bool(self.price or (self._loaded and self._loaded.transport.profile.provider == "openrouter"))

    @property
    def shutdown_date(self) -> date | None:
        """When the provider retires it, if litellm lists that. Known once warm."""
        return self._loaded.transport.profile.shutdown_date if self._loaded else None

    async def warm(self) -> None:
        """Pays for imports ahead of the first reply, in a thread, with no network call.

        Raises `ModelRejected` for an unknown provider, a missing key or an option that the model lacks.
        """
        if self._loaded is None:
            await asyncio.to_thread(self._load)

    async def reply(
        self,
        messages: Sequence[Message],
        *,
        instructions: str = "",
        tools: Sequence[ToolSpec] = (),
        listener: Listener | None = None,
    ) -> AssistantMessage:
        loaded = self._loaded or await asyncio.to_thread(self._load)
        renderer: Renderer | None = loaded.renderer
        while renderer:
            prompt = renderer.render(messages, instructions, tools)
            retrying = self._retrying(listener)
            try:
                reply: AssistantMessage = await retrying(
                    self._attempt, loaded.transport, prompt, messages, listener
                )
            except Failure as caught:
                failure = caught  # leaves the block, so that the error is not chained to unmasked text
                renderer = _adapted(renderer, prompt, failure)
            else:
                loaded.renderer = replace(renderer, replays_state=True)
                state = replace(
                    reply.state, prefix=prompt.digest, replaces_earlier=not renderer.replays_state
                )
                return replace(reply, model=self.name, state=state)
        secrets, attempts = loaded.transport.connection.secrets, retrying.statistics["attempt_number"]
        has_images = self.takes_images and any(m.role != "assistant" and m.images for m in messages)
        provider = self._name.partition("/")[0] if "/" in self._name else loaded.transport.profile.provider
        error = failure.error(self.name, provider, attempts, secrets, has_images=has_images)
        raise await self._explain(error, failure.status, failure.said(secrets))

    async def _explain(self, error: ModelError, status: int | None, said: str) -> ModelError:
        """The place for a subclass to give better advice than a provider's usual one."""
        return error

    def _retrying(self, listener: Listener | None) -> AsyncRetrying:
        backoff = wait_exponential(self._retry_delay, MAX_BACKOFF)

        def worth_retrying(error: BaseException) -> bool:
            return (
                isinstance(error, Failure)
                and error.transient
                and (error.retry_after or 0) <= self._max_retry_wait
            )

        def wait(state: RetryCallState) -> float:
            asked = _failure_of(state).retry_after
            return backoff(state) * random.uniform(0.5, 1) if asked is None else asked

        def report(state: RetryCallState) -> None:
            if listener:
                cause = _failure_of(state).cause(self._connection.secrets)
                listener(Retrying(state.attempt_number, state.upcoming_sleep, cause))

        return AsyncRetrying(
            retry=retry_if_exception(worth_retrying),
            stop=stop_after_attempt(1 + self._max_retries),
            wait=wait,
            before_sleep=report,
            reraise=True,
        )

    async def _attempt(
        self, transport: Transport, prompt: Prompt, history: Sequence[Message], listener: Listener | None
    ) -> AssistantMessage:
        builder = ReplyBuilder()
        deadline = asyncio.get_running_loop().time() + self._deadline
        async with aclosing(transport.chunks(prompt)) as chunks:
            while not builder.runaway:
                try:
                    async with asyncio.timeout_at(deadline):
                        builder.add(await anext(chunks))
                except StopAsyncIteration:
                    break
                except TimeoutError:
                    raise Failure(f"it had not finished after {self._deadline:g} s", final=True) from None
                except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
                    raise Failure(f"the answer was not in the provider's format: {error}") from None
                builder.report(listener)
        return replace(builder.message(history), usage=self._usage(transport, builder, history))

    def _usage(self, transport: Transport, builder: ReplyBuilder, messages: Sequence[Message]) -> Usage:
        """Counts are estimated when the server gives none, so that a cost cap still holds."""
        counts = builder.usage
        details = counts.get("prompt_tokens_details") or {}
        usage = Usage(
            _count(counts, "prompt_tokens") or estimate_tokens(messages),
            _count(counts, "completion_tokens") or builder.size // CHARS_PER_TOKEN,
            _count(details, "cached_tokens"),
            _count(details, "cache_creation_tokens")
            or _count(details, "cache_write_tokens")
            or _count(counts, "cache_creation_input_tokens"),
        )
        if builder.reported_cost is not None:
            return replace(usage, cost_usd=builder.reported_cost)
        if self._price:
            return replace(usage, cost_usd=self._price.cost(usage))
        return replace(usage, cost_usd=listed_cost(transport.litellm, transport.profile, usage))

    def _load(self) -> _Loaded:
        with self._loading:
            if self._loaded is None:
                litellm = load_litellm()
                profile = look_up(litellm, self._name, self._base_model, self._connection.api_base)
                profile = replace(profile, context_window=self._context_window or profile.context_window)
                if self._takes_images is not None:
                    profile = replace(profile, takes_images=self._takes_images)
                profile, connection = connect(litellm, profile, self._connection)
                register(litellm, profile)
                responses_api = needs_responses_api(
                    litellm, profile, connection.params.get("reasoning_effort")
                )
                transport, renderer = (
                    Transport(litellm, profile, connection),
                    Renderer(self.name, profile, responses_api),
                )
                transport.prepare(renderer.render([UserMessage("Hello")], "", ()))
                self._loaded = _Loaded(transport, renderer, listed_price(litellm, profile))
            return self._loaded


def _adapted(renderer: Renderer, prompt: Prompt, failure: Failure) -> Renderer | None:
    """A way to ask again that avoids the cause of a refusal, if there is one. Each is tried once."""
    if fields := failure.unsupported(prompt.state_fields) - renderer.refused_fields:
        return replace(renderer, refused_fields=renderer.refused_fields | fields)
    if failure.bad_state and renderer.replays_state:
        return replace(renderer, replays_state=False)
    if failure.status in (404, 405) and renderer.responses_api:  # a gateway with only chat completions
        return replace(renderer, responses_api=False, lacks_responses_api=True)
    tried = renderer.responses_api or renderer.lacks_responses_api
    if failure.needs_responses_api and renderer.profile.may_have_responses_api and not tried:
        return replace(renderer, responses_api=True)  # a custom name, with no `base_model` to say so
    return None


def _failure_of(state: RetryCallState) -> Failure:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Failure)
    return failure


def _count(usage: Mapping[str, Any], key: str) -> int:
    value = usage.get(key)
    return value if isinstance(value, int) and value > 0 else 0
