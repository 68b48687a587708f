"""A reply being put together from the chunks of a stream."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from agent.events import Listener, TextDelta, ThinkingDelta
from agent.messages import AssistantMessage, Message, ToolCall, Usage, storable

Json = dict[str, Any]
MAX_REPLY_CHARS = 2_000_000


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class Draft:
    """Takes chunks in the chat completions format. Reading one never calls the listener; `report` does."""

    def __init__(self) -> None:
        self.finish = ""
        self.usage: Json = {}
        self.size = 0
        self._text: list[str] = []
        self._calls: list[_Call] = []
        self._open_calls: dict[int | None, _Call] = {}
        self._thinking: list[Json] = []
        self._unsigned = ""
        self._events: list[TextDelta | ThinkingDelta] = []

    @property
    def runaway(self) -> bool:
        return self.size > MAX_REPLY_CHARS

    def add(self, chunk: Json) -> None:
        self.usage = dict(chunk.get("usage") or self.usage)
        for choice in (chunk.get("choices") or ())[:1]:
            self.finish = choice.get("finish_reason") or self.finish
            delta = choice.get("delta") or choice.get("message") or {}
            if thought := delta.get("reasoning_content") or delta.get("reasoning"):
                self.size += len(thought)
                self._events.append(ThinkingDelta(storable(thought)))
            if text := delta.get("content") or delta.get("refusal"):
                self.size += len(text)
                self._text.append(text)
                self._events.append(TextDelta(storable(text)))
            for block in delta.get("thinking_blocks") or ():
                self._add_thinking(block)
            for fragment in delta.get("tool_calls") or ():
                self._add_call(fragment)

    def report(self, listener: Listener | None) -> None:
        events, self._events = self._events, []
        if listener:
            for event in events:
                listener(event)

    def message(self, history: Sequence[Message], usage: Usage) -> AssistantMessage:
        text = storable("".join(self._text))
        if self.finish == "content_filter" and not text:
            text = "(The model's provider withheld this reply under its content policy.)"
        cut_off = self.finish == "length" or self.runaway
        return AssistantMessage(text, self._tool_calls(history), tuple(self._thinking), usage, cut_off)

    def _add_thinking(self, block: Json) -> None:
        if block.get("type") == "redacted_thinking":
            self._thinking.append({"type": "redacted_thinking", "data": block["data"]})
        elif not block.get("signature"):
            self._unsigned += block.get("thinking") or ""
        else:
            # Beside the signature, a provider sends the whole thought again, its end, or nothing.
            last = block.get("thinking") or ""
            thought = last if last.startswith(self._unsigned) else self._unsigned + last
            self._unsigned = ""
            if storable(thought) == thought:  # a mended thought would no longer match its signature
                self._thinking.append(
                    {"type": "thinking", "thinking": thought, "signature": block["signature"]}
                )

    def _add_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index, call_id, name = (
            fragment.get("index"),
            str(fragment.get("id") or ""),
            function.get("name") or "",
        )
        call = self._open_calls.get(index)
        # Some servers number every call 0, or none at all: then a new name with a new id starts a call.
        if call is None or (name and call.name and (index is None or call_id not in ("", call.id))):
            call = self._open_calls[index] = _Call()
            self._calls.append(call)
        call.id, call.name = call.id or call_id, call.name or storable(name)
        arguments = function.get("arguments") or ""
        call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        self.size += len(call.arguments[-1]) + len(name)

    def _tool_calls(self, history: Sequence[Message]) -> tuple[ToolCall, ...]:
        if not self._calls:
            return ()
        used = {call.id for message in history if message.role == "assistant" for call in message.tool_calls}
        calls = []
        for call in self._calls:
            call_id = call.id
            while not (call_id and call_id.isascii() and call_id.isprintable()) or call_id in used:
                call_id = secrets.token_hex(5)[:9]  # the one shape that every provider accepts
            used.add(call_id)
            calls.append(ToolCall(call_id, call.name, storable("".join(call.arguments))))
        return tuple(calls)
