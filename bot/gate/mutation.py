"""What the gate needs from every kind of mutation."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

from agent.errors import AgentError
from bot.errors import SaysoError
from bot.store.tables import Json
from bot.store.threads import Change
from github_ops import GitHubError, Operation, Token
from policies.actions import BaseAction

Evidence = Json
EXPLAINED = (SaysoError, GitHubError, AgentError)  # their messages are written for people


class Unknowable(SaysoError):
    """It may have happened, and there is no way to look. It is never repeated."""


class Rescoped(SaysoError):
    """Nothing happened, and the next attempt has another `operation`, which gets an intent of its own."""


class Mutation(ABC):
    """`action` is exactly what `apply` does: the gate compares its digest with the approved one."""

    action: BaseAction
    outlives_run: ClassVar[bool] = False  # clean-up, which Stop must not prevent
    waits_out_outages: ClassVar[bool] = True  # False if its caller tries again later

    async def check(self) -> None:
        """Raises unless it is still allowed and the world is still as the card showed it."""
        return

    async def prepare(self) -> None:
        """Slow work that changes nothing outside, so that the last checks come just before the write."""
        return

    @abstractmethod
    async def find(self) -> Evidence | None:
        """After a crash or a lost response: did it happen? Raises `Unknowable` if nothing can tell."""

    async def record(self, change: Change, evidence: Evidence) -> None:
        """Stores what follows from its success, in the transaction of its outcome."""
        return


class PlainMutation(Mutation):
    @abstractmethod
    async def apply(self) -> Evidence: ...


class GitHubMutation(Mutation):
    """The gate checks the requester's `access` to the repository, and mints a token for `operation` alone."""

    repo: str
    operation: Operation
    access: Literal["read", "write"] = "write"

    @abstractmethod
    async def apply(self, token: Token) -> Evidence: ...
