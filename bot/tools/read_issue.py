"""`read_issue`: an issue or a pull request, with all that was said on it, a page at a time."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from agent.images import fit_image
from agent.messages import Image
from agent.models import Model
from agent.tools import ToolOutput
from bot.chat.quoting import quote_source
from bot.tools.active import ActiveRun
from bot.tools.call import Call
from bot.tools.feedback import comment_heading, tally
from bot.tools.kind import FreeTool, telling_the_thread
from bot.tools.permission import Permission
from bot.tools.sources import Sources
from github_ops import Comment, GitHubApp, GitHubError, Issue, PullRequest, Reads
from github_ops.images import Images
from github_ops.issues import Issues
from github_ops.pull_diffs import changed_files

PAGE = 16_000  # characters
PIECE = PAGE // 2
MAX_IMAGES = 4  # for one page
MAX_IMAGE_BYTES = 10 * 2**20  # the most that GitHub takes

Number = Annotated[int, Field(ge=1)]


@dataclass(frozen=True)
class _Piece:
    """Part of what `author` wrote. `has_images` marks the start of a body, whose images go with it."""

    heading: str
    text: str
    author: str
    comment: Comment | None = None
    has_images: bool = False


@dataclass
class ReadIssue(FreeTool):
    name, needs_repository = "read_issue", False
    github: GitHubApp
    reads: Reads
    issues: Issues
    images: Images
    permission: Permission
    sources: Sources
    model: Model

    async def answer(self, call: Call, number: Number, repo: str | None = None, page: int = 1) -> ToolOutput:
        """Read an issue or a pull request, with its comments, reviews, checks and diff."""
        async with telling_the_thread(call.active):
            repo = (await self.permission.to_read(call.active, repo)).name
            return await self.page(call.active, repo, await self.issues.get(repo, number), page)

    async def page(
        self, active: ActiveRun, repo: str, subject: Issue | PullRequest, page: int = 1
    ) -> ToolOutput:
        """The caller has checked the requester's access. A page out of range gives the nearest."""
        pages = _paged(await self._pieces(repo, subject))
        page = min(max(page, 1), len(pages))
        pieces = pages[page - 1]
        place = f"{repo}#{subject.number}"
        await self.sources.note_authors(
            active, place, (piece.author for piece in pieces), active.thread.repo or repo
        )
        images, remarks = await self._images(repo, subject, pieces)
        quoted = quote_source(place, [(piece.heading, piece.text) for piece in pieces])
        more = f"Page {page} of {len(pages)}. `read_issue` with `page` gives the others." * (len(pages) > 1)
        return ToolOutput("\n".join(filter(None, [quoted, *remarks, more])), images=tuple(images))

    async def _pieces(self, repo: str, subject: Issue | PullRequest) -> list[_Piece]:
        author = subject.author
        pieces = [_Piece("title", f"{subject.title}\n{await self._facts(repo, subject)}", author)]
        pieces += _split(_Piece(f"description by {author}", subject.body or "(none)", author, None, True))
        for comment in await self.issues.discussion(repo, subject):
            pieces += _split(_Piece(comment_heading(comment), comment.body, comment.author, comment, True))
        if isinstance(subject, PullRequest):
            for file in await changed_files(self.github, repo, subject.number):
                counts = f"{file.path} ({file.status}, +{file.added} -{file.removed})"
                pieces += _split(_Piece("diff", f"{counts}\n{file.patch}", author))
        return pieces

    async def _facts(self, repo: str, subject: Issue | PullRequest) -> str:
        facts = [subject.url, f"state: {subject.state}" + ", locked" * subject.locked]
        if subject.labels:
            facts.append(f"labels: {', '.join(subject.labels)}")
        if isinstance(subject, PullRequest):
            fork, draft = " in a fork" * subject.from_fork, "draft " * subject.draft
            facts.append(f"a {draft}pull request from `{subject.branch}`{fork} into `{subject.base}`")
            facts.append(f"checks on {subject.head[:8]}: {await self._checks(repo, subject.head)}")
        return "\n".join(facts)

    async def _checks(self, repo: str, commit: str) -> str:
        try:
            checks = await self.reads.ci_logs(repo, commit)
        except GitHubError as error:
            return f"unknown. {error}"
        failed = "".join(f"\nfailed: {check.name}. {check.summary[:200]}" for check in checks.failed[:10])
        return tally(checks) + failed

    async def _images(
        self, repo: str, subject: Issue | PullRequest, pieces: Sequence[_Piece]
    ) -> tuple[list[Image], list[str]]:
        """Those that can be shown, and remarks on those that cannot."""
        addresses, images, remarks = list[str](), list[Image](), list[str]()
        try:
            for piece in pieces:
                if piece.has_images and len(addresses) <= MAX_IMAGES:
                    addresses += await self.images.addresses(repo, subject, piece.comment)
        except GitHubError as error:
            remarks.append(f"Its images could not be listed. {error}")
        if addresses and not self.model.takes_images:
            return [], ["It has images, which you cannot see."]
        for place, address in enumerate(addresses[:MAX_IMAGES], 1):
            try:
                if (data := await self.images.download(address, MAX_IMAGE_BYTES)) is None:
                    raise ValueError(f"it is over {MAX_IMAGE_BYTES >> 20} MB")
                images.append((await asyncio.to_thread(fit_image, data))[0])
            except (GitHubError, ValueError) as error:
                remarks.append(f"Image {place} is not shown: {error}")
        if len(addresses) > MAX_IMAGES:
            remarks.append(f"Only the first {MAX_IMAGES} images of a page are shown.")
        return images, remarks


def _split(whole: _Piece) -> Iterator[_Piece]:
    """A long text runs on over pages, so that none of it is out of reach."""
    yield _Piece(whole.heading, whole.text[:PIECE], whole.author, whole.comment, whole.has_images)
    for start in range(PIECE, len(whole.text), PIECE):
        yield _Piece(f"{whole.heading}, continued", whole.text[start : start + PIECE], whole.author)


def _paged(pieces: Sequence[_Piece]) -> list[list[_Piece]]:
    pages: list[list[_Piece]] = []
    room = 0
    for piece in pieces:
        if (size := len(piece.heading) + len(piece.text)) > room:
            pages.append([])
            room = PAGE
        pages[-1].append(piece)
        room -= size
    return pages
