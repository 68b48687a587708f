"""Gemini's `streamGenerateContent`."""

import base64
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bot.demo.standins.model.script import Call, Fault, ModelRequest, Reply, Seen
from bot.demo.standins.model.wire import (
    DEFAULT_THOUGHT,
    Invalid,
    Json,
    Tokens,
    Wire,
    current_turn,
    event,
    finish_reason,
    fragments,
    seal,
    unseal,
)

SKIP = "skip_thought_signature_validator"  # Google's stand-in for the signature of another model's call
STATUSES = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}


class GeminiWire(Wire):
    ping = b"\n"

    def key(self, headers: Mapping[str, str]) -> str:
        return headers.get("x-goog-api-key", "")

    def read(self, body: Json, headers: Mapping[str, str]) -> ModelRequest:
        messages: list[Seen] = []
        waiting = 0
        for content in body["contents"]:
            parts = content["parts"]
            results = [result for part in parts if (result := _field(part, "functionResponse"))]
            if len(results) != waiting:
                raise Invalid(
                    "Please ensure that the number of function response parts is equal to the number of "
                    "function call parts of the function call turn."
                )
            messages += [Seen("tool", str(next(iter(result["response"].values())))) for result in results]
            text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
            images = tuple(_field(data, "mimeType") for part in parts if (data := _field(part, "inlineData")))
            calls = [part for part in parts if _field(part, "functionCall")]
            waiting = len(calls)
            if content["role"] == "model":
                made = [_field(part, "functionCall") for part in calls]
                thinking = read_signature(_field((calls or parts)[0], "thoughtSignature"), self.model)
                called = tuple(Call(one["name"], one.get("args", {})) for one in made)
                messages.append(Seen("assistant", text, called, thinking=thinking))
            elif text or images:
                messages.append(Seen("user", text, images=images))
        system = "".join(part["text"] for part in (_field(body, "systemInstruction") or {}).get("parts", ()))
        declared = [one for tool in body.get("tools", ()) for one in _field(tool, "functionDeclarations")]
        tools = {one["name"]: one.get("parameters", {}) for one in declared}
        return require_signatures(
            ModelRequest("gemini", self.model, system, tuple(messages), tools, body, headers)
        )

    def too_long(self, tokens: int, limit: int) -> str:
        return f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({limit})."

    def error(self, fault: Fault) -> Json:
        retry = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{fault.retry_after}s"}
        status = STATUSES.get(fault.status, "UNAVAILABLE")
        details = [] if fault.retry_after is None else [retry]
        return {
            "error": {"code": fault.status, "message": fault.message, "status": status, "details": details}
        }

    def error_headers(self, fault: Fault) -> dict[str, str]:
        return {}

    def stream(self, request: ModelRequest, reply: Reply, tokens: Tokens) -> tuple[list[bytes], list[bytes]]:
        def chunk(parts: list[Json], finish: Json | None = None, **fields: Json) -> bytes:
            candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **(finish or {})}
            return event({"candidates": [candidate], "modelVersion": self.model, **fields})

        signed = {"thoughtSignature": seal(reply.thinking or DEFAULT_THOUGHT, self.model)}
        calls: list[Json] = [
            {"functionCall": {"name": made.name, "args": json.loads(made.json)}} for made in reply.calls
        ]
        content = [chunk([{"text": piece, "thought": True}]) for piece in fragments(reply.thinking)]
        content += [chunk([{"text": piece}]) for piece in fragments(reply.text)]
        content += [chunk([calls[0] | signed, *calls[1:]])] if calls else []
        finish = finish_reason(reply, refusal="SAFETY", length="MAX_TOKENS", calls="STOP", stop="STOP")
        usage = {
            "promptTokenCount": tokens.input,
            "candidatesTokenCount": tokens.output,
            "totalTokenCount": tokens.input + tokens.output,
        }
        last = {"text": ""} if calls else {"text": ""} | signed
        return content, [chunk([last], {"finishReason": finish}, usageMetadata=usage)]


def read_signature(signature: str | None, model: str) -> tuple[str, ...]:
    """Its thought, for `Seen.thinking`."""
    if signature in (SKIP, base64.b64encode(SKIP.encode()).decode()):
        return (SKIP,)
    return (unseal(signature, model, "Corrupted thought signature."),) if signature else ()


def require_signatures(request: ModelRequest) -> ModelRequest:
    if any(seen.calls and not seen.thinking for seen in current_turn(request.messages)):
        raise Invalid("Function call is missing a thought_signature in functionCall parts.")
    messages = (replace(seen, thinking=()) if SKIP in seen.thinking else seen for seen in request.messages)
    return replace(request, messages=tuple(messages))


def _field(data: Json, name: str) -> Any:
    """Google takes each name in camel case or in snake case."""
    return data.get(name, data.get("".join(f"_{c.lower()}" if c.isupper() else c for c in name)))
