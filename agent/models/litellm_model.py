"""Any model that litellm knows: streamed, retried and priced."""

import asyncio
import random
import threading
from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from agent.errors import ModelError, ModelRejected
from agent.events import Listener, Retrying
from agent.messages import AssistantMessage, Message, Usage
from agent.models.catalog import GUESSED_WINDOW, Profile, load_litellm, look_up, require_key
from agent.models.draft import Draft
from agent.models.failures import Failure
from agent.models.prompt import without_calls
from agent.models.transport import Connection, Transport
from agent.models.via_litellm import ViaLiteLLM, has_callbacks
from agent.tokens import CHARS_PER_TOKEN, estimate_tokens
from agent.tools.base import ToolSpec

MAX_BACKOFF = 30.0


@dataclass(frozen=True)
class _Ready:
    litellm: Any
    profile: Profile
    transport: Transport


class LiteLLMModel:
    """`name` is litellm's, such as `openai/gpt-5`. Unset credentials come from the provider's variables.

    `timeout` is the longest silence, in seconds, before an attempt counts as stalled. Waits between
    attempts start at `retry_delay` and double; a `Retry-After` is obeyed, and one longer than
    `max_retry_wait` ends the call. `price` is dollars per million input and output tokens. Any other
    option goes to `litellm.acompletion`.

    `context_window` and `takes_images` are cautious guesses until `warm` or the first `reply`.
    """

    def __init__(
        self,
        name: str,
        *,
        api_base: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        reasoning_effort: str | None = None,
        max_output_tokens: int | None = None,
        temperature: float | None = None,
        context_window: int | None = None,
        takes_images: bool | None = None,
        price: tuple[float, float] | None = None,
        timeout: float = 300.0,
        max_retries: int = 4,
        retry_delay: float = 1.0,
        max_retry_wait: float = 120.0,
        **options: Any,
    ) -> None:
        if not name.strip():
            raise ModelRejected("The model's name is empty. Give one such as openai/gpt-5.")
        if timeout <= 0 or max_retries < 0:
            raise ValueError("`timeout` must be above 0, and `max_retries` 0 or more.")
        if price is not None and not (isinstance(price, tuple | list) and len(price) == 2):
            raise ValueError("`price` is dollars per million input and output tokens, such as (1.25, 10).")
        self._name = name.strip()
        given = {
            "reasoning_effort": reasoning_effort,
            "max_tokens": max_output_tokens,
            "temperature": temperature,
        }
        params = {key: value for key, value in given.items() if value is not None} | options
        self._connection = Connection(
            api_base, api_key and api_key.strip(), dict(headers or {}), timeout, params
        )
        self._has_litellm_options = bool(options)
        self._context_window, self._takes_images, self._price = context_window, takes_images, price
        self._max_retries, self._retry_delay, self._max_retry_wait = max_retries, retry_delay, max_retry_wait
        self._ready: _Ready | None = None
        self._loading = threading.Lock()

    @property
    def name(self) -> str:
        return self._name

    @property
    def context_window(self) -> int:
        return self._context_window or (self._ready.profile.context_window if self._ready else GUESSED_WINDOW)

    @property
    def takes_images(self) -> bool:
        return self._ready.profile.takes_images if self._ready else bool(self._takes_images)

    @property
    def priced(self) -> bool:
        """Whether replies will carry a cost. Known once warm."""
        return self._price is not None or bool(self._ready and self._ready.profile.priced)

    async def warm(self) -> None:
        """Pays for imports ahead of the first reply, in a thread, with no network call.

        Raises `ModelRejected` for an unknown provider or a missing key.
        """
        if self._ready is None:
            await asyncio.to_thread(self._load)

    async def reply(
        self,
        messages: Sequence[Message],
        *,
        instructions: str = "",
        tools: Sequence[ToolSpec] = (),
        listener: Listener | None = None,
    ) -> AssistantMessage:
        ready = self._ready or await asyncio.to_thread(self._load)
        sent = messages if tools else without_calls(messages)
        secrets = [self._connection.api_key or "", *self._connection.headers.values()]
        attempts = count(1)
        while True:
            attempt = next(attempts)
            try:
                draft = await self._attempt(ready.transport, sent, instructions, tools, listener)
                return draft.message(messages, self._usage(ready, draft, messages))
            except Failure as caught:
                failure = caught  # leaves the block, so that the error is not chained to unmasked text
            backoff = min(self._retry_delay * 2 ** (attempt - 1), MAX_BACKOFF) * random.uniform(0.5, 1)
            delay = backoff if failure.retry_after is None else failure.retry_after
            if not failure.passing or attempt > self._max_retries or delay > self._max_retry_wait:
                error = failure.error(self.name, ready.profile.provider, attempt, secrets)
                raise await self._explain(error, failure.status, failure.said(secrets))
            if listener:
                listener(Retrying(attempt, delay, failure.cause(secrets)))
            await asyncio.sleep(delay)

    async def _explain(self, error: ModelError, status: int | None, said: str) -> ModelError:
        """The place for a subclass to give better advice than a provider's usual one."""
        return error

    async def _attempt(
        self,
        transport: Transport,
        messages: Sequence[Message],
        instructions: str,
        tools: Sequence[ToolSpec],
        listener: Listener | None,
    ) -> Draft:
        draft = Draft()
        timeout = self._connection.timeout
        async with aclosing(transport.chunks(messages, instructions, tools)) as chunks:
            while not draft.runaway:
                try:
                    async with asyncio.timeout(timeout):
                        draft.add(await anext(chunks))
                except StopAsyncIteration:
                    break
                except TimeoutError:
                    raise Failure(f"nothing arrived for {timeout:g} s") from None
                except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
                    raise Failure(f"the answer was not in the provider's format: {error}") from None
                draft.report(listener)
        return draft

    def _usage(self, ready: _Ready, draft: Draft, messages: Sequence[Message]) -> Usage:
        """Counts are estimated when the server gives none, so that a cost cap still holds."""
        details = draft.usage.get("prompt_tokens_details") or {}
        usage = Usage(
            _count(draft.usage, "prompt_tokens") or estimate_tokens(messages),
            _count(draft.usage, "completion_tokens") or draft.size // CHARS_PER_TOKEN,
            _count(details, "cached_tokens"),
            _count(details, "cache_creation_tokens") or _count(draft.usage, "cache_creation_input_tokens"),
        )
        return replace(usage, cost_usd=self._cost(ready.litellm, ready.profile, usage))

    def _cost(self, litellm: Any, profile: Profile, usage: Usage) -> float | None:
        if self._price is not None:
            return (usage.input_tokens * self._price[0] + usage.output_tokens * self._price[1]) / 1e6
        if profile.priced:
            with suppress(Exception):  # a gap in the price list must not lose the reply
                parts = litellm.cost_per_token(
                    model=profile.model,
                    custom_llm_provider=profile.provider,
                    prompt_tokens=usage.input_tokens,
                    completion_tokens=usage.output_tokens,
                    cache_read_input_tokens=usage.cache_read_tokens,
                    cache_creation_input_tokens=usage.cache_write_tokens,
                )
                return float(sum(parts))
        return None

    def _load(self) -> _Ready:
        with self._loading:
            if self._ready is None:
                litellm, connection = load_litellm(), self._connection
                profile = look_up(litellm, self._name, connection.api_base)
                if self._takes_images is not None:
                    profile = replace(profile, takes_images=self._takes_images)
                if not (connection.api_key or connection.api_base or connection.headers):
                    require_key(litellm, self._name, profile.provider)
                self._cost(litellm, profile, Usage(1, 1))  # the first pricing imports more
                self._ready = _Ready(litellm, profile, self._transport(litellm, profile))
            return self._ready

    def _transport(self, litellm: Any, profile: Profile) -> Transport:
        from agent.models.direct import Direct, speaks_chat_completions  # aiohttp is slow to import

        plain = not self._has_litellm_options and not has_callbacks(litellm)
        if plain and speaks_chat_completions(litellm, profile, self._connection):
            return Direct(litellm, profile, self._connection)
        transport = ViaLiteLLM(litellm, profile, self._connection)
        transport.rehearse()
        return transport


def _count(usage: Mapping[str, Any], key: str) -> int:
    value = usage.get(key)
    return value if isinstance(value, int) and value > 0 else 0
