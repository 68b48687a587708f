"""Agents whose loop runs elsewhere, behind the same `generate` and `stream` as `agent.Agent`.

A client can gate only some of what they do: docs/coder.md says which.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from agent.remote.errors import CliError, TurnTimeout

if TYPE_CHECKING:
    from agent.remote.cli.agent import CliAgent
    from agent.remote.coder.agent import CoderAgent

__all__ = ["CliAgent", "CliError", "CoderAgent", "TurnTimeout"]

_MODULES = {"CliAgent": "cli.agent", "CoderAgent": "coder.agent"}

if not TYPE_CHECKING:  # a type checker would accept every misspelt name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
