"""The text that passes between a model and a tool: arguments in, results out."""

import math
from typing import Any

from pydantic_core import from_json

from agent.errors import ToolError
from agent.messages import storable

MAX_RESULT_CHARS = 50_000
MAX_INTEGER = 2**53 - 1


def read_arguments(tool: str, text: str) -> dict[str, Any]:
    """A JSON object that means the same to every JSON reader and database."""
    try:
        arguments = from_json(storable(text).strip() or "{}", allow_inf_nan=False)
    except ValueError as error:
        raise ToolError(f"Not run: the arguments of {tool} are not valid JSON ({error}).") from None
    if not isinstance(arguments, dict):
        raise ToolError(f"Not run: the arguments of {tool} must be a JSON object.")
    values: list[Any] = [arguments]
    for value in values:
        if isinstance(value, dict):
            values += [*value, *value.values()]
        elif isinstance(value, list):
            values += value
        elif isinstance(value, str) and "\0" in value:
            raise ToolError(f"Not run: the arguments of {tool} hold a NUL character. Leave it out.")
        elif value in (math.inf, -math.inf) or (isinstance(value, int) and abs(value) > MAX_INTEGER):
            raise ToolError(f"Not run: a number in the arguments of {tool} is too large.")
    return arguments


def clip(text: str, limit: int = MAX_RESULT_CHARS) -> str:
    """The start and end of a long text, around a marker."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return (
        f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[len(text) - half :]}"
    )
