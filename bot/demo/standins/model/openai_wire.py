"""OpenAI's chat completions."""

import json
import re
from collections.abc import Mapping
from typing import Any

from bot.demo.standins.model.script import Call, ModelRequest, Reply, Seen
from bot.demo.standins.model.wire import Invalid, Json, Tokens, Wire, event, finish_reason, fragments

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
MAX_ID = 40
REASONS_BY_DEFAULT = re.compile(r"gpt-(5\.[6-9]|[6-9])")


class OpenAIWire(Wire):
    takes_cache_marks = False
    always_sends_usage = False

    def read(self, body: Json, headers: Mapping[str, str]) -> ModelRequest:
        if not body["messages"]:
            raise Invalid("Invalid 'messages': empty array.")
        if body.get("tools") == []:
            raise Invalid("Invalid 'tools': empty array.")
        if "tool_choice" in body and not body.get("tools"):
            raise Invalid("'tool_choice' is only allowed when 'tools' are specified.")
        if (
            body.get("tools")
            and REASONS_BY_DEFAULT.match(body["model"])
            and body.get("reasoning_effort") != "none"
        ):
            raise Invalid(
                f"Function tools with reasoning_effort are not supported for {body['model']} in "
                "/v1/chat/completions. Use /v1/responses, or set reasoning_effort to 'none'."
            )
        system: list[str] = []
        messages: list[Seen] = []
        waiting: list[str] = []
        for message in body["messages"]:
            role = message["role"]
            text, images = _content(message.get("content"), self.takes_cache_marks)
            if images and role != "user":
                raise Invalid("Image URLs are only allowed for messages with role 'user'.")
            if role == "tool":
                if message["tool_call_id"] not in waiting:
                    raise Invalid(
                        "Invalid parameter: messages with role 'tool' must be a response to a preceeding "
                        "message with 'tool_calls'."
                    )
                waiting.remove(message["tool_call_id"])
                messages.append(Seen("tool", text, call_id=message["tool_call_id"]))
                continue
            _require_answered(waiting)
            calls = tuple(_call(made) for made in message.get("tool_calls") or ())
            waiting = [made.id or "" for made in calls]
            if len(set(waiting)) < len(waiting):
                raise Invalid("Invalid parameter: duplicate value for 'tool_call_id'.")
            if not (text or images or calls):
                raise Invalid(f"Invalid value for 'content': the {role} message is empty.")
            if unknown := {"thinking_blocks", "reasoning_items", "provider_specific_fields"} & set(message):
                raise Invalid(f"Unknown parameter: 'messages[].{min(unknown)}'.")
            if role in ("system", "developer"):
                system.append(text)
            else:
                messages.append(Seen(role, text, calls, images=images, thinking=self._thinking(message)))
        _require_answered(waiting)
        functions = [tool["function"] for tool in body.get("tools", ())]
        tools = {_name(function["name"]): function.get("parameters", {}) for function in functions}
        return ModelRequest("openai", body["model"], "\n".join(system), tuple(messages), tools, body, headers)

    def whole(self, request: ModelRequest, reply: Reply, tokens: Tokens) -> Json:
        message: Json = {"role": "assistant", "content": reply.text or None}
        if reply.thinking:
            message["reasoning_content"] = reply.thinking
        if reply.calls:
            message["tool_calls"] = [_tool_call(made, made.json) for made in reply.calls]
        choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
        return _envelope(request, "chat.completion", choices=[choice], usage=self._usage(tokens))

    def stream(self, request: ModelRequest, reply: Reply, tokens: Tokens) -> tuple[list[bytes], list[bytes]]:
        def chunk(delta: Json, finish: str | None = None) -> bytes:
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            return event(_envelope(request, "chat.completion.chunk", choices=[choice]))

        deltas: list[Json] = [{"role": "assistant", "content": ""}]
        deltas += self._thinking_deltas(request, reply)
        deltas += [{"content": piece} for piece in fragments(reply.text)]
        deltas += self._call_deltas(request, reply)
        ending = [chunk({}, _finish(reply))]
        if self.always_sends_usage or request.body.get("stream_options", {}).get("include_usage"):
            ending.append(
                event(_envelope(request, "chat.completion.chunk", choices=[], usage=self._usage(tokens)))
            )
        return [chunk(delta) for delta in deltas], [*ending, b"data: [DONE]\n\n"]

    def _thinking(self, message: Json) -> tuple[str, ...]:
        """The reasoning that came back with a message. Raises `Invalid`."""
        return tuple(filter(None, [message.get("reasoning_content")]))

    def _thinking_deltas(self, request: ModelRequest, reply: Reply) -> list[Json]:
        return [{"reasoning_content": piece} for piece in fragments(reply.thinking)]

    def _call_deltas(self, request: ModelRequest, reply: Reply) -> list[Json]:
        parts: list[Json] = []
        for index, made in enumerate(reply.calls):
            parts.append({"index": index, **_tool_call(made, "")})
            parts += [{"index": index, "function": {"arguments": piece}} for piece in fragments(made.json)]
        return [{"tool_calls": [part]} for part in parts]

    def _usage(self, tokens: Tokens) -> Json:
        return {
            "prompt_tokens": tokens.input,
            "prompt_tokens_details": {"cached_tokens": tokens.cache_read},
            "completion_tokens": tokens.output,
            "total_tokens": tokens.input + tokens.output,
        }


def _content(content: str | list[Json] | None, takes_cache_marks: bool) -> tuple[str, tuple[str, ...]]:
    if not isinstance(content, list):
        return content or "", ()
    if not takes_cache_marks and any("cache_control" in part for part in content):
        raise Invalid("Unknown parameter: 'messages[].content[].cache_control'.")
    urls = [part["image_url"]["url"] for part in content if part["type"] == "image_url"]
    text = "\n".join(part["text"] for part in content if part["type"] == "text")
    return text, tuple(url.removeprefix("data:").partition(";")[0] for url in urls)


def _call(made: Json) -> Call:
    if not 0 < len(made["id"]) <= MAX_ID:
        raise Invalid(f"Invalid 'tool_calls[].id': expected a string of length 1 to {MAX_ID}.")
    try:
        arguments = json.loads(made["function"]["arguments"])
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        # OpenAI lets this pass; vLLM and other servers of this format do not.
        raise Invalid("Invalid 'tool_calls[].function.arguments': expected a JSON object.")
    return Call(_name(made["function"]["name"]), arguments, made["id"])


def _name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise Invalid(f"Invalid 'function.name': {name!r} does not match the pattern '^[a-zA-Z0-9_-]+$'.")
    return name


def _require_answered(waiting: list[str]) -> None:
    if waiting:
        raise Invalid(
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
            f"'tool_call_id'. These did not have response messages: {', '.join(waiting)}"
        )


def _tool_call(made: Call, arguments: str) -> Json:
    return {"id": made.id, "type": "function", "function": {"name": made.name, "arguments": arguments}}


def _finish(reply: Reply) -> str:
    return finish_reason(reply, refusal="content_filter", length="length", calls="tool_calls", stop="stop")


def _envelope(request: ModelRequest, kind: str, **fields: Any) -> Json:
    return {"id": "chatcmpl-standin", "object": kind, "created": 1, "model": request.model, **fields}
