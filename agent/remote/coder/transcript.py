"""A chat's messages as ours. Coder replays and revises them, and each must be reported just once."""

import json
from collections.abc import Collection
from typing import Any

from agent.coder.chats import Json
from agent.events import Listener, Replied, Retrying, TextDelta, ThinkingDelta, ToolFinished, ToolStarted
from agent.messages import AssistantMessage, Message, ToolCall, ToolResult, Usage, UserMessage

DELTAS: dict[str, type[ThinkingDelta] | type[TextDelta]] = {"reasoning": ThinkingDelta, "text": TextDelta}


class Transcript:
    """Calls to the `own_tools` are reported by whoever runs them."""

    def __init__(self, history: list[Json], listener: Listener, own_tools: Collection[str]) -> None:
        self._by_id = {message["id"]: _convert(message) for message in history}
        self._listener, self._own_tools = listener, own_tools
        self._preview = dict.fromkeys(DELTAS, "")
        self._shown = dict.fromkeys(DELTAS, "")

    @property
    def messages(self) -> list[Message]:
        return [message for id in sorted(self._by_id) for message in self._by_id[id]]

    @property
    def last_id(self) -> int:
        return int(max(self._by_id, default=0))

    @property
    def progress(self) -> tuple[int, ...]:
        """Differs whenever something new has arrived."""
        return self.last_id, *map(len, self._shown.values())

    def take(self, event: Json) -> None:
        match event:
            case {"type": "message", "message": message}:
                self._commit(message)
            case {"type": "message_part", "message_part": {"part": {"type": kind, "text": text}} as piece}:
                if kind in DELTAS and piece.get("role", "assistant") == "assistant":
                    self._preview[kind] += text
                    self._show(kind, self._preview[kind])
            case {"type": "retry", "retry": retry}:
                self.restart_preview()
                cause = str(retry.get("error") or "Coder's model call failed")
                self._take_back(retry.get("attempt", 1), retry.get("delay_ms", 0) / 1000, cause)
            case {"type": "preview_reset" | "history_reset"}:
                self.restart_preview()

    def restart_preview(self) -> None:
        """What was shown is remembered, so a preview that is sent again adds only what is new."""
        self._preview = dict.fromkeys(DELTAS, "")

    def _show(self, kind: str, whole: str) -> None:
        if whole.startswith(self._shown[kind]) and (new := whole[len(self._shown[kind]) :]):
            self._shown[kind] = whole
            self._listener(DELTAS[kind](new))

    def _take_back(self, attempt: int, delay: float, cause: str) -> None:
        self._shown = dict.fromkeys(DELTAS, "")
        self._listener(Retrying(attempt, delay, cause))

    def _commit(self, wire: Json) -> None:
        is_new = wire["id"] > self.last_id
        self._by_id[wire["id"]] = messages = _convert(wire)
        for message in messages if is_new else ():
            if isinstance(message, AssistantMessage):
                self._report_reply(wire, message)
            elif isinstance(message, ToolResult):
                call = calls_in(self.messages).get(message.call_id)
                if call and call.name not in self._own_tools:
                    self._listener(ToolFinished(call, message))

    def _report_reply(self, wire: Json, reply: AssistantMessage) -> None:
        if not reply.text.startswith(self._shown["text"].rstrip()):
            self._take_back(1, 0, "Coder replaced the reply that it had previewed")
        for kind in DELTAS:
            self._show(kind, _joined(wire, kind))
        self._shown = dict.fromkeys(DELTAS, "")
        self.restart_preview()
        self._listener(Replied(reply))
        for call in reply.tool_calls:
            if call.name not in self._own_tools:
                self._listener(ToolStarted(call))


def calls_in(messages: list[Message]) -> dict[str, ToolCall]:
    return {call.id: call for m in messages if isinstance(m, AssistantMessage) for call in m.tool_calls}


def _convert(wire: Json) -> list[Message]:
    results = [
        ToolResult(part["tool_call_id"], _text(part.get("result")), bool(part.get("is_error")))
        for part in _parts(wire, "tool-result")
    ]
    if wire["role"] == "user":
        return [UserMessage(_joined(wire, "text"))]
    if wire["role"] != "assistant":
        return list(results)
    calls = tuple(
        ToolCall(part["tool_call_id"], part["tool_name"], _text(part.get("args") or {}))
        for part in _parts(wire, "tool-call")
    )
    return [AssistantMessage(_joined(wire, "text"), calls, usage=_usage(wire.get("usage") or {})), *results]


def _usage(usage: Json) -> Usage:
    read, written = usage.get("cache_read_tokens") or 0, usage.get("cache_creation_tokens") or 0
    return Usage(
        input_tokens=(usage.get("input_tokens") or 0) + read + written,  # Coder's count leaves the cache out
        output_tokens=usage.get("output_tokens") or 0,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cost_usd=None,  # Coder prices a chat, not a message
    )


def _parts(wire: Json, kind: str) -> list[Json]:
    return [part for part in wire.get("content") or () if part.get("type") == kind]


def _joined(wire: Json, kind: str) -> str:
    return "".join(part.get("text", "") for part in _parts(wire, kind))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
