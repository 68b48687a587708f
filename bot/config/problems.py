"""Turns validation failures into sentences. None repeats a value, which might be a secret."""

import re
from collections.abc import Sequence

from pydantic_core import ErrorDetails

from bot.config.values import closest
from bot.errors import ConfigError

_MOST_SHOWN = 20
_BY_TYPE = {
    "missing": "is missing",
    "bool": "must be true or false",
    "int": "must be a whole number",
    "float": "must be a number, such as 5 or 2.50",
    "string": "must be text in quotes",
    "tuple": 'must be a list, such as ["a", "b"]',
    "list": 'must be a list, such as ["a", "b"]',
    "dict": "must be a table of keys and values",
    "model": "must be a table of keys and values",
    "dataclass": "must be a table of keys and values",
}


def explain(error: ErrorDetails) -> str:
    """The rest of a sentence that starts with the setting's name."""
    if error["type"] == "value_error":
        return re.sub(r"(?<![.?])$", ".", str(error["ctx"]["error"]))
    if error["type"] == "literal_error":
        expected = str(error["ctx"]["expected"]).replace("'", '"')
        guess = closest(str(error["input"]), re.findall(r'"(.*?)"', expected))
        return f"must be {expected}." + (f' Did you mean "{guess}"?' if guess else "")
    fallback = error["msg"].replace("Input should", "must")
    return _BY_TYPE.get(error["type"].partition("_")[0], fallback) + "."


def config_error(heading: str, problems: Sequence[str]) -> ConfigError:
    lines = [f"  - {problem}" for problem in problems[:_MOST_SHOWN]]
    if len(problems) > _MOST_SHOWN:
        lines.append(f"  ... and {len(problems) - _MOST_SHOWN} more.")
    return ConfigError("\n".join([heading, *lines]))
