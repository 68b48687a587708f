"""A conversation in the chat completions format, which is also what litellm takes for every provider.

Whatever a model once wrote, the request made from it is one that a strict provider accepts.
"""

import re
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from agent.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage, storable
from agent.tools.base import ToolSpec

Json = dict[str, Any]
NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")


def render(message: Message, *, images: bool, thinking: bool = False) -> Json:
    text = storable(message.text)
    blank = not text or text.isspace()
    match message:
        case ToolResult():
            return {
                "role": "tool",
                "tool_call_id": message.call_id,
                "content": "(no output)" if blank else text,
            }
        case UserMessage():
            text = "(no text)" if blank else text
            if not message.images:
                return {"role": "user", "content": text}
            if not images:
                note = f"[{len(message.images)} image(s) left out: this model does not take images.]"
                return {"role": "user", "content": f"{text}\n\n{note}"}
            urls = [f"data:{image.media_type};base64,{image.base64}" for image in message.images]
            parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
            return {"role": "user", "content": [{"type": "text", "text": text}, *parts]}
        case AssistantMessage():
            rendered: Json = {"role": "assistant", "content": "(no reply)" if blank else text}
            if message.tool_calls:
                rendered["content"] = None if blank else text
                rendered["tool_calls"] = [_call(call) for call in message.tool_calls]
            if thinking and message.thinking:
                rendered["thinking_blocks"] = [dict(block) for block in message.thinking]
            return rendered


def render_system(instructions: str) -> list[Json]:
    return [{"role": "system", "content": storable(instructions)}] if instructions.strip() else []


def render_tools(tools: Sequence[ToolSpec]) -> list[Json]:
    return [
        {
            "type": "function",
            "function": {
                "name": tool.name,
                "description": tool.description,
                "parameters": dict(tool.parameters),
            },
        }
        for tool in tools
    ]


def mark_cache(rendered: list[Json]) -> None:
    """Asks the provider to cache the instructions with the tools, and the conversation so far."""
    for index in {0, len(rendered) - 1}:
        message, mark = rendered[index], {"cache_control": {"type": "ephemeral"}}
        if message["role"] == "tool":
            message.update(mark)
        elif isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"], **mark}]
        elif message["content"]:
            message["content"][-1].update(mark)


def without_calls(messages: Sequence[Message]) -> list[Message]:
    """Tool calls and results as plain text, as some providers refuse them in a request with no tools."""
    plain: list[Message] = []
    for message in messages:
        if isinstance(message, ToolResult):
            message = UserMessage(f"[Tool output, not from the user]\n{message.text}")
        elif isinstance(message, AssistantMessage) and message.tool_calls:
            calls = [f"[Called {call.name} with {call.arguments}]" for call in message.tool_calls]
            message = AssistantMessage("\n".join([message.text, *calls]).strip())
        plain.append(message)
    return plain


def _call(call: ToolCall) -> Json:
    arguments = storable(call.arguments)
    try:
        well_formed = isinstance(from_json(arguments, allow_inf_nan=False), dict)
    except ValueError:
        well_formed = False
    name = NOT_IN_A_NAME.sub("_", call.name)[:64] or "unnamed"
    function = {"name": name, "arguments": arguments if well_formed else "{}"}
    return {"id": call.id, "type": "function", "function": function}
