"""What every write to GitHub has in common: the requester's access, and one short-lived token."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from bot.access import Access
from bot.gate.mutation import Fence
from github_ops import GitHubApp, Operation, Reads, Token


@dataclass(frozen=True)
class GitHubWriter:
    app: GitHubApp
    reads: Reads
    access: Access
    requester: str

    async def check_access(self, repo: str) -> None:
        await self.access.require(self.requester, repo, "write")

    @asynccontextmanager
    async def token(self, repo: str, operation: Operation, fence: Fence) -> AsyncIterator[Token]:
        async with self.app.token(repo, operation) as token:
            await fence()
            yield token
