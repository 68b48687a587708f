"""Commenting on the thread's pull request."""

from dataclasses import dataclass

from bot.gate.kinds.github import GitHubWriter
from bot.gate.mutation import Evidence, Fence, Mutation
from bot.store.tables import Json
from github_ops import Operation, writes
from policies.actions import Comment


@dataclass(frozen=True)
class PostComment(Mutation):
    """The receipt's id is hidden in the comment, so that it can be found again."""

    github: GitHubWriter
    comment: Comment
    receipt: str

    @property
    def action(self) -> Comment:
        return self.comment

    @property
    def scope(self) -> Json:
        return self.github.app.scope(self.comment.repo, Operation.COMMENT)

    async def check(self) -> None:
        await self.github.check_access(self.comment.repo)

    async def apply(self, fence: Fence) -> Evidence:
        comment = self.comment
        async with self.github.token(comment.repo, Operation.COMMENT, fence) as token:
            posted = await writes.comment(
                token,
                number=comment.number,
                body=comment.body,
                marker=self.receipt,
                reply_to=comment.reply_to,
            )
        return {"id": posted.id, "url": posted.url}

    async def find(self) -> Evidence | None:
        found = await self.github.reads.find_comment(self.comment.repo, self.comment.number, self.receipt)
        return {"id": found.id, "url": found.url} if found else None
