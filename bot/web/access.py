"""What one visitor may see. A look-up that fails hides the repository."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from bot.receipts.query import Reader

MayRead = Callable[[str, str], Awaitable[bool]]
IsAuditor = Callable[[str], Awaitable[bool]]
IsLinked = Callable[[str], Awaitable[bool]]
NameOf = Callable[[str], Awaitable[str]]

REMEMBER_SECONDS = 30  # for lists only, which ask about every repository
_AT_ONCE = 8

log = logging.getLogger(__name__)


@dataclass
class Visitor:
    """`user` is None for the operator. `unsure` is set once a look-up has failed."""

    user: str | None
    sees_all: bool
    unsure: bool = False


class Access:
    def __init__(
        self, may_read: MayRead, is_auditor: IsAuditor, name_of: NameOf, is_linked: IsLinked | None = None
    ) -> None:
        self._is_linked = is_linked
        self._may_read = may_read
        self._is_auditor = is_auditor
        self._name_of = name_of
        self._answers: dict[tuple[str, str], bool] = {}
        self._forget_at = 0.0
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def visitor(self, user: str | None) -> Visitor:
        visitor = Visitor(user, sees_all=user is None)
        if user is not None:
            visitor.sees_all = bool(await self._ask(visitor, lambda: self._is_auditor(user)))
        return visitor

    async def may_see(self, visitor: Visitor, repo: str | None, requester: str | None) -> bool:
        if visitor.sees_all or visitor.user is None:
            return visitor.sees_all
        if not repo:
            return requester == visitor.user
        user = visitor.user
        return bool(await self._ask(visitor, lambda: self._may_read(user, repo)))

    async def reader(self, visitor: Visitor, repos: Sequence[str]) -> Reader | None:
        """The restriction for a list over these repositories; None if there is none."""
        if visitor.sees_all or (user := visitor.user) is None:
            return None
        if time.monotonic() > self._forget_at:
            self._answers, self._forget_at = {}, time.monotonic() + REMEMBER_SECONDS
        answers = self._answers

        async def learn(repo: str) -> None:
            if (answer := await self._ask(visitor, lambda: self._may_read(user, repo))) is not None:
                answers[user, repo] = answer

        await asyncio.gather(*(learn(repo) for repo in repos if (user, repo) not in answers))
        return Reader(user, [repo for repo in repos if answers.get((user, repo))])

    async def limits(self, visitor: Visitor) -> str:
        """Why they see less than everything, and what would change that."""
        if visitor.unsure:
            return "Your access could not be checked just now. Reload to try again."
        if visitor.user and self._is_linked and not await self._is_linked(visitor.user):
            return (
                "You see the repositories that you may read on GitHub, and Sayso does not know your GitHub "
                "account yet. Mention it in Slack with the word “link”."
            )
        return (
            "You see only the repositories that your GitHub account may read, and your own work outside any. "
            "A repository's admin can grant you access."
        )

    async def names(self, users: set[str]) -> Callable[[str], str]:
        async def name(user: str) -> tuple[str, str]:
            try:
                async with self._turns:
                    return user, await self._name_of(user)
            except Exception:
                return user, user

        known = dict(await asyncio.gather(*map(name, users)))
        return lambda user: known.get(user) or user

    async def _ask(self, visitor: Visitor, question: Callable[[], Awaitable[bool]]) -> bool | None:
        try:
            async with self._turns:
                return await question()
        except Exception as error:
            log.warning("The viewer could not check the access of %s: %s", visitor.user, error)
            visitor.unsure = True
            return None
