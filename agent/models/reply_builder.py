"""A reply being put together from the chunks of a stream."""

import json
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from agent.events import Listener, TextDelta, ThinkingDelta
from agent.messages import AssistantMessage, Message, ProviderState, ToolCall, storable
from agent.models.failures import Failure
from agent.models.inline_thinking import answer_start, may_open_a_thought, without_tags
from agent.models.provider_state import ORDINARY_IN_A_CALL, SIGNED, Json, merge, storable_data
from agent.models.transport import Ending

MAX_REPLY_CHARS = 2_000_000
REFUSED = re.compile(r"refus|content.filter|safety|guardrail|prohibit|blocklist|sensitive|recit|toxic", re.I)
FAILED = re.compile(r"error|malformed|insufficient|abort|unexpected|too_many|missing|cancel|fail", re.I)
GEMINI_SIGNATURE_IN_ID = "__thought__"  # litellm puts it there as well as in the call's own fields


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    fields: Json = field(default_factory=dict)


class ReplyBuilder:
    """Takes chunks in the chat completions format. Adding one never calls the listener; `report` does."""

    def __init__(self) -> None:
        self.usage: Json = {}
        self.reported_cost: float | None = None
        self.size = 0
        self._finish_reasons: list[str] = []
        self._commentary = ""  # the Responses API marks what is said on the way to the answer
        self._content = ""
        self._reported = 0  # how much of the content the listener has had
        self._answering = False
        self._calls: list[_Call] = []
        self._open_calls: dict[int | None, _Call] = {}
        self._fields: Json = {}
        self._events: list[TextDelta | ThinkingDelta] = []

    @property
    def runaway(self) -> bool:
        return self.size > MAX_REPLY_CHARS

    def add(self, chunk: Json | Ending) -> None:
        if isinstance(chunk, Ending):
            self._end(chunk)
            return
        self.usage = dict(chunk.get("usage") or self.usage)
        for choice in (chunk.get("choices") or ())[:1]:
            self._finish_reasons += filter(None, [choice.get("finish_reason")])
            delta = choice.get("delta") or choice.get("message") or {}
            merge(self._fields, delta)
            if thought := delta.get("reasoning_content"):
                self.size += len(thought)
                self._events.append(ThinkingDelta(storable(thought)))
            if text := delta.get("content") or delta.get("refusal"):
                self._add_text(text, (chunk.get("provider_specific_fields") or {}).get("phase"))
            self._finish_reasons += ["refusal"] * bool(delta.get("refusal"))
            for fragment in delta.get("tool_calls") or ():
                self._add_call(fragment)

    def report(self, listener: Listener | None) -> None:
        events, self._events = self._events, []
        if listener:
            for event in events:
                listener(event)

    def message(self, history: Sequence[Message]) -> AssistantMessage:
        """Raises `Failure` if the provider says that the reply went wrong."""
        start = answer_start(self._content)
        preamble, text = storable(self._commentary + self._content[:start]), storable(self._content[start:])
        if any(map(REFUSED.search, self._finish_reasons)):
            return AssistantMessage(text, refused=True)
        if failed := next(filter(FAILED.search, self._finish_reasons), None):
            raise Failure(f"the reply ended in {failed}")
        if self._calls and not self._content:
            preamble, text = "", preamble
        calls = self._tool_calls(history)
        fields = storable_data(self._fields)
        # A thought that had to be mended no longer matches its signature.
        thinking = tuple(
            block
            for block in fields.pop("thinking_blocks", ())
            if block.get("data") or (block.get("signature") and block in self._fields["thinking_blocks"])
        )
        for repeated in (*SIGNED, "reasoningContent"):
            fields.get("provider_specific_fields", {}).pop(repeated, None)
        if any(name in self._fields for name in SIGNED):
            fields.pop("reasoning_content", None)  # only a copy for showing
            fields.pop("reasoning", None)
        state = ProviderState(
            {name: value for name, value in fields.items() if value},
            {
                made.id: storable_data(call.fields)
                for made, call in zip(calls, self._calls, strict=True)
                if call.fields
            },
            preamble if calls or self._commentary else "",
        )
        cut_off = "length" in self._finish_reasons or self.runaway
        return AssistantMessage(text, calls, thinking, cut_off=cut_off, state=state)

    def _add_text(self, text: str, phase: str | None) -> None:
        self.size += len(text)
        if phase == "commentary":
            self._commentary += text
            self._events.append(ThinkingDelta(storable(text)))
            return
        self._content += text
        if not self._answering:
            start = answer_start(self._content)
            if may_open_a_thought(self._content[start:]):
                return
            if thought := without_tags(self._content[:start]).strip():
                self._events.append(ThinkingDelta(storable(thought)))
            self._answering, self._reported = True, start
        self._report_content()

    def _report_content(self) -> None:
        if text := self._content[self._reported :]:
            self._events.append(TextDelta(storable(text)))
        self._reported = len(self._content)

    def _end(self, ending: Ending) -> None:
        self._finish_reasons += ending.finish_reasons
        self.reported_cost = ending.cost
        if "reasoning_content" in self._fields:
            self._fields[ending.reasoning_field] = self._fields.pop("reasoning_content")
        if self._calls and self._commentary and not self._content:
            self._events.append(TextDelta(storable(self._commentary)))
        if not self._answering:
            self._reported = answer_start(self._content)
            if thought := without_tags(self._content[: self._reported]).strip():
                self._events.append(ThinkingDelta(storable(thought)))
            self._report_content()

    def _add_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index, name = fragment.get("index"), function.get("name") or ""
        call_id = str(fragment.get("id") or "").partition(GEMINI_SIGNATURE_IN_ID)[0]
        call = self._open_calls.get(index)
        # Some servers number every call 0, or none at all: then a new name with a new id starts a call.
        if call is None or (name and call.name and (index is None or call_id not in ("", call.id))):
            call = self._open_calls[index] = _Call()
            self._calls.append(call)
        call.id, call.name = call.id or call_id, call.name or storable(name)
        arguments = function.get("arguments") or ""
        call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        merge(call.fields, fragment, ORDINARY_IN_A_CALL)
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
