"""A conversation in the chat completions format, which is what litellm takes for every provider.

Whatever a model once wrote, and whichever model wrote it, the request is one that a strict provider accepts.
A message is rendered the same way in every request, so that the provider's prompt cache hits.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

from pydantic_core import from_json, to_json

from agent.messages import AssistantMessage, Image, Message, ToolCall, ToolResult, UserMessage, storable
from agent.models.catalog import Profile
from agent.models.provider_state import ORDINARY, ORDINARY_IN_A_CALL, Json
from agent.tools.base import ToolSpec

NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
CALL_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
MISTRAL_CALL_ID = re.compile(r"[a-zA-Z0-9]{9}")
TOOL_IMAGES = "[The images from the tool results above. They are not from the user.]"
LITELLMS_OWN = "provider_specific_fields"  # for its translations: a chat completions server would refuse it
TRANSLATED = ("anthropic", "bedrock", "gemini", "vertex_ai", "ollama_chat")
# Google's stand-in for the signature of a call that it did not sign.
NO_SIGNATURE = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


@dataclass(frozen=True)
class Prompt:
    messages: list[Json]
    tools: list[Json]
    digest: str  # of all that is sent
    responses_api: bool

    @property
    def state_fields(self) -> set[str]:
        """The names of the providers' own fields in it."""
        replies = [message for message in self.messages if message["role"] == "assistant"]
        calls = [call for reply in replies for call in reply.get("tool_calls", ())]
        return {name for part in (*replies, *calls) for name in part} - {*ORDINARY, *ORDINARY_IN_A_CALL}


@dataclass(frozen=True)
class Renderer:
    """Renders for the model called `name`. The fields with defaults change when its server refuses."""

    name: str
    profile: Profile
    responses_api: bool = False
    lacks_responses_api: bool = False
    replays_state: bool = True
    refused_fields: frozenset[str] = frozenset()

    def render(self, messages: Sequence[Message], instructions: str, tools: Sequence[ToolSpec]) -> Prompt:
        messages = messages if tools else _without_calls(messages)
        specs = [_tool(tool) for tool in tools]
        rendered: list[Json] = []
        digest = hashlib.sha256(to_json(specs))

        def send(message: Json) -> None:
            if message["role"] == "user" and self._is_mistral and rendered and rendered[-1]["role"] == "tool":
                send({"role": "assistant", "content": "(no reply)"})
            rendered.append(message)
            digest.update(to_json(message))

        if instructions.strip():
            send({"role": "system", "content": self._text(instructions)})
        first_state = self._first_usable_state(messages)
        ids: dict[str, str] = {}
        images: list[Image] = []
        for index, message in enumerate(messages):
            if isinstance(message, UserMessage):
                send(self._user(message))
            elif isinstance(message, AssistantMessage):
                ids = {call.id: self._call_id(call.id, message) for call in message.tool_calls}
                replayed = index >= first_state and self._accepts_state(message, digest.hexdigest())
                send(self._assistant(message, ids, replayed))
            else:
                send(self._result(message, ids.get(message.call_id, message.call_id)))
                images += message.images * self.profile.takes_images
                # OpenAI's format has images only in a user's message, which must follow the last result.
                if images and (index + 1 == len(messages) or messages[index + 1].role != "tool"):
                    send(self._user(UserMessage(TOOL_IMAGES, tuple(images))))
                    images = []
        if self.profile.marks_cache:
            _mark_for_caching(rendered)
        return Prompt(rendered, specs, digest.hexdigest(), self.responses_api)

    @property
    def _is_mistral(self) -> bool:
        return self.profile.provider == "mistral" or self.profile.is_family(
            "mistral", "devstral", "magistral"
        )

    def _first_usable_state(self, messages: Sequence[Message]) -> int:
        """State that the provider has once refused is never sent again."""
        if not self.replays_state:
            return len(messages)
        marked = (n for n, m in enumerate(messages) if m.role == "assistant" and m.state.replaces_earlier)
        return max(marked, default=0)

    def _accepts_state(self, message: AssistantMessage, prefix: str) -> bool:
        """Claude's thinking holds only after the very instructions, tools and messages that it followed."""
        if not message.model:  # stored by an earlier release, or made by the caller
            return self.profile.is_claude and self.profile.provider in (*TRANSLATED, "azure_ai")
        return message.model == self.name and (not self.profile.is_claude or message.state.prefix == prefix)

    def _call_id(self, call_id: str, message: AssistantMessage) -> str:
        """A model gets its own ids back as they were, since some read them."""
        shape = MISTRAL_CALL_ID if self._is_mistral else CALL_ID
        if shape.fullmatch(call_id) or (message.model == self.name and not self._is_mistral):
            return call_id
        return hashlib.sha256(call_id.encode()).hexdigest()[:9]

    def _text(self, text: str) -> str | list[Json]:
        """A cache mark needs a list, and the message must keep its form when the mark moves on."""
        return [{"type": "text", "text": storable(text)}] if self.profile.marks_cache else storable(text)

    def _user(self, message: UserMessage) -> Json:
        text = message.text if message.text.strip() else "(no text)"
        if not (message.images and self.profile.takes_images):
            return {"role": "user", "content": self._text(text + _left_out(message.images))}
        urls = [f"data:{image.media_type};base64,{image.base64}" for image in message.images]
        parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        return {"role": "user", "content": [{"type": "text", "text": storable(text)}, *parts]}

    def _result(self, result: ToolResult, call_id: str) -> Json:
        text = result.text if result.text.strip() else "(no output)"
        text += "" if self.profile.takes_images else _left_out(result.images)
        content = self._text(text) if self.profile.provider == "openrouter" else storable(text)
        return {"role": "tool", "tool_call_id": call_id, "content": content}

    def _assistant(self, message: AssistantMessage, ids: dict[str, str], replayed: bool) -> Json:
        state = message.state
        text = state.preamble * replayed + message.text
        content = (
            self._text(text) if text.strip() else None if message.tool_calls else self._text("(no reply)")
        )
        rendered: Json = {"role": "assistant", "content": content}
        if message.tool_calls:
            rendered["tool_calls"] = [
                _call(call, ids[call.id])
                | self._usable(state.call_fields.get(call.id, {}) if replayed else {})
                for call in message.tool_calls
            ]
        if replayed:
            thinking = {"thinking_blocks": list(message.thinking)} if message.thinking else {}
            rendered |= self._usable(state.fields | thinking)
        if self.profile.provider not in TRANSLATED:
            self._add_placeholders(rendered)
        return rendered

    def _usable(self, fields: Json) -> Json:
        """A copy, as litellm changes what it is given, and sorted, as a database may reorder keys."""
        translated = self.responses_api or self.profile.provider in TRANSLATED
        unwanted = self.refused_fields if translated else {*self.refused_fields, LITELLMS_OWN}
        wanted = {name: value for name, value in fields.items() if name not in unwanted}
        return dict(json.loads(json.dumps(wanted, sort_keys=True))) if wanted else {}

    def _add_placeholders(self, reply: Json) -> None:
        """Some models refuse a reply that lacks their state, as another model's reply does."""
        if any(name.startswith("reasoning") for name in reply):
            return
        if self.profile.provider in ("deepseek", "moonshot") or self.profile.is_family("deepseek", "kimi"):
            reply |= self._usable({"reasoning_content": " "})
        elif self.profile.is_family("gemini") and self.profile.provider != "openrouter":
            for first in reply.get("tool_calls", [])[:1]:
                first |= self._usable(NO_SIGNATURE) | first


