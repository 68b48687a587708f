"""The shape that every kind of mutation has."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from bot.errors import SaysoError
from bot.store.tables import Json
from bot.store.threads import Change
from policies import Action

Evidence = Json
Fence = Callable[[], Awaitable[None]]


class Unknowable(SaysoError):
    """It may have happened, and there is no way to look. It is never repeated."""


class Rescoped(SaysoError):
    """Nothing happened, and the next attempt has another `scope`, for which the gate records a new intent."""


class Mutation(Protocol):
    @property
    def action(self) -> Action:
        """Exactly what `apply` does. The gate compares its digest with the approved one."""

    @property
    def scope(self) -> Json | None:
        """The scope of the token that `apply` mints, if it mints one."""
        return None

    async def check(self) -> None:
        """Raises unless it is still allowed and the world is still as the card showed it."""
        return

    async def apply(self, fence: Fence) -> Evidence:
        """Does it, awaiting `fence` as the last thing before the write."""

    async def find(self) -> Evidence | None:
        """After a crash or a lost response: did it happen? Raises `Unknowable` if nothing can tell."""

    async def record(self, change: Change) -> None:
        """Stores what follows from its success, in the transaction of its outcome."""
        return
