"""Vendors that speak OpenAI's chat completions, and have rules of their own."""

import re
from collections.abc import Mapping
from dataclasses import replace

from bot.demo.standins.model.gemini_wire import read_signature, require_signatures
from bot.demo.standins.model.openai_wire import OpenAIWire
from bot.demo.standins.model.script import ModelRequest, Reply
from bot.demo.standins.model.wire import (
    DEFAULT_THOUGHT,
    Invalid,
    Json,
    Tokens,
    claude_prefix,
    fragments,
    seal,
    with_claude_thinking,
)


class DeepSeekWire(OpenAIWire):
    """It always thinks, and wants `reasoning_content` back on every reply that called a tool."""

    def _thinking(self, message: Json) -> tuple[str, ...]:
        if message.get("tool_calls") and not message.get("reasoning_content"):
            raise Invalid("The `reasoning_content` in the thinking mode must be passed back to the API.")
        return tuple(filter(None, [message.get("reasoning_content", "").strip()]))

    def _thinking_deltas(self, request: ModelRequest, reply: Reply) -> list[Json]:
        return super()._thinking_deltas(request, replace(reply, thinking=reply.thinking or DEFAULT_THOUGHT))


class GeminiChatWire(OpenAIWire):
    """A reply's first call has a thought signature, which the current turn must send back."""

    def read(self, body: Json, headers: Mapping[str, str]) -> ModelRequest:
        self.model = body["model"]
        if "store" in body:
            raise Invalid('Invalid JSON payload received. Unknown name "store": Cannot find field.')
        return require_signatures(super().read(body, headers))

    def _thinking(self, message: Json) -> tuple[str, ...]:
        first = (message.get("tool_calls") or [{}])[0]
        signature = first.get("extra_content", {}).get("google", {}).get("thought_signature")
        return read_signature(signature, self.model)

    def _thinking_deltas(self, request: ModelRequest, reply: Reply) -> list[Json]:
        return []

    def _call_deltas(self, request: ModelRequest, reply: Reply) -> list[Json]:
        """Each call comes whole, and has no index."""
        calls: list[Json] = [
            {"id": made.id, "type": "function", "function": {"name": made.name, "arguments": made.json}}
            for made in reply.calls
        ]
        for first in calls[:1]:
            signature = seal(reply.thinking or DEFAULT_THOUGHT, request.model)
            first["extra_content"] = {"google": {"thought_signature": signature}}
        return [{"tool_calls": [made]} for made in calls]


class OpenRouterWire(OpenAIWire):
    """Claude behind OpenRouter: signed `reasoning_details`, cache marks, and a cost in the usage."""

    ping = b": OPENROUTER PROCESSING\n\n"
    takes_cache_marks = True

    def read(self, body: Json, headers: Mapping[str, str]) -> ModelRequest:
        return with_claude_thinking(super().read(body, headers))

    def caches(self, raw: bytes) -> bool:
        return b'"cache_control"' in raw

    def _thinking(self, message: Json) -> tuple[str, ...]:
        return tuple(detail.get("signature", "") for detail in message.get("reasoning_details", ()))

    def _thinking_deltas(self, request: ModelRequest, reply: Reply) -> list[Json]:
        thought = reply.thinking or DEFAULT_THOUGHT
        detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        return [
            *(
                {"reasoning": text, "reasoning_details": [detail | {"text": text}]}
                for text in fragments(thought)
            ),
            {"reasoning_details": [detail | {"signature": seal(thought, claude_prefix(request))}]},
        ]

    def _usage(self, tokens: Tokens) -> Json:
        """It charges a millionth of a dollar for each token."""
        return super()._usage(tokens) | {"cost": (tokens.input + tokens.output) / 1e6, "is_byok": False}


class MistralWire(OpenAIWire):
    """Call ids have one shape, and a user's message may not follow a tool's result."""

    always_sends_usage = True

    def read(self, body: Json, headers: Mapping[str, str]) -> ModelRequest:
        request = super().read(body, headers)
        for before, seen in zip(request.messages, request.messages[1:], strict=False):
            if (before.role, seen.role) == ("tool", "user"):
                raise Invalid("Unexpected role 'user' after role 'tool'")
            if seen.role == "tool" and not re.fullmatch(r"[a-zA-Z0-9]{9}", seen.call_id):
                raise Invalid(
                    f"Tool call id was {seen.call_id} but must be a-z, A-Z, 0-9, with a length of 9."
                )
        return request
