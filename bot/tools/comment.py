"""`comment`, and deleting the comment again to undo that. Its receipt's id is hidden in it."""

from dataclasses import dataclass
from typing import Annotated

from agent.errors import ToolError
from bot.chat.cards import PULL_REQUEST, Exhibit, Question
from bot.gate.mutation import Evidence
from bot.receipts import Receipt
from bot.receipts.github_record import Period, Write, marked_write, subjects
from bot.store.tables import Permit
from bot.tools.active import ActiveRun
from bot.tools.call import Call, Proposal
from bot.tools.feedback import thread_pull_request
from bot.tools.kind import GitHubKind
from bot.tools.permission import Permission
from github_ops import Issue, NotFound, Operation, PullRequest, Reads, Refused, Token, writes
from github_ops.issues import Issues
from policies.actions import Comment, CommentDeletion

MAX_BODY = 60_000  # GitHub takes 65,536 characters
_ON_ISSUE = {"on_issue": True}  # which takes another permission than a pull request does


@dataclass
class PostComment(GitHubKind[Comment]):
    name, action_type, operation = "comment", Comment, Operation.COMMENT
    reads: Reads
    issues: Issues
    permission: Permission

    async def propose(
        self,
        call: Call,
        body: Annotated[str, "Markdown."],
        reply_to: Annotated[int | None, "A reply_to from pr_feedback, to answer a comment on a line."] = None,
        number: Annotated[int | None, "Another issue or pull request of this repository."] = None,
    ) -> Proposal:
        """Ask to post a comment on this thread's pull request."""
        active, body = call.active, checked_body(call.active, body)
        repo = (await self.permission.to_read(active, None)).name
        subject = (
            await self.issues.get(repo, number)
            if number
            else (await thread_pull_request(active, self.reads))[1]
        )
        on_issue = isinstance(subject, Issue)
        if on_issue and reply_to:
            raise ToolError(f"#{number} is an issue, and has no comments on lines. Leave `reply_to` out.")
        repo = await self.permission.to_write(active, Operation.WRITE_ISSUE if on_issue else self.operation)
        refuse_if_locked(repo, subject)
        place = ("Issue", f"#{subject.number}: {subject.title}") if on_issue else (PULL_REQUEST, subject.url)
        answers = (("In reply to", f"comment {reply_to}"),) if reply_to else ()
        question = Question(
            "comment",
            "Post this comment on GitHub?",
            f"comment on {repo}#{subject.number}",
            facts=(("Repository", repo), place, *answers),
            exhibits=(Exhibit("Comment", body, "comment.md"),),
        )
        return Proposal(
            (Comment(repo, subject.number, body, reply_to),), question, shown=_ON_ISSUE if on_issue else {}
        )

    def operation_for(self, permit: Permit) -> Operation:
        return _operation(permit)

    async def apply(self, action: Comment, token: Token, receipt: str) -> Evidence:
        posted = await writes.comment(
            token, number=action.number, body=action.body, marker=receipt, reply_to=action.reply_to
        )
        return {"id": posted.id, "url": posted.url}

    async def find(self, action: Comment, receipt: str) -> Evidence | None:
        found = await self.issues.find_own_comment(action.repo, action.number, receipt)
        return {"id": found.id, "url": found.url} if found else None

    def report(self, action: Comment, evidence: Evidence) -> str:
        return f"Posted: {evidence['url']}"

    @staticmethod
    async def writes(period: Period) -> list[Write]:
        """A review's comments count as the review. A comment that a receipt deleted needs no trace."""
        found = []
        for subject in await subjects(period):
            own = [
                c
                for c in await Issues(period.github).discussion(period.repo, subject)
                if c.author == period.login
            ]
            reviews = {each.id for each in own if each.kind == "review"}
            found += [
                marked_write("comment", c) for c in own if c.kind != "review" and c.review not in reviews
            ]
        deleted = {receipt.action["id"] for receipt in period.all_receipts.get(CommentDeletion.kind, ())}
        gone = deleted - {write.evidence["id"] for write in found}
        return found + [
            _as_claimed(each, each.evidence) for each in period.receipts if each.evidence.get("id") in gone
        ]


@dataclass
class DeleteComment(GitHubKind[CommentDeletion]):
    name, action_type, operation = "delete_comment", CommentDeletion, Operation.COMMENT
    offered = False
    issues: Issues
    permission: Permission

    async def propose_undo(self, call: Call, done: list[Permit]) -> Proposal | str:
        return await self.propose(call, done[0])

    async def propose(self, call: Call, posted: Permit) -> Proposal | str:
        repo, number = (
            await self.permission.to_write(call.active, _operation(posted)),
            posted.action["number"],
        )
        own = await self.issues.own_comments(repo, number)
        if not (comment := next((each for each in own if each.id == posted.evidence["id"]), None)):
            return "That comment has been deleted already."
        question = Question(
            "comment_deletion",
            "Delete this comment from GitHub?",
            f"delete a comment on {repo}#{number}",
            ("People who were notified of it still have its text.",),
            (("Repository", repo), ("On", f"#{number}")),
            (Exhibit("Comment", posted.action["body"], "comment.md"),),
        )
        action = CommentDeletion(repo, number, comment.id, comment.kind == "line")
        return Proposal((action,), question, shown=_ON_ISSUE if _operation(posted) != self.operation else {})

    def operation_for(self, permit: Permit) -> Operation:
        return _operation(permit)

    async def apply(self, action: CommentDeletion, token: Token, receipt: str) -> Evidence:
        await writes.delete_comment(token, id=action.id, on_line=action.on_line)
        return {"id": action.id}

    async def find(self, action: CommentDeletion, receipt: str) -> Evidence | None:
        is_there = await _is_there(self.issues, action.repo, action.number, action.id)
        return None if is_there else {"id": action.id}

    def report(self, action: CommentDeletion, evidence: Evidence) -> str:
        return f"Deleted the comment on #{action.number}."

    @staticmethod
    async def writes(period: Period) -> list[Write]:
        """GitHub keeps no record of one. With no receipt, it shows as a comment's receipt with no write."""
        issues = Issues(period.github)
        return [
            _as_claimed(each, {"id": each.action["id"]})
            for each in period.receipts
            if not await _is_there(issues, period.repo, each.action["number"], each.action["id"])
        ]


def checked_body(active: ActiveRun, body: str) -> str:
    if not body.strip() or len(body) > MAX_BODY:
        raise ToolError(f"A comment needs between 1 and {MAX_BODY:,} characters.")
    return active.mask(body)


def refuse_if_locked(repo: str, subject: Issue | PullRequest) -> None:
    if subject.locked:
        raise Refused(
            f"{repo}#{subject.number} is locked, so I cannot write there. A maintainer can unlock it."
        )


def _operation(permit: Permit) -> Operation:
    return Operation.WRITE_ISSUE if (permit.shown or {}).get("on_issue") else Operation.COMMENT


async def _is_there(issues: Issues, repo: str, number: int, id: int) -> bool:
    try:
        return any(comment.id == id for comment in await issues.own_comments(repo, number))
    except NotFound:
        return False


def _as_claimed(receipt: Receipt, evidence: Evidence) -> Write:
    return Write(None, receipt.summary, evidence, "id", lambda other: other.id == receipt.id)
