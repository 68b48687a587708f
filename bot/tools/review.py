"""`review`: one review of a pull request, with comments on its lines. It never approves or blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from agent.errors import ToolError
from bot.chat.cards import PULL_REQUEST, Exhibit, Question
from bot.chat.wording import count
from bot.gate.mutation import Evidence
from bot.receipts.github_record import Period, Write, marked_write, subjects
from bot.tools.active import ActiveRun
from bot.tools.call import Call, Proposal
from bot.tools.comment import checked_body, refuse_if_locked
from bot.tools.kind import GitHubKind
from bot.tools.permission import Permission
from bot.tools.read_issue import Number
from github_ops import GitHubApp, Operation, PullRequest, Refused, Token, writes
from github_ops.issues import Issues
from github_ops.pull_diffs import NotInDiff, changed_files, find_file
from policies.actions import LineComment, Review

MAX_COMMENTS = 50
_QUOTED_LINES = 6


class OnLine(BaseModel):
    model_config = ConfigDict(extra="forbid")
    path: str
    line: Annotated[int, Field(description="In the new file. It must be in the diff.")]
    body: Annotated[str, Field(description="A ```suggestion block offers a replacement for the lines.")]
    start_line: int | None = None


@dataclass
class PostReview(GitHubKind[Review]):
    name, action_type, operation = "review", Review, Operation.REVIEW
    github: GitHubApp
    issues: Issues
    permission: Permission

    async def propose(
        self, call: Call, number: Number, body: str, comments: Sequence[OnLine] = ()
    ) -> Proposal:
        """Ask to post one review on a pull request. It only comments: you cannot approve or merge."""
        active, body = call.active, checked_body(call.active, body)
        repo = await self.permission.to_write(active, self.operation)
        pull = await self._open_pull_request(repo, number)
        lineage = (await active.workspace.stored()).lineage
        if lineage.theirs and lineage.theirs.pull == number and lineage.remote != pull.head:
            raise ToolError(f"#{number} has new commits. Call `sync`, read them, and check your lines again.")
        checked, shown = await self._on_lines(active, repo, number, comments)
        exhibits = [Exhibit("Review", body, "review.md")]
        if checked:
            exhibits.append(Exhibit(f"{count(len(checked), 'comment')} on lines", shown, "comments.md"))
        question = Question(
            "review",
            f"Post this review of {pull.author}'s pull request?",
            f"review {repo}#{number}",
            facts=(("Repository", repo), (PULL_REQUEST, pull.url), ("Commit", pull.head[:10])),
            exhibits=tuple(exhibits),
        )
        return Proposal((Review(repo, number, pull.head, body, checked),), question)

    async def check(self, action: Review) -> None:
        await self._open_pull_request(action.repo, action.number)

    async def apply(self, action: Review, token: Token, receipt: str) -> Evidence:
        posted = await writes.review(
            token,
            number=action.number,
            commit=action.sha,
            body=action.body,
            marker=receipt,
            comments=action.comments,
        )
        return {"id": posted.id, "url": posted.url}

    async def find(self, action: Review, receipt: str) -> Evidence | None:
        found = await self.issues.find_own_comment(action.repo, action.number, receipt)
        return {"id": found.id, "url": found.url} if found else None

    def report(self, action: Review, evidence: Evidence) -> str:
        return f"Posted the review: {evidence['url']}"

    @staticmethod
    async def writes(period: Period) -> list[Write]:
        return [
            marked_write("review", review)
            for pull in await subjects(period)
            if isinstance(pull, PullRequest)
            for review in await Issues(period.github).reviews(period.repo, pull.number)
            if review.author == period.login
        ]

    async def _open_pull_request(self, repo: str, number: int) -> PullRequest:
        if not isinstance(pull := await self.issues.get(repo, number), PullRequest):
            raise ToolError(f"#{number} is an issue, not a pull request. `comment` can answer it.")
        if pull.state != "open":
            raise Refused(f"Pull request #{number} is {pull.state}, so there is nothing left to review.")
        refuse_if_locked(repo, pull)
        return pull

    async def _on_lines(
        self, active: ActiveRun, repo: str, number: int, comments: Sequence[OnLine]
    ) -> tuple[tuple[LineComment, ...], str]:
        """The comments, and their text for the card, each under the code that it is about."""
        if len(comments) > MAX_COMMENTS:
            raise ToolError(f"A review takes {MAX_COMMENTS} comments at most. Keep those that matter most.")
        files = await changed_files(self.github, repo, number) if comments else []
        checked, shown, problems = [], [], []
        for each in comments:
            first, body = each.start_line or each.line, checked_body(active, each.body)
            try:
                file = find_file(files, each.path)
                code = file.lines(first, each.line)[-_QUOTED_LINES:]
            except NotInDiff as error:
                problems.append(str(error))
                continue
            checked.append(LineComment(file.path, each.line, body, first if first < each.line else None))
            place = f"{file.path}:{first}" + f"-{each.line}" * (first < each.line)
            shown.append("\n".join([place, *(f"> {line[:200]}" for line in code), body]))
        if problems:
            raise ToolError("\n".join(["Nothing was posted. Correct these, and review again:", *problems]))
        return tuple(checked), "\n\n".join(shown)
