"""A streamed call without the work that only litellm's callbacks need: over half of its cost."""

import uuid
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any

from litellm import Logging

from agent.models.provider_state import Json


class UnloggedCall(Logging):  # type: ignore[misc]
    """Even with no callback, litellm prices a streamed reply three times and copies the conversation."""

    def __init__(self, request: Json) -> None:
        super().__init__(
            model=request["model"],
            messages=request["messages"],
            stream=True,
            call_type="acompletion",
            start_time=datetime.now(),  # noqa: DTZ005 (litellm subtracts it from times with no zone)
            litellm_call_id=str(uuid.uuid4()),
            function_id="",
        )
        self.stream_options = request["stream_options"]  # or the token counts are left out

    def response_cost_calculator(self, *args: Any, **kwargs: Any) -> float:
        """`LiteLLMModel` prices the reply. Given None, litellm would try again."""
        return 0.0

    async def dispatch_success_handlers(self, *args: Any, **kwargs: Any) -> None:
        """There are none."""


async def provider_chunks(stream: Any) -> AsyncIterator[Any]:
    """The chunks as litellm's code for the provider gives them.

    Iterating `stream` itself rebuilds each one, and then joins them all for the logs.
    """
    async for chunk in stream.completion_stream:
        if isinstance(chunk, dict):  # stands for a line with no data
            continue
        if chunk.choices and chunk.choices[0].finish_reason:
            stream.received_finish_reason = chunk.choices[0].finish_reason
        yield chunk
