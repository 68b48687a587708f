"""One read token for each repository, kept in memory and shared by all reads of it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from github_ops.api import Rejected
from github_ops.errors import GitHubError, MissingPermission, NotFound
from github_ops.tokens import PERMISSIONS, Operation, Token, is_token_refusal, lacking

REUSE_SECONDS = 50 * 60  # of the hour that GitHub gives a token

T = TypeVar("T")


@dataclass(frozen=True)
class Minted:
    secret: str = field(repr=False)
    permissions: Mapping[str, str]
    young_until: float
    minted_at: float = field(default_factory=time.time)
    default_branch: str | None = None

    @property
    def is_old(self) -> bool:
        return not 0 <= time.time() - self.minted_at < REUSE_SECONDS


class ReadTokens:
    def __init__(
        self,
        mint: Callable[[str, Operation], Awaitable[Minted]],
        revoke: Callable[[str, Minted], object],
    ) -> None:
        self._mint, self._revoke = mint, revoke
        self._held: dict[str, Minted] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._minting: set[asyncio.Task[Minted]] = set()

    async def get(self, repo: str, operation: Operation, refused: str | None = None) -> Minted:
        """The repository's token. It is replaced if it is old, cannot do `operation`, or is `refused`."""
        if held := self._usable(repo, operation, refused):
            return held
        minting = asyncio.create_task(self._replace(repo, operation, refused))
        self._minting.add(minting)
        minting.add_done_callback(self._minting.discard)
        # Shielded, so that a token that arrives after a cancellation is still kept, and revoked in the end.
        return await asyncio.shield(minting)

    async def revoke_all(self) -> None:
        await asyncio.gather(*self._minting, return_exceptions=True)
        while self._held:
            self._revoke(*self._held.popitem())

    def _usable(self, repo: str, operation: Operation, refused: str | None) -> Minted | None:
        held = self._held.get(repo.lower())
        if held is None or held.is_old or held.secret == refused or lacking(held.permissions, operation):
            return None
        return held

    async def _replace(self, repo: str, operation: Operation, refused: str | None) -> Minted:
        key = repo.lower()
        async with self._locks[key]:
            if held := self._usable(repo, operation, refused):
                return held
            minted = await self._mint(repo, operation)
            if replaced := self._held.get(key):
                self._revoke(repo, replaced)
            self._held[key] = minted
            return minted


@dataclass(eq=False, kw_only=True)
class ReadToken(Token):
    """The shared token, as one reader holds it. `secret` changes when GitHub stops accepting it."""

    permissions: Mapping[str, str]
    source: ReadTokens = field(repr=False)

    def allows(self, operation: Operation) -> bool:
        """Whether it can do another read too, without asking GitHub."""
        return lacking(self.permissions, operation) is None

    async def call(self, request: Callable[[], Awaitable[T]]) -> T:
        try:
            return await super().call(request)
        except GitHubError as error:
            if not is_token_refusal(error):
                raise
            if isinstance(error, NotFound) and await self._sees_repository():
                raise
        minted = await self.source.get(self.repo, self.operation, refused=self.secret)
        self.secret, self.young_until = minted.secret, minted.young_until
        self.permissions = minted.permissions
        try:
            return await super().call(request)
        except Rejected as error:
            if "not accessible by integration" in error.detail:
                raise MissingPermission(self.repo, *next(iter(PERMISSIONS[self.operation].items()))) from None
            raise

    async def _sees_repository(self) -> bool:
        try:
            await self.api.get(f"/repos/{self.repo}", self.secret)
        except GitHubError as error:
            if not is_token_refusal(error):
                raise
            return False
        return True
