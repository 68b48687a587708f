"""Opening the pull request for a fully pushed branch."""

import asyncio
from dataclasses import dataclass

import github_ops
from bot.errors import SaysoError
from bot.gate.kinds.github import GitHubWriter
from bot.gate.mutation import Evidence, Fence, Mutation, Rescoped
from bot.store.tables import Json
from github_ops import Operation, PullRequestExists, RefsUnreadable, writes
from policies.actions import PullRequest


@dataclass
class OpenPullRequest(Mutation):
    github: GitHubWriter
    pull: PullRequest
    operation: Operation = Operation.OPEN_PULL_REQUEST

    @property
    def action(self) -> PullRequest:
        return self.pull

    @property
    def scope(self) -> Json:
        return self.github.app.scope(self.pull.repo, self.operation)

    async def check(self) -> None:
        access, head = await asyncio.gather(
            self.github.check_access(self.pull.repo),
            self.github.reads.branch_head(self.pull.repo, self.pull.branch),
            return_exceptions=True,
        )
        for answer in (access, head):
            if isinstance(answer, BaseException):
                raise answer
        if head != self.pull.sha:
            raise SaysoError(
                f"`{self.pull.branch}` is no longer at the commit that was approved. Publish again."
            )

    async def apply(self, fence: Fence) -> Evidence:
        pull = self.pull
        try:
            async with self.github.token(pull.repo, self.operation, fence) as token:
                opened = await writes.open_pull_request(
                    token,
                    branch=pull.branch,
                    base=pull.base,
                    title=pull.title,
                    body=pull.body,
                    draft=pull.draft,
                )
        except RefsUnreadable as error:
            self.operation = Operation.OPEN_PULL_REQUEST_READING_REFS
            raise Rescoped(str(error)) from error
        except PullRequestExists:  # an earlier attempt may have landed only after it was looked for
            if (evidence := await self.find()) is None:
                raise
            return evidence
        return _evidence(opened)

    async def find(self) -> Evidence | None:
        found = await self.github.reads.find_pull_request(self.pull.repo, self.pull.branch)
        is_ours = found and found.author == (await self.github.app.identity()).login
        return _evidence(found) if found and is_ours else None


def _evidence(pull: github_ops.PullRequest) -> Evidence:
    return {"number": pull.number, "url": pull.url}
