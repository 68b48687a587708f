"""The issues and pull requests that a request links to, which the model gets without asking."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from agent.messages import Image
from agent.tools import ToolOutput
from bot.chat.markup import escape
from bot.chat.quoting import notice
from bot.chat.requests import Request
from bot.chat.service import Chat
from bot.errors import SaysoError
from bot.tools.active import ActiveRun
from bot.tools.permission import Permission
from bot.tools.read_issue import ReadIssue
from bot.tools.read_repository import ReadRepository
from bot.tools.sources import Sources
from github_ops import GitHubApp, GitHubError, Issue, NotInstalled, PullRequest
from github_ops.issues import Issues, NoSuchNumber
from github_ops.links import Reference, references

MAX_LINKS = 3


@dataclass(frozen=True)
class Links:
    github: GitHubApp
    issues: Issues
    permission: Permission
    reader: ReadIssue
    repositories: ReadRepository
    sources: Sources
    chat: Chat

    async def read(self, active: ActiveRun, requests: Sequence[Request]) -> ToolOutput:
        """The first page of each. One that cannot be read is explained, and the run goes on."""
        if not active.run.heard:
            await self.repositories.remove_forbidden(active)
        for request in requests:
            await self._note_quoted(active, request)
        typed = (self.chat.plain(each) for each in requests if each.origin in ("mention", "schedule"))
        found = references("\n".join(typed), self.github.server_url)
        texts, images, to_fix = list[str](), list[Image](), list[int]()
        for reference in [each for each in found if each.repo or active.thread.repo][:MAX_LINKS]:
            try:
                repo, subject, page = await active.patiently(partial(self._first_page, active, reference))
            except (SaysoError, GitHubError) as error:
                texts.append(notice(await _explain(active, reference, error)))
                continue
            texts.append(page.text)
            images += page.images
            if subject.state == "open" and isinstance(subject, PullRequest):
                texts.append(notice(f"To run or change the code of {repo}#{subject.number}, `checkout` it."))
            if subject.state == "open" and isinstance(subject, Issue) and repo == active.thread.repo:
                to_fix.append(subject.number)
        if len(to_fix) == 1:
            async with active.change() as change:
                change.thread.fixes = number = to_fix[0]
            texts.append(
                notice(f"A pull request will say `Fixes #{number}`, unless you write `Refs #{number}`.")
            )
        return ToolOutput("\n\n".join(texts), images=tuple(images))

    async def _first_page(
        self, active: ActiveRun, reference: Reference
    ) -> tuple[str, Issue | PullRequest, ToolOutput]:
        repo = (await self.permission.to_read(active, reference.repo)).name
        subject = await self.issues.get(repo, reference.number)
        return repo, subject, await self.reader.page(active, repo, subject)

    async def _note_quoted(self, active: ActiveRun, request: Request) -> None:
        """What came with a request that nobody typed. The logs of a failed check are the team's own."""
        if request.origin == "alert":
            await self.sources.note_outside(active, "the alert above")
        elif request.origin == "review" and active.thread.repo:
            authors = [author for author, _ in request.quoted]
            await self.sources.note_authors(active, "a review", authors, active.thread.repo)


async def _explain(active: ActiveRun, reference: Reference, error: Exception) -> str:
    """To the model, and to the thread unless a bare number may have meant something else."""
    problem = f"I could not read {reference.repo or ''}#{reference.number}. {error}"
    if reference.repo or not isinstance(error, NoSuchNumber):
        await active.say(f":warning: {escape(problem)}")
    return problem + " If it is public, `fetch_url` can ask for its page." * isinstance(error, NotInstalled)
