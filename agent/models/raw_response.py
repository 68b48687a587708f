"""The end of a provider's response as it was sent.

litellm turns several failures and refusals into a normal stop, and overwrites the cost that a provider
reports, so these are read from the bytes.
"""

import json
import math
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Self

import httpx

from agent.models.failures import Failure

KEPT_BYTES = 512 * 1024
# A quote inside a model's own text is escaped, so that text never matches.
FINISH_REASON = re.compile(
    rb'"(?:finish_reason|native_finish_reason|finishReason|stop_reason|stopReason|done_reason)": ?"([\w :]+)"'
)
REFUSAL = re.compile(rb'"refusal": ?"[^"]')
BLOCKED_PROMPT = re.compile(rb'"promptFeedback": ?\{\s*"blockReason"')  # Gemini then sends no reply to finish
_EXPECTED: ContextVar["RawResponse"] = ContextVar("expected_response")


async def watch_expected(response: httpx.Response) -> None:
    """The event hook of a client that many tasks share."""
    await _EXPECTED.get().watch(response)


class RawResponse:
    def __init__(self) -> None:
        self.status: int | None = None
        self.headers: Mapping[str, str] = {}
        self.tail = bytearray()

    @classmethod
    def expect(cls) -> Self:
        """A new one, to which `watch_expected` shows this task's next response."""
        _EXPECTED.set(raw := cls())
        return raw

    async def watch_stream(self, stream: Any) -> None:
        """For the routes on which litellm takes no client of ours: the Responses API, and SDKs' streams."""
        source = getattr(stream.completion_stream, "streaming_response", stream.completion_stream)
        if self.status is None and isinstance(response := getattr(source, "response", None), httpx.Response):
            await self.watch(response)

    async def watch(self, response: httpx.Response) -> None:
        self.status, self.headers, self.tail = response.status_code, response.headers, bytearray()
        if isinstance(response.stream, httpx.AsyncByteStream) and "content-encoding" not in response.headers:
            response.stream = _Copying(response.stream, self.tail)
        if (
            self.status == 400
            and (failure := Failure((await response.aread()).decode(errors="replace"))).bad_state
        ):
            raise failure  # litellm would try again without the state, and not tell us to stop sending it

    @property
    def is_event_stream(self) -> bool:
        return self.headers.get("content-type", "").startswith("text/event-stream")

    @property
    def error_code(self) -> int | None:
        """The HTTP status of an error that came in the middle of a stream."""
        found = re.search(rb'"error": ?\{.*?"code": ?([45]\d\d)\b', self.tail[-4096:])
        return int(found[1]) if found else None

    @property
    def finish_reason(self) -> str:
        if reasons := FINISH_REASON.findall(self.tail):
            return str(reasons[-1].decode())
        return "refusal" if BLOCKED_PROMPT.search(self.tail) else ""

    @property
    def has_refusal(self) -> bool:
        """In either of OpenAI's formats."""
        return bool(REFUSAL.search(self.tail))

    @property
    def reasoning_field(self) -> str:
        """litellm renames `reasoning`, and a server wants it back under its own name."""
        renamed = b'"reasoning_content"' not in self.tail and re.search(rb'"reasoning": ?"', self.tail)
        return "reasoning" if renamed else "reasoning_content"

    @property
    def ended_cleanly(self) -> bool:
        return self.tail.rstrip().endswith(b"[DONE]") and not re.search(rb'"error": ?[{"]', self.tail)

    @property
    def whole_reply(self) -> dict[str, Any] | None:
        """The body from a server that was asked for a stream and answered in one piece."""
        with suppress(ValueError, AttributeError):
            if (body := json.loads(self.tail)).get("choices"):
                return dict(body)
        return None

    @property
    def cost(self) -> float | None:
        """`usage.cost`. With a key of the user's own, OpenRouter's is only its fee."""
        line = next((line for line in reversed(self.tail.splitlines()) if b'"cost"' in line), b"")
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            usage = json.loads(line.removeprefix(b"data:"))["usage"]
            upstream = usage["cost_details"]["upstream_inference_cost"] if usage.get("is_byok") else 0
            if 0 <= (cost := float(usage["cost"] + upstream)) < math.inf:
                return cost
        return None


class _Copying(httpx.AsyncByteStream):
    def __init__(self, source: httpx.AsyncByteStream, tail: bytearray) -> None:
        self._source, self._tail = source, tail

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for piece in self._source:
            self._tail += piece
            del self._tail[:-KEPT_BYTES]
            yield piece

    async def aclose(self) -> None:
        await self._source.aclose()
