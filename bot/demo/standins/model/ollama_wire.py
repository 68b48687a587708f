"""Ollama's `/api/chat`."""

import json
from collections.abc import Mapping

from bot.demo.standins.model.script import Call, Fault, ModelRequest, Reply, Seen
from bot.demo.standins.model.wire import Json, Tokens, Wire, finish_reason, fragments

DEFAULT_CONTEXT = 4096
CHARS_PER_TOKEN = 4


class OllamaWire(Wire):
    """Like Ollama, it silently drops the oldest messages of a conversation that is over `num_ctx`."""

    content_type = "application/x-ndjson"
    ping = b""

    def read(self, body: Json, headers: Mapping[str, str]) -> ModelRequest:
        system = "".join(message["content"] for message in body["messages"] if message["role"] == "system")
        kept = [message for message in body["messages"] if message["role"] != "system"]
        room = body.get("options", {}).get("num_ctx", DEFAULT_CONTEXT) * CHARS_PER_TOKEN - len(system)
        while kept[1:] and sum(len(message.get("content") or "") for message in kept) > room:
            del kept[0]
        functions = [tool["function"] for tool in body.get("tools", ())]
        tools = {function["name"]: function["parameters"] for function in functions}
        return ModelRequest("ollama", body["model"], system, tuple(map(_seen, kept)), tools, body, headers)

    def error(self, fault: Fault) -> Json:
        return {"error": fault.message}

    def error_event(self, fault: Fault) -> bytes:
        return _line(self.error(fault))

    def stream(self, request: ModelRequest, reply: Reply, tokens: Tokens) -> tuple[list[bytes], list[bytes]]:
        def chunk(message: Json, **fields: object) -> bytes:
            said = {"role": "assistant", "content": "", **message}
            return _line({"model": request.model, "message": said, "done": bool(fields), **fields})

        content = [chunk({"thinking": piece}) for piece in fragments(reply.thinking)]
        content += [chunk({"content": piece}) for piece in fragments(reply.text)]
        for made in reply.calls:
            function = {"name": made.name, "arguments": json.loads(made.json)}
            content.append(chunk({"tool_calls": [{"function": function}]}))
        reason = finish_reason(reply, refusal="stop", length="length", calls="stop", stop="stop")
        return content, [
            chunk({}, done_reason=reason, prompt_eval_count=tokens.input, eval_count=tokens.output)
        ]


def _seen(message: Json) -> Seen:
    functions = [made["function"] for made in message.get("tool_calls") or ()]
    return Seen(
        message["role"],
        message.get("content") or "",
        tuple(Call(function["name"], dict(function["arguments"])) for function in functions),
        images=("image",) * len(message.get("images") or ()),
        thinking=tuple(filter(None, [message.get("thinking")])),
    )


def _line(data: Json) -> bytes:
    return json.dumps(data).encode() + b"\n"
