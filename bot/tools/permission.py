"""Whether a run may read another repository or write to its own. It is asked before any card."""

from dataclasses import dataclass

from agent.errors import ToolError
from bot.chat.access import Access
from bot.tools.active import ActiveRun
from bot.tools.sources import Sources
from bot.workspace.target import named_repositories
from github_ops import GitHubApp, MissingPermission, Operation, Reads, Refused, Repository
from github_ops.tokens import lacking


@dataclass(frozen=True)
class Permission:
    github: GitHubApp
    reads: Reads
    access: Access
    sources: Sources

    async def to_read(self, active: ActiveRun, repo: str | None) -> Repository:
        """The repository that a name or link means, or else the thread's, if the requester may read it."""
        if not (name := (repo or "").strip() or active.thread.repo):
            raise ToolError("This thread has no repository. Pass `repo`, as owner/name.")
        named = named_repositories(name, self.github.server_url)
        repository = await self.reads.repository(named[0].name if named else name)
        await self.access.require(active.run.requester, repository.name, "read")
        if repository.name != active.thread.repo:
            await self.sources.note_repository(active, repository)
        return repository

    async def to_write(self, active: ActiveRun, operation: Operation) -> str:
        """The thread's repository, if both the requester and the App may do that there."""
        repo = active.thread.repo
        assert repo is not None, "only a thread with a repository is offered tools that write"
        await self.access.require(active.run.requester, repo, "write")
        if (await self.reads.repository(repo)).archived:
            raise Refused(f"{repo} is archived, so it takes no changes. An admin can unarchive it.")
        if missing := lacking((await self.github.installation(repo)).permissions, operation):
            raise MissingPermission(repo, *missing)
        return repo
