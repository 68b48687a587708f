"""Anthropic's messages."""

import json
import re
from collections.abc import Mapping

from bot.demo.standins.model.script import Call, Fault, ModelRequest, Reply, Seen
from bot.demo.standins.model.wire import (
    Invalid,
    Json,
    Tokens,
    Wire,
    claude_prefix,
    event,
    finish_reason,
    fragments,
    seal,
    with_claude_thinking,
)

IDENTIFIER = re.compile(r"[a-zA-Z0-9_-]{1,128}")
MAX_CACHE_MARKS = 4
KINDS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class AnthropicWire(Wire):
    ping = event({"type": "ping"}, "ping")

    def key(self, headers: Mapping[str, str]) -> str:
        return headers.get("x-api-key") or super().key(headers)

    def read(self, body: Json, headers: Mapping[str, str]) -> ModelRequest:
        if "max_tokens" not in body:
            raise Invalid("max_tokens: Field required")
        if not body["messages"] or body["messages"][0]["role"] != "user":
            raise Invalid('messages: first message must use the "user" role')
        system = _blocks(body.get("system") or [])
        marks = sum("cache_control" in block for block in (*system, *body.get("tools", ())))
        messages: list[Seen] = []
        used: set[str] = set()
        waiting: list[str] = []
        for number, message in enumerate(body["messages"]):
            blocks = _blocks(message["content"])
            marks += sum("cache_control" in block for block in blocks)
            if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
                raise Invalid(f"messages.{number}: text content blocks must contain non-whitespace text")
            if message["role"] == "user":
                messages += _user(blocks, waiting)
            _require_answered(waiting)
            if message["role"] == "assistant":
                messages.append(_assistant(blocks, used))
                waiting = [made.id or "" for made in messages[-1].calls]
        _require_answered(waiting)
        if used and not body.get("tools"):
            raise Invalid("Requests which include `tool_use` or `tool_result` blocks must define `tools`.")
        if marks > MAX_CACHE_MARKS:
            raise Invalid(f"A maximum of {MAX_CACHE_MARKS} blocks with cache_control may be provided.")
        tools = {_identifier(tool["name"]): tool["input_schema"] for tool in body.get("tools", ())}
        return with_claude_thinking(
            ModelRequest("anthropic", body["model"], _text(system), tuple(messages), tools, body, headers)
        )

    def caches(self, raw: bytes) -> bool:
        return b'"cache_control"' in raw

    def too_long(self, tokens: int, limit: int) -> str:
        return f"prompt is too long: {tokens} tokens > {limit} maximum"

    def error(self, fault: Fault) -> Json:
        kind = KINDS.get(fault.status, "api_error" if fault.status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": fault.message}}

    def error_event(self, fault: Fault) -> bytes:
        return event(self.error(fault), "error")

    def whole(self, request: ModelRequest, reply: Reply, tokens: Tokens) -> Json:
        content: list[Json] = []
        if reply.thinking:
            content.append(
                {
                    "type": "thinking",
                    "thinking": reply.thinking,
                    "signature": seal(reply.thinking, claude_prefix(request)),
                }
            )
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        for made in reply.calls:
            try:
                arguments = json.loads(made.json)
            except ValueError:
                arguments = {}
            content.append({"type": "tool_use", "id": made.id, "name": made.name, "input": arguments})
        return {**_message(request, tokens, tokens.output), "content": content, "stop_reason": _stop(reply)}

    def stream(self, request: ModelRequest, reply: Reply, tokens: Tokens) -> tuple[list[bytes], list[bytes]]:
        blocks: list[tuple[Json, list[Json]]] = []
        if reply.thinking:
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in fragments(reply.thinking)]
            deltas.append(
                {"type": "signature_delta", "signature": seal(reply.thinking, claude_prefix(request))}
            )
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        if reply.text:
            deltas = [{"type": "text_delta", "text": piece} for piece in fragments(reply.text)]
            blocks.append(({"type": "text", "text": ""}, deltas))
        for made in reply.calls:
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in fragments(made.json)]
            blocks.append(({"type": "tool_use", "id": made.id, "name": made.name, "input": {}}, deltas))
        content: list[Json] = [{"type": "message_start", "message": _message(request, tokens, 1)}]
        for index, (block, deltas) in enumerate(blocks):
            content.append({"type": "content_block_start", "index": index, "content_block": block})
            content += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            content.append({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": _stop(reply), "stop_sequence": None}
        ending: list[Json] = [
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": tokens.output}},
            {"type": "message_stop"},
        ]
        return [event(data, data["type"]) for data in content], [event(data, data["type"]) for data in ending]


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(blocks: list[Json]) -> str:
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")


def _user(blocks: list[Json], waiting: list[str]) -> list[Seen]:
    """Takes the results' ids off `waiting`. Each text block counts as a message, as neighbours get merged."""
    messages = []
    images = tuple(block["source"]["media_type"] for block in blocks if block["type"] == "image")
    for block in blocks:
        if block["type"] != "tool_result":
            _require_answered(waiting)
            if block["type"] == "text":
                messages.append(Seen("user", block["text"]))
        elif block["tool_use_id"] in waiting:
            waiting.remove(block["tool_use_id"])
            messages.append(
                Seen("tool", _text(_blocks(block.get("content", ""))), call_id=block["tool_use_id"])
            )
        else:
            raise Invalid(f"unexpected `tool_use_id` found in `tool_result` blocks: {block['tool_use_id']}.")
    if images:
        text = messages.pop().text if messages and messages[-1].role == "user" else ""
        messages.append(Seen("user", text, images=images))
    return messages


def _assistant(blocks: list[Json], used: set[str]) -> Seen:
    calls, thinking = [], []
    for block in blocks:
        if block["type"] == "thinking":
            thinking.append(block.get("signature", ""))
        elif block["type"] == "tool_use":
            if block["id"] in used:
                raise Invalid("`tool_use` ids must be unique")
            if not isinstance(block["input"], dict):
                raise Invalid("tool_use.input: Input should be a valid dictionary")
            used.add(_identifier(block["id"]))
            calls.append(Call(_identifier(block["name"]), block["input"], block["id"]))
    return Seen("assistant", _text(blocks), tuple(calls), thinking=tuple(thinking))


def _identifier(value: str) -> str:
    if not IDENTIFIER.fullmatch(value):
        raise Invalid(f"{value!r}: String should match pattern '^[a-zA-Z0-9_-]+$'")
    return value


def _require_answered(waiting: list[str]) -> None:
    if waiting:
        raise Invalid(
            f"`tool_use` ids were found without `tool_result` blocks immediately after: {', '.join(waiting)}."
        )


def _stop(reply: Reply) -> str:
    return finish_reason(reply, refusal="refusal", length="max_tokens", calls="tool_use", stop="end_turn")


def _message(request: ModelRequest, tokens: Tokens, output: int) -> Json:
    usage = {
        "input_tokens": tokens.input - tokens.cache_read - tokens.cache_write,
        "cache_read_input_tokens": tokens.cache_read,
        "cache_creation_input_tokens": tokens.cache_write,
        "output_tokens": output,
    }
    return {
        "id": "msg_standin",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": usage,
    }
