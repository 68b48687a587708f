"""Claude on Bedrock's `ConverseStream`, which answers in AWS's binary event stream."""

import json
import struct
import zlib
from collections.abc import Mapping

from bot.demo.standins.model.anthropic_wire import AnthropicWire
from bot.demo.standins.model.script import Fault, ModelRequest, Reply
from bot.demo.standins.model.wire import (
    Invalid,
    Json,
    Tokens,
    Wire,
    claude_prefix,
    finish_reason,
    fragments,
    seal,
)


class BedrockWire(Wire):
    """It takes a Bedrock API key, not a signed request. A conversation must meet Anthropic's rules."""

    content_type = "application/vnd.amazon.eventstream"
    ping = b""

    def read(self, body: Json, headers: Mapping[str, str]) -> ModelRequest:
        roles = [message["role"] for message in body["messages"]]
        if roles != (["user", "assistant"] * len(roles))[: len(roles)]:
            raise Invalid("A conversation must alternate between user and assistant roles.")
        specs = [
            tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", ()) if "toolSpec" in tool
        ]
        translated = {
            "model": self.model,
            "max_tokens": 1,
            "system": _blocks(body.get("system", [])),
            "messages": [message | {"content": _blocks(message["content"])} for message in body["messages"]],
            "tools": [{"name": spec["name"], "input_schema": spec["inputSchema"]["json"]} for spec in specs],
        }
        seen = AnthropicWire().read(translated, headers)
        return ModelRequest("bedrock", self.model, seen.system, seen.messages, seen.tools, body, headers)

    def caches(self, raw: bytes) -> bool:
        return b'"cachePoint"' in raw

    def too_long(self, tokens: int, limit: int) -> str:
        return "Input is too long for requested model."

    def error(self, fault: Fault) -> Json:
        return {"message": fault.message}

    def error_event(self, fault: Fault) -> bytes:
        return _frame("serviceUnavailableException", self.error(fault), "exception")

    def stream(self, request: ModelRequest, reply: Reply, tokens: Tokens) -> tuple[list[bytes], list[bytes]]:
        blocks: list[tuple[Json | None, list[Json]]] = []
        if reply.thinking:
            thought = [{"text": piece} for piece in fragments(reply.thinking)]
            thought.append({"signature": seal(reply.thinking, claude_prefix(request))})
            blocks.append((None, [{"reasoningContent": piece} for piece in thought]))
        if reply.text:
            blocks.append((None, [{"text": piece} for piece in fragments(reply.text)]))
        for made in reply.calls:
            use = {"toolUse": {"toolUseId": made.id, "name": made.name}}
            blocks.append((use, [{"toolUse": {"input": piece}} for piece in fragments(made.json)]))
        content = [_frame("messageStart", {"role": "assistant"})]
        for index, (start, deltas) in enumerate(blocks):
            place = {"contentBlockIndex": index}
            content += [_frame("contentBlockStart", {**place, "start": start})] if start else []
            content += [_frame("contentBlockDelta", {**place, "delta": delta}) for delta in deltas]
            content.append(_frame("contentBlockStop", place))
        stop = finish_reason(
            reply, refusal="guardrail_intervened", length="max_tokens", calls="tool_use", stop="end_turn"
        )
        usage = {
            "inputTokens": tokens.input - tokens.cache_read - tokens.cache_write,
            "cacheReadInputTokens": tokens.cache_read,
            "cacheWriteInputTokens": tokens.cache_write,
            "outputTokens": tokens.output,
            "totalTokens": tokens.input + tokens.output,
        }
        metadata = {"usage": usage, "metrics": {"latencyMs": 1}}
        return content, [_frame("messageStop", {"stopReason": stop}), _frame("metadata", metadata)]


def _blocks(blocks: list[Json]) -> list[Json]:
    """Bedrock's content blocks as Anthropic's."""
    return [_block(block) for block in blocks if "cachePoint" not in block]


def _block(block: Json) -> Json:
    match block:
        case {"toolUse": use}:
            return {"type": "tool_use", "id": use["toolUseId"], "name": use["name"], "input": use["input"]}
        case {"toolResult": {"toolUseId": call_id, "content": content}}:
            return {"type": "tool_result", "tool_use_id": call_id, "content": _blocks(content)}
        case {"reasoningContent": {"reasoningText": thought}}:
            return {"type": "thinking", "thinking": thought["text"], "signature": thought.get("signature")}
        case {"image": image}:
            return {"type": "image", "source": {"media_type": f"image/{image['format']}"}}
    return {"type": "text", "text": block["text"]}


def _frame(name: str, data: Json, kind: str = "event") -> bytes:
    """Two lengths and their checksum, text headers, the payload, and a checksum of it all."""
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        struct.pack("!B", len(key)) + key.encode() + struct.pack("!BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    payload = json.dumps(data).encode()
    prelude = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack("!I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack("!I", zlib.crc32(message))
