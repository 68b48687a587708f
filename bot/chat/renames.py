"""Rules and threads follow a repository's id on GitHub, so a rename or a transfer loses neither."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

import structlog

from bot.config import PolicyFile
from bot.store import Database, repository_names
from bot.store.tables import RepositoryName, Thread
from github_ops import GitHubApp, GitHubError, NotInstalled, RateLimited, Reads, Repository, Unavailable
from github_ops.renames import name_of

log = structlog.get_logger()


@dataclass
class Renames:
    database: Database
    policy: PolicyFile
    github: GitHubApp
    reads: Reads
    _holders: dict[str, RepositoryName] = field(default_factory=dict)  # by name: who had it last
    _known: set[tuple[str, int]] = field(default_factory=set)
    _unmatched: set[str] = field(default_factory=set)  # rules for which GitHub has no repository

    async def load(self) -> None:
        """Tells the policy and the GitHub client of every rename that any worker has seen."""
        rows = await repository_names.load(self.database)
        self._holders = {row.name: row for row in rows}
        self._known = {(row.name, row.github_id) for row in rows}
        self.github.renamed = {n: row.current for n, row in self._holders.items() if n != row.current.lower()}
        names: defaultdict[int, list[str]] = defaultdict(list)
        for row in reversed(rows):
            names[row.github_id].append(row.name)
        self.policy.follow({name: names[row.github_id] for name, row in self._holders.items()})

    async def follow(self, thread: Thread) -> Repository:
        """The thread's repository as it is now. After this, the policy gives that repository's rules."""
        assert thread.repo is not None
        is_known = (thread.repo.lower(), thread.repo_id) in self._known
        return await self.bind(await self._find(thread.repo, thread.repo_id if is_known else None))

    async def bind(self, repository: Repository) -> Repository:
        """Any rule whose repository is not known yet may be this one's, under an old name."""
        await self._record(repository)
        for name in self.policy.current.repos:
            if name.lower() not in self._holders and name.lower() not in self._unmatched:
                await self._check_rule(name)
        return repository

    def leads_to(self, name: str, repository: Repository) -> bool:
        """False once another repository has taken the name."""
        return self._holders[name.lower()].github_id == repository.id

    async def check_rules(self) -> None:
        await self.load()
        for name in self.policy.current.repos:
            await self._check_rule(name)

    async def _check_rule(self, name: str) -> None:
        holder = self._holders.get(name.lower())
        try:
            await self._record(await self._find(name, holder.github_id if holder else None))
        except (Unavailable, RateLimited):
            raise
        except GitHubError as error:
            if name.lower() not in self._unmatched:
                log.warning("a rule in sayso.toml matches no repository", repo=name, cause=str(error))
            self._unmatched.add(name.lower())
        else:
            self._unmatched.discard(name.lower())

    async def _find(self, name: str, id: int | None) -> Repository:
        found = None
        with suppress(*(NotInstalled,) if id else ()):
            found = await self.reads.repository(name)
        if found and id in (None, found.id):
            await self._record(found, name)
            return found
        if found:
            await self._record(found, name)
        if not (id and (moved := await name_of(self.github, id))):
            raise NotInstalled(name)
        return await self.reads.repository(moved)

    async def _record(self, repository: Repository, *former: str) -> None:
        holder = self._holders.get(repository.name.lower())
        is_current = holder and (holder.github_id, holder.current) == (repository.id, repository.name)
        if is_current and all((name.lower(), repository.id) in self._known for name in former):
            return
        await repository_names.record(self.database, repository.id, repository.name, former)
        await self.load()
        if old := sorted(n for n, id in self._known if id == repository.id and n != repository.name.lower()):
            log.warning(
                "a repository was renamed; its rules and threads follow it", new=repository.name, old=old
            )
