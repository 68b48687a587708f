"""OpenAI's Responses API, which Azure serves too."""

import secrets
from collections.abc import Mapping
from dataclasses import replace

from bot.demo.standins.model.script import Call, Fault, ModelRequest, Reply, Seen
from bot.demo.standins.model.wire import (
    DEFAULT_THOUGHT,
    Invalid,
    Json,
    Tokens,
    Wire,
    event,
    fragments,
    seal,
    unseal,
)

MAX_CALL_ID = 64


class ResponsesWire(Wire):
    """It stores nothing, so reasoning can come back only as `encrypted_content`."""

    def read(self, body: Json, headers: Mapping[str, str]) -> ModelRequest:
        system = [body.get("instructions") or ""]
        waiting: list[str] = []
        messages: list[Seen] = []
        for item in body["input"]:
            text, images = _content(item.get("content") or item.get("output") or "")
            if item.get("role") in ("system", "developer"):
                system.append(text)
            elif item.get("role") == "user":
                messages.append(Seen("user", text, images=images))
            elif item.get("type") == "function_call_output":
                if item["call_id"] not in waiting:
                    raise Invalid(
                        f"No tool call found for function call output with call_id {item['call_id']}."
                    )
                waiting.remove(item["call_id"])
                messages.append(Seen("tool", text, call_id=item["call_id"], images=images))
            else:
                reply = messages.pop() if messages and messages[-1].role == "assistant" else Seen("assistant")
                messages.append(_joined(reply, item, text, body["model"]))
                waiting += [item["call_id"]] if item.get("type") == "function_call" else []
        if waiting:
            raise Invalid(f"No tool output found for function call {waiting[0]}.")
        tools = {tool.get("name", tool["type"]): tool.get("parameters", {}) for tool in body.get("tools", ())}
        instructions = "\n".join(filter(None, system))
        return ModelRequest("responses", body["model"], instructions, tuple(messages), tools, body, headers)

    def error_event(self, fault: Fault) -> bytes:
        failed = {"id": "resp_standin", "status": "failed", "output": []}
        error = {"code": "server_error", "message": fault.message}
        return event({"type": "response.failed", "response": failed | {"error": error}}, "response.failed")

    def stream(self, request: ModelRequest, reply: Reply, tokens: Tokens) -> tuple[list[bytes], list[bytes]]:
        items = _items(request, reply)
        response = {"id": "resp_standin", "object": "response", "created_at": 1, "model": request.model}
        events: list[Json] = [{"type": "response.created", "response": response | {"output": []}}]
        for index, (item, kind, text) in enumerate(items):
            empty = {name: type(item[name])() for name in ("content", "arguments", "summary") if name in item}
            place = {"output_index": index, "item_id": item["id"], "content_index": 0, "summary_index": 0}
            events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
            events += [
                {"type": f"response.{kind}.delta", "delta": piece, **place} for piece in fragments(text)
            ]
            events.append({"type": "response.output_item.done", "output_index": index, "item": item})
        reason = reply.finish or ("max_output_tokens" if reply.cut_off else None)
        status = "incomplete" if reason else "completed"
        usage = {
            "input_tokens": tokens.input,
            "input_tokens_details": {"cached_tokens": tokens.cache_read},
            "output_tokens": tokens.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": tokens.input + tokens.output,
        }
        done = {"status": status, "output": [item for item, _, _ in items], "usage": usage}
        done |= {"incomplete_details": {"reason": reason}} if reason else {}
        events.append({"type": f"response.{status}", "response": response | done})
        sent = [event(data | {"sequence_number": n}, data["type"]) for n, data in enumerate(events)]
        return sent[:-1], sent[-1:]


def _content(content: str | list[Json]) -> tuple[str, tuple[str, ...]]:
    if isinstance(content, str):
        return content, ()
    urls = [part["image_url"] for part in content if part["type"] == "input_image"]
    text = "".join(part.get("text", "") for part in content)
    return text, tuple(url.removeprefix("data:").partition(";")[0] for url in urls)


def _joined(reply: Seen, item: Json, text: str, model: str) -> Seen:
    """`reply` with one more of its items."""
    if item.get("type") == "function_call":
        if len(item["call_id"]) > MAX_CALL_ID:
            raise Invalid(f"Invalid 'call_id': string too long. Expected a maximum length of {MAX_CALL_ID}.")
        return replace(reply, calls=(*reply.calls, Call(item["name"], item["arguments"], item["call_id"])))
    if item.get("type") != "reasoning":
        return replace(reply, text=reply.text + text)
    if not item.get("encrypted_content"):
        raise Invalid(
            f"Item with id {item.get('id')!r} not found. Items are not persisted when `store` is false."
        )
    complaint = f"The encrypted content for item {item.get('id')} could not be verified."
    return replace(reply, thinking=(*reply.thinking, unseal(item["encrypted_content"], model, complaint)))


def _items(request: ModelRequest, reply: Reply) -> list[tuple[Json, str, str]]:
    """Each output item, with the kind of its deltas and their text."""
    summary = [{"type": "summary_text", "text": reply.thinking}] if reply.thinking else []
    reasoning: Json = {"type": "reasoning", "id": f"rs_{secrets.token_hex(6)}", "summary": summary}
    if "reasoning.encrypted_content" in (request.body.get("include") or ()):
        reasoning["encrypted_content"] = seal(reply.thinking or DEFAULT_THOUGHT, request.model)
    items = [(reasoning, "reasoning_summary_text", reply.thinking)]
    last_phase = "commentary" if reply.calls else "final_answer"
    for text, phase in ((reply.commentary, "commentary"), (reply.text, last_phase)):
        kind = "refusal" if reply.refused else "output_text"
        part = {"type": kind, "refusal": text} if reply.refused else {"type": kind, "text": text}
        message = {"type": "message", "id": f"msg_{secrets.token_hex(6)}", "role": "assistant"}
        items += [(message | {"phase": phase, "content": [part]}, kind, text)] if text else []
    for made in reply.calls:
        item = {"type": "function_call", "id": f"fc_{secrets.token_hex(6)}", "call_id": made.id}
        items.append(
            (item | {"name": made.name, "arguments": made.json}, "function_call_arguments", made.json)
        )
    return items
