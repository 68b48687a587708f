"""Opening the pull request for a fully pushed branch."""

from dataclasses import dataclass

import github_ops
from bot.errors import SaysoError
from bot.gate.mutation import Evidence, GitHubMutation, Rescoped
from bot.receipts import Receipt
from bot.receipts.github_record import Period, Write, is_on_branch, may_follow
from bot.store import watches
from bot.store.threads import Change
from github_ops import GitHubApp, Operation, PullRequestExists, Reads, RefsUnreadable, Token, writes
from policies.actions import PullRequest


@dataclass
class OpenPullRequest(GitHubMutation):
    action: PullRequest
    github: GitHubApp
    reads: Reads
    prefix: str
    watcher: str | None = None  # who is to watch it

    def __post_init__(self) -> None:
        self.repo, self.operation = self.action.repo, Operation.OPEN_PULL_REQUEST

    async def check(self) -> None:
        pull = self.action
        if await self.reads.branch_head(pull.repo, pull.branch, expected=pull.sha) != pull.sha:
            raise SaysoError(f"`{pull.branch}` is no longer at the commit that was approved. Publish again.")

    async def apply(self, token: Token) -> Evidence:
        pull = self.action
        try:
            opened = await writes.open_pull_request(
                token,
                branch=pull.branch,
                base=pull.base,
                title=pull.title,
                body=pull.body,
                draft=pull.draft,
                prefix=self.prefix,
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
        found = await self.reads.find_pull_request(self.repo, self.action.branch)
        return _evidence(found) if found and found.author == (await self.github.identity()).login else None

    async def record(self, change: Change, evidence: Evidence) -> None:
        change.thread.fixes = None  # the thread's next pull request is about something else
        if self.watcher:
            await watches.start(change, self.watcher, evidence["number"], evidence["url"])


async def pull_requests(period: Period) -> list[Write]:
    return [_write(pull) for pull in reversed(await period.reads.own_pull_requests(period.repo))]


def _evidence(pull: github_ops.PullRequest) -> Evidence:
    return {"number": pull.number, "url": pull.url}


def _write(pull: github_ops.PullRequest) -> Write:
    def could_be_its(receipt: Receipt) -> bool:
        return is_on_branch(receipt, pull.branch) and may_follow(pull.created_at, receipt)

    return Write(pull.created_at, f"pull request {pull.url}", _evidence(pull), "number", could_be_its)
