"""Any provider, through `litellm.acompletion`."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from typing import Any

from agent.messages import Message, UserMessage
from agent.models.catalog import Profile
from agent.models.failures import Failure
from agent.models.prompt import Json, mark_cache, render, render_system, render_tools
from agent.models.transport import Connection
from agent.tools.base import ToolSpec


class ViaLiteLLM:
    def __init__(self, litellm: Any, profile: Profile, connection: Connection) -> None:
        self._litellm, self._profile, self._connection = litellm, profile, connection

    def rehearse(self) -> None:
        """Blocks while litellm makes the imports that it leaves to its first call. Sends nothing."""
        from litellm.llms.custom_httpx.http_handler import get_ssl_configuration

        get_ssl_configuration()
        request = self._request([UserMessage("Hello")], "", ())
        with suppress(Exception):  # a real call reports what is wrong
            list(self._litellm.completion(**request, mock_response="Hello", **{"no-log": True}))

    async def chunks(
        self, messages: Sequence[Message], instructions: str, tools: Sequence[ToolSpec]
    ) -> AsyncGenerator[Json, None]:
        try:
            stream = await self._litellm.acompletion(**self._request(messages, instructions, tools))
            try:
                finished = False
                async for chunk in stream:
                    data = chunk.model_dump(include={"choices", "usage"}, exclude_none=True, warnings=False)
                    finished = finished or any(choice.get("finish_reason") for choice in data["choices"])
                    # litellm makes up a normal ending for an Anthropic stream that just stops.
                    if (
                        finished
                        and self._profile.provider == "anthropic"
                        and not stream.received_finish_reason
                    ):
                        raise Failure("the reply broke off")
                    yield data
                    if finished and data.get("usage") and not has_callbacks(self._litellm):
                        break  # all that is left is logging, whose cost grows with the conversation
            finally:
                await stream.aclose()
        except Failure:
            raise
        except Exception as error:
            raise self._failure(error) from None

    def _request(self, messages: Sequence[Message], instructions: str, tools: Sequence[ToolSpec]) -> Json:
        profile, connection = self._profile, self._connection
        rendered = render_system(instructions)
        rendered += [
            render(m, images=profile.takes_images, thinking=profile.takes_thinking) for m in messages
        ]
        if profile.marks_cache:
            mark_cache(rendered)
        return {
            "model": f"{profile.provider}/{profile.model}",
            "messages": rendered,
            "tools": render_tools(tools) or None,
            "api_base": connection.api_base,
            "api_key": connection.api_key,
            "extra_headers": dict(connection.headers) or None,
            "timeout": connection.timeout,
            "stream": True,
            "stream_options": {"include_usage": True},
            "max_retries": 0,
            **connection.params,
        }

    def _failure(self, error: Exception) -> Failure:
        litellm = self._litellm
        error = getattr(error, "original_exception", None) or error
        if isinstance(error, litellm.APIConnectionError | litellm.Timeout):
            return Failure(str(error).partition("Traceback (most")[0])
        headers = getattr(error, "litellm_response_headers", None)
        headers = headers or getattr(getattr(error, "response", None), "headers", None)
        too_long = isinstance(error, litellm.ContextWindowExceededError)
        return Failure(str(error), getattr(error, "status_code", None), headers, too_long=too_long)


def has_callbacks(litellm: Any) -> bool:
    """Whether the application has asked litellm to report its calls."""
    return bool(litellm.callbacks or litellm.success_callback or litellm.failure_callback)
