"""An agent's `tools` argument, as a table of tools."""

from collections.abc import Callable, Iterable
from typing import Any

from agent.tools.base import Tool
from agent.tools.function import function_tool

OwnTool = Callable[..., Any] | Tool


def by_name(tools: Iterable[OwnTool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for given in tools:
        tool = function_tool(given) if callable(given) else given
        if not hasattr(tool, "spec"):
            raise TypeError(f"A tool is a function or a Tool, not {given!r}.")
        if named.setdefault(tool.spec.name, tool) is not tool:
            raise ValueError(
                f"Two tools are named {tool.spec.name}. Rename one with `function_tool(fn, name=...)`."
            )
    return named
