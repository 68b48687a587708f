"""Whose text a thread has read, and what its cards must say about that. A thread never forgets a source."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from bot.chat.cards import Exhibit, Question
from bot.chat.markup import clip
from bot.store import sources
from bot.store.tables import SourceKind
from bot.tools.active import ActiveRun
from github_ops import GitHubApp, GitHubError, Reads, Repository
from policies.actions import BaseAction

_LISTED = 3


@dataclass(frozen=True)
class Sources:
    github: GitHubApp
    reads: Reads

    async def note_authors(self, active: ActiveRun, place: str, logins: Iterable[str], repo: str) -> None:
        """The team are those who may write to `repo`."""
        kinds = {login: await self._standing(active, repo, login) for login in set(logins)}
        async with active.change() as change:
            for login, kind in kinds.items():
                await sources.add(change.session, change.thread.id, kind, place, login)

    async def note_outside(self, active: ActiveRun, place: str) -> None:
        async with active.change() as change:
            await sources.add(change.session, change.thread.id, "outside", clip(active.mask(place), 200))

    async def note_repository(self, active: ActiveRun, repository: Repository) -> None:
        if repository.private:
            async with active.change() as change:
                await sources.add(change.session, change.thread.id, "private", repository.name)

    async def named_on(
        self, question: Question, active: ActiveRun, actions: Sequence[BaseAction]
    ) -> Question:
        """The card, with its warnings about what was read."""
        writes_to: str | None = next(
            filter(None, (getattr(action, "repo", None) for action in actions)), None
        )
        async with active.claim.read() as session:
            outside = await sources.of_kind(session, active.thread.id, "outside")
            private = [each.place for each in await sources.of_kind(session, active.thread.id, "private")]
        authors: dict[str, list[str]] = {}
        for source in outside:
            authors.setdefault(source.place, []).extend(filter(None, [source.author]))
        places = [f"{place} by {', '.join(logins)}" if logins else place for place, logins in authors.items()]
        warnings, exhibits = [], question.exhibits
        if places:
            warnings.append(f"The agent has read text from outside the team: {_few(places)}.")
        if len(places) > _LISTED:
            exhibits += (Exhibit("Sources from outside the team", "\n".join(places), "sources.txt", 600),)
        others = [name for name in private if name != writes_to]
        if (
            writes_to
            and others
            and not (await active.patiently(partial(self.reads.repository, writes_to))).private
        ):
            warnings.append(f"{writes_to} is public, and the agent has read the private {_few(others)}.")
        return replace(question, reasons=(*warnings, *question.reasons), exhibits=exhibits)

    async def _standing(self, active: ActiveRun, repo: str, login: str) -> SourceKind:
        """A look-up that fails for good counts as outside."""
        try:
            return "team" if await active.patiently(partial(self._is_team, repo, login)) else "outside"
        except GitHubError:
            return "outside"

    async def _is_team(self, repo: str, login: str) -> bool:
        """What the App itself wrote has been through a card."""
        is_ours = login == (await self.github.identity()).login
        return is_ours or await self.reads.access(repo, login) in ("write", "admin")


def _few(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return "; ".join(clip(name, 120) for name in names[:_LISTED]) + more
