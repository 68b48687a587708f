"""From a line of bash, or a snippet of Python, to its effects."""

from policies.shell.context import MAX_COMMANDS, MAX_DEPTH, MAX_LENGTH
from policies.shell.walk import Walker

__all__ = ["MAX_COMMANDS", "MAX_DEPTH", "MAX_LENGTH", "Walker"]
