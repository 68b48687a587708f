"""One request to any provider, through `litellm.acompletion`."""

import json
import re
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from agent.errors import ModelRejected
from agent.models.catalog import Profile
from agent.models.connection import Connection
from agent.models.failures import Failure
from agent.models.prompt import TRANSLATED, Prompt
from agent.models.provider_state import Json

if TYPE_CHECKING:
    from agent.models.raw_response import RawResponse

CLAUDE_OUTPUT_TOKENS = 32_000  # where litellm would leave it at 4,096, which one long thought can fill
# The providers for which litellm takes its own HTTP client. For most others it wants an SDK's.
TAKES_HTTP_HANDLER = (
    *("anthropic", "azure_ai", "bedrock", "deepseek", "fireworks_ai", "gemini", "groq", "hosted_vllm"),
    *("mistral", "ollama_chat", "openrouter", "together_ai", "vercel_ai_gateway", "vertex_ai", "xai"),
)
NO_CONNECTION = re.compile(
    r"(Exception|Error) - (Cannot connect to host|Connection error|All connection attempts)"
)


@dataclass(frozen=True)
class Ending:
    """What the provider itself said at the end of a reply."""

    finish_reasons: tuple[str, ...]
    cost: float | None
    reasoning_field: str


@dataclass(frozen=True)
class Transport:
    litellm: Any
    profile: Profile
    connection: Connection
    _sdk_clients: WeakKeyDictionary[object, object] = field(default_factory=WeakKeyDictionary)

    def prepare(self, prompt: Prompt) -> None:
        """Blocks while litellm checks the options and makes its late imports. Sends nothing."""
        import openai.resources.chat  # noqa: F401
        from litellm.llms.custom_httpx.http_handler import get_ssl_configuration

        get_ssl_configuration()
        try:
            list(self.litellm.completion(**self._request(prompt) | {"mock_response": "Hi", "no-log": True}))
        except self.litellm.UnsupportedParamsError:
            raise ModelRejected(
                f"The model {self.profile.model} does not take one of the options "
                f"{', '.join(self.connection.params)}. Leave it out, or set base_model to what the model is."
            ) from None
        except Exception:  # a real call reports what is wrong
            return

    async def chunks(self, prompt: Prompt) -> AsyncGenerator[Json | Ending, None]:
        """One attempt's chunks in the chat completions format, then its ending. Raises `Failure`."""
        from agent.models.raw_response import RawResponse  # httpx and litellm are slow to import
        from agent.models.unlogged import UnloggedCall, provider_chunks

        raw, stream, unlogged = RawResponse.expect(), None, not self._reports_calls
        try:
            request = {"client": self._client(prompt.responses_api)} | self._request(prompt)
            if unlogged:
                request.setdefault("litellm_logging_obj", UnloggedCall(request))
            stream = await self.litellm.acompletion(**request)
            try:
                await raw.watch_stream(stream)
                direct = unlogged and raw.is_event_stream and self._has_regular_chunks(stream, prompt)
                async for chunk in provider_chunks(stream) if direct else stream:
                    yield chunk.model_dump(exclude_none=True, warnings=False)
            finally:
                with suppress(Exception):
                    await stream.aclose()
        except Exception as error:
            if raw.status != 200 or not (raw.whole_reply or (raw.ended_cleanly and not raw.finish_reason)):
                raise self._failure(error, raw) from None
        received = getattr(stream, "received_finish_reason", None)
        if whole := raw.whole_reply:
            yield whole
        elif raw.status and not (received or raw.finish_reason or raw.ended_cleanly):
            raise Failure("the reply broke off")  # litellm makes up a normal ending
        refused = self.profile.provider not in TRANSLATED and raw.has_refusal
        reasons = filter(None, [received, raw.finish_reason, "refusal" * refused])
        yield Ending(tuple(reasons), raw.cost, raw.reasoning_field)

    @property
    def _reports_calls(self) -> bool:
        """Whether litellm has been given callbacks, a budget or a cache, which need its logging."""
        litellm = self.litellm
        for_this_model = any("callback" in option for option in self.connection.params)
        for_all = litellm.logging_callback_manager.get_all_callbacks() or litellm.input_callback
        return bool(for_this_model or for_all or litellm.max_budget or litellm.cache)

    def _has_regular_chunks(self, stream: Any, prompt: Prompt) -> bool:
        """Other servers bend the format in ways that litellm's stream wrapper puts right."""
        profile = self.profile
        if stream.custom_llm_provider != profile.provider:  # one of litellm's `fallbacks` is answering
            return False
        openais_own = profile.provider == "openai" and profile.priced and not profile.has_custom_name
        return prompt.responses_api or profile.provider == "anthropic" or openais_own

    def _client(self, responses_api: bool) -> object:
        """A client that shows `RawResponse` the response, or None for litellm's own.

        litellm keeps it for the event loop and closes it, so that a step does not wait for a TLS handshake.
        """
        from litellm.llms.custom_httpx.http_handler import get_async_httpx_client
        from openai import AsyncOpenAI

        from agent.models.raw_response import watch_expected

        provider, connection = self.profile.provider, self.connection
        wants_sdk = provider == "openai"
        if self.litellm.aclient_session or responses_api or not (wants_sdk or provider in TAKES_HTTP_HANDLER):
            return None
        options = {"event_hooks": {"response": [watch_expected]}, "follow_redirects": False}
        handler = get_async_httpx_client(provider, options | {"timeout": connection.timeout})
        if not wants_sdk:
            return handler
        if handler not in self._sdk_clients:
            self._sdk_clients[handler] = AsyncOpenAI(
                api_key=connection.api_key or "unused",
                base_url=connection.api_base,
                http_client=handler.client,
            )
        return self._sdk_clients[handler]

    def _request(self, prompt: Prompt) -> Json:
        profile, connection = self.profile, self.connection
        model = profile.model
        particular: Json = {}
        if profile.has_custom_name:
            particular["base_model"] = profile.base_model
        if prompt.responses_api:
            model = f"responses/{model.removeprefix('responses/')}"
            # OpenAI otherwise keeps each response for 30 days.
            particular |= {"store": False, "include": ["reasoning.encrypted_content"]}
        elif profile.provider == "ollama_chat":
            particular["num_ctx"] = profile.context_window  # or Ollama silently cuts the conversation
        elif profile.is_claude and (profile.provider == "bedrock" or profile.has_custom_name):
            particular["max_tokens"] = min(profile.max_output_tokens or 4096, CLAUDE_OUTPUT_TOKENS)
        return {
            "model": f"{profile.provider}/{model}",
            "messages": prompt.messages,
            "tools": prompt.tools or None,
            "api_base": connection.api_base,
            "api_key": connection.api_key or ("unused" if profile.provider == "openai" else None),
            "extra_headers": {"Accept-Encoding": "identity", **connection.headers},  # for `RawResponse`
            "timeout": connection.timeout,  # between two pieces of the response, so a ping counts
            "stream": True,
            "stream_options": {"include_usage": True},
            "max_retries": 0,
            **particular,
            **connection.params,
        }

    def _failure(self, error: Exception, raw: "RawResponse") -> Failure:
        litellm = self.litellm
        error = getattr(error, "original_exception", None) or error
        too_long = isinstance(error, litellm.ContextWindowExceededError)
        detail = str(error).partition("Traceback (most")[0]
        if raw.status and raw.status >= 300:
            return Failure(
                raw.tail.decode(errors="replace") or detail, raw.status, raw.headers, too_long=too_long
            )
        if isinstance(error, litellm.Timeout) or "Timeout" in type(error).__name__:
            return Failure(f"nothing arrived for {self.connection.timeout:g} s")
        unreachable = isinstance(error, litellm.APIConnectionError) or NO_CONNECTION.search(detail)
        if raw.status or unreachable:  # litellm makes up a status for these
            return Failure(detail, raw.error_code, too_long=too_long)
        if isinstance(body := getattr(error, "body", None), dict) and "message" in body:
            detail = json.dumps(body, ensure_ascii=False, default=str)  # the message alone lacks the code
        headers = getattr(error, "litellm_response_headers", None)
        headers = headers or getattr(getattr(error, "response", None), "headers", None)
        return Failure(detail, getattr(error, "status_code", None), headers, too_long=too_long)