def _mark_for_caching(messages: list[Json]) -> None:
    """The start, the end, and the previous request's end: Claude looks only 20 blocks back from a mark."""
    last_reply = max((n for n, message in enumerate(messages) if message["role"] == "assistant"), default=0)
    for marked in (messages[0], messages[last_reply - 1], messages[-1]):
        target = marked["content"][-1] if marked["role"] != "tool" and marked["content"] else marked
        target["cache_control"] = {"type": "ephemeral"}


def _left_out(images: Sequence[Image]) -> str:
    return f"\n\n[{len(images)} image(s) left out: this model does not take images.]" if images else ""


def _tool(tool: ToolSpec) -> Json:
    function = {
        "name": tool.name,
        "description": tool.description,
        "parameters": deepcopy(dict(tool.parameters)),
    }
    return {"type": "function", "function": function}


def _call(call: ToolCall, call_id: str) -> Json:
    arguments = storable(call.arguments)
    try:
        well_formed = isinstance(from_json(arguments, allow_inf_nan=False), dict)
    except ValueError:
        well_formed = False
    name = NOT_IN_A_NAME.sub("_", call.name)[:64] or "unnamed"
    function = {"name": name, "arguments": arguments if well_formed else "{}"}
    return {"id": call_id, "type": "function", "function": function}


def _without_calls(messages: Sequence[Message]) -> list[Message]:
    """Tool calls and results as plain text, as some providers refuse them in a request with no tools."""
    plain: list[Message] = []
    for message in messages:
        if isinstance(message, ToolResult):
            message = UserMessage(f"[Tool output, not from the user]\n{message.text}", message.images)
        elif isinstance(message, AssistantMessage) and message.tool_calls:
            calls = [f"[Called {call.name} with {call.arguments}]" for call in message.tool_calls]
            message = AssistantMessage("\n".join([message.text, *calls]).strip())
        plain.append(message)
    return plain
