"""`comment`: commenting on the thread's pull request. Its receipt's id is hidden in it."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import github_ops
from agent.errors import ToolError
from bot.chat.access import Access
from bot.chat.cards import PULL_REQUEST, Exhibit, Question
from bot.gate.mutation import Evidence
from bot.receipts import Receipt
from bot.receipts.github_record import Period, Write
from bot.tools.call import Call, Proposal
from bot.tools.feedback import thread_pull_request
from bot.tools.kind import GitHubKind
from github_ops import NotFound, Operation, Reads, Token, writes
from policies.actions import Comment

MAX_BODY = 60_000  # GitHub takes 65,536 characters
OTHER_PULL_REQUESTS = 100  # each costs two requests from a rate limit that the running bot shares


@dataclass
class PostComment(GitHubKind[Comment]):
    name, action_type, operation = "comment", Comment, Operation.COMMENT
    reads: Reads
    people: Access

    async def propose(
        self,
        call: Call,
        body: Annotated[str, "Markdown."],
        reply_to: Annotated[int | None, "A reply_to from pr_feedback, to answer a comment on a line."] = None,
    ) -> Proposal:
        """Ask to post a comment on this thread's pull request."""
        if not body.strip() or len(body) > MAX_BODY:
            raise ToolError(f"A comment needs between 1 and {MAX_BODY:,} characters.")
        repo, pull = await thread_pull_request(call.active, self.reads)
        await self.people.require(call.active.run.requester, repo, "write")
        action = Comment(repo, pull.number, call.active.mask(body), reply_to)
        answers = (("In reply to", f"comment {reply_to}"),) if reply_to else ()
        question = Question(
            "comment",
            "Post this comment on GitHub?",
            f"comment on {repo}#{pull.number}",
            facts=(("Repository", repo), (PULL_REQUEST, pull.url), *answers),
            exhibits=(Exhibit("Comment", action.body, "comment.md"),),
        )
        return Proposal((action,), question)

    async def apply(self, action: Comment, token: Token, receipt: str) -> Evidence:
        posted = await writes.comment(
            token, number=action.number, body=action.body, marker=receipt, reply_to=action.reply_to
        )
        return _evidence(posted)

    async def find(self, action: Comment, receipt: str) -> Evidence | None:
        found = await self.reads.find_comment(action.repo, action.number, receipt)
        return _evidence(found) if found else None

    def report(self, action: Comment, evidence: Evidence) -> str:
        return f"Posted: {evidence['url']}"

    @staticmethod
    async def writes(period: Period) -> list[Write]:
        """On the App's pull requests, on those that receipts name, and on the latest others."""
        numbers = {receipt.action["number"] for receipt in period.receipts if "number" in receipt.action}
        numbers |= {pull.number for pull in await period.reads.own_pull_requests(period.repo)}
        found = []
        async with period.github.token(period.repo, Operation.READ_PULL_REQUESTS) as token:
            api, root = token.api, f"/repos/{period.repo}"
            recent = await api.get(
                f"{root}/pulls",
                token,
                state="all",
                sort="updated",
                direction="desc",
                per_page=OTHER_PULL_REQUESTS,
            )
            for number in sorted(numbers | {pull["number"] for pull in recent}):
                with suppress(NotFound):  # a receipt that names it is then reported
                    talk = api.pages(f"{root}/issues/{number:d}/comments", token)
                    found += [github_ops.Comment.parse("conversation", number, item) async for item in talk]
                    lines = api.pages(f"{root}/pulls/{number:d}/comments", token)
                    found += [github_ops.Comment.parse("line", number, item) async for item in lines]
        return [_write(comment) for comment in found if comment.author == period.login]


def _evidence(comment: github_ops.Comment) -> Evidence:
    return {"id": comment.id, "url": comment.url}


def _write(comment: github_ops.Comment) -> Write:
    def carries_its_id(receipt: Receipt) -> bool:
        return (comment.marker or "").endswith(receipt.id)

    return Write(comment.created_at, f"comment {comment.url}", _evidence(comment), "id", carries_its_id)
