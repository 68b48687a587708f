"""One line of `sayso doctor`."""

import re
from dataclasses import dataclass
from typing import Literal, Self

from agent.errors import AgentError
from bot.errors import SaysoError
from github_ops.errors import GitHubError

# Errors whose messages are written for people: the cause first, then the fix.
EXPLAINED = (SaysoError, AgentError, GitHubError)


@dataclass(frozen=True)
class Check:
    """`name` is stable, for scripts. `fix` is empty unless the status is `failed` or `warning`."""

    name: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    fix: str = ""

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    @classmethod
    def from_error(cls, name: str, error: object, fix: str) -> Self:
        """A failure. `fix` is used only if the message is a single sentence, and so brings none."""
        cause, *advice = re.split(r"(?<=\.)\s+(?=[A-Z`])", str(error), maxsplit=1)
        return cls(name, "failed", cause, advice[0] if advice else fix)
