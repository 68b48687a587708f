"""ACP's session updates as our messages and events."""

import json
from dataclasses import replace
from typing import Any

from acp import schema

from agent.events import Listener, Replied, TextDelta, ThinkingDelta, ToolFinished, ToolStarted
from agent.loop import Request
from agent.messages import AssistantMessage, Message, ToolCall, ToolResult, Usage, UserMessage
from agent.sandboxes.base import MAX_OUTPUT

CallUpdate = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate


class Transcript:
    """ACP marks no end of a reply, so a reply here is the text up to a tool call, with that call."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.listener: Listener = lambda event: None
        self.failed = False  # Codex gives a failed model call as its answer, and flags it only in metadata
        self._text = ""
        self._described: dict[str, dict[str, Any]] = {}  # a call's fields arrive over several updates
        self._calls: dict[str, ToolCall] = {}
        self._asked: set[str] = set()
        self._finished: set[str] = set()
        self._spent: float | None = None  # dollars in the whole session
        self._counted: float | None = None

    def begin_turn(self, prompt: UserMessage) -> None:
        self.failed = False
        self.messages.append(prompt)

    def take(self, update: object) -> None:
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)) if text:
                self._text += text
                self.listener(TextDelta(text))
            case schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text)) if text:
                self.listener(ThinkingDelta(text))
            case schema.UsageUpdate(cost=schema.Cost(currency="USD", amount=amount)):
                self._spent = amount
            case schema.SessionInfoUpdate(field_meta={"codex": {"threadStatus": {"type": "systemError"}}}):
                self.failed = True
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._describe(update)
                if update.status in ("completed", "failed"):
                    output = _output(self._described[update.tool_call_id])
                    self.finish(update.tool_call_id, output, is_error=update.status == "failed")

    def ask(self, update: schema.ToolCallUpdate) -> Request:
        """What the approval hook is shown."""
        self._describe(update)
        self._asked.add(id := update.tool_call_id)
        self._record(id)
        return Request(id, self._calls[id].name, _arguments(self._described[id]))

    def allow(self, id: str) -> None:
        self.listener(ToolStarted(self._calls[id]))

    def finish(self, id: str, text: str, *, is_error: bool) -> None:
        if id in self._finished:
            return
        self._finished.add(id)
        self._record(id)
        if id not in self._asked:
            self.allow(id)
        result = ToolResult(id, text, is_error)
        reply = max(index for index, m in enumerate(self.messages) if self._calls[id] in _calls_of(m))
        self.messages.insert(reply + 1, result)
        self.listener(ToolFinished(self._calls[id], result))

    def end_turn(self, usage: schema.Usage | None) -> None:
        """ACP counts tokens by the turn, so they all go to its last reply."""
        for id in [id for id in self._described if id not in self._finished]:
            self._asked.add(id)
            self.finish(id, "The turn ended before this call did.", is_error=True)
        cost = None if self._spent is None else self._spent - (self._counted or 0)
        self._counted = self._spent
        self._reply((), replace(_tokens(usage), cost_usd=cost))

    def _describe(self, update: CallUpdate) -> None:
        given = {name: value for name, value in update if value is not None}
        fields = self._described.setdefault(update.tool_call_id, {})
        fields.update(given)
        match update.field_meta:
            case {"terminal_output_delta": {"data": str(data)}}:  # Codex's way to report what was printed
                fields["printed"] = (fields.get("printed", "") + data)[-MAX_OUTPUT:]

    def _record(self, id: str) -> None:
        if id not in self._calls:
            fields = self._described[id]
            self._calls[id] = ToolCall(id, fields.get("kind", "other"), json.dumps(_arguments(fields)))
            self._reply((self._calls[id],), Usage())

    def _reply(self, calls: tuple[ToolCall, ...], usage: Usage) -> None:
        reply, self._text = AssistantMessage(self._text, calls, usage=usage), ""
        self.messages.append(reply)
        self.listener(Replied(reply))


def _calls_of(message: Message) -> tuple[ToolCall, ...]:
    return message.tool_calls if isinstance(message, AssistantMessage) else ()


def _arguments(fields: dict[str, Any]) -> dict[str, Any]:
    """The program's own arguments, with the two things that every program can be judged by."""
    given = fields.get("raw_input")
    edits = [c.path for c in fields.get("content", ()) if isinstance(c, schema.FileEditToolCallContent)]
    paths = list(dict.fromkeys([*edits, *(place.path for place in fields.get("locations", ()))]))
    return {**(given if isinstance(given, dict) else {}), "title": fields.get("title", ""), "paths": paths}


def _output(fields: dict[str, Any]) -> str:
    if isinstance(raw := fields.get("printed") or fields.get("raw_output"), str):
        return raw
    blocks = [c.content for c in fields.get("content", ()) if isinstance(c, schema.ContentToolCallContent)]
    text = "\n".join(block.text for block in blocks if isinstance(block, schema.TextContentBlock))
    return text or ("" if raw is None else json.dumps(raw, ensure_ascii=False))


def _tokens(usage: schema.Usage | None) -> Usage:
    if usage is None:
        return Usage()
    read, written = usage.cached_read_tokens or 0, usage.cached_write_tokens or 0
    return Usage(usage.input_tokens + read + written, usage.output_tokens, read, written)
