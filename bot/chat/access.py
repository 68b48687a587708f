"""Who someone is on GitHub, and what they may do there. Asked afresh each time; a failed look-up raises."""

from dataclasses import dataclass
from typing import Literal

from bot.config import PolicyFile
from bot.errors import SaysoError
from bot.store import Database
from bot.store.tables import User
from github_ops import Reads

HELD = " I have kept your request, and will start on it once you are linked."
_ENOUGH = {"read": ("read", "write", "admin"), "write": ("write", "admin")}


class NoAccess(SaysoError):
    pass


class Unlinked(NoAccess):
    def __init__(self) -> None:
        super().__init__(
            "I don't know your GitHub account yet, and I work only with your own access. Mention me with "
            "`link` to connect it, or ask an operator to add you under [users] in sayso.toml."
        )


@dataclass(frozen=True)
class Access:
    database: Database
    policy: PolicyFile
    reads: Reads

    async def login(self, user: str) -> str | None:
        if listed := self.policy.current.users.get(user):
            return listed
        async with self.database.read() as session:
            linked = await session.get(User, user)
        return linked.github_login if linked else None

    async def require(self, user: str, repo: str, level: Literal["read", "write"]) -> str:
        """Their login, if they have that access. Raises `NoAccess` or `GitHubError`."""
        login = await self.login(user)
        if login is None:
            raise Unlinked
        if await self.reads.access(repo, login) not in _ENOUGH[level]:
            raise NoAccess(
                f"Your GitHub account, {login}, has no {level} access to {repo}, and I work only with your "
                "own access. An admin of the repository can grant it."
            )
        return login
