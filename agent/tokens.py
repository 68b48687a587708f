"""Cheap guesses at how many tokens a conversation takes."""

from collections.abc import Sequence

from agent.messages import AssistantMessage, Message

CHARS_PER_TOKEN = 4
IMAGE_TOKENS = 1500
FRAME_TOKENS = 4


def estimate_tokens(messages: Sequence[Message]) -> int:
    """The provider's count for the latest reply, plus a guess for what came after it."""
    since = 0
    for message in reversed(messages):
        if isinstance(message, AssistantMessage) and message.usage.input_tokens:
            return message.usage.input_tokens + message.usage.output_tokens + since
        since += guess_tokens(message)
    return since


def guess_tokens(message: Message) -> int:
    """From its size alone, in bytes, as text outside ASCII takes more tokens for each character."""
    text, images = message.text, 0
    if isinstance(message, AssistantMessage):
        text += "".join(call.name + call.arguments for call in message.tool_calls)
    else:
        images = len(message.images)
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return FRAME_TOKENS + size // CHARS_PER_TOKEN + images * IMAGE_TOKENS
