"""`create_issue`, and closing the issue again to undo that. Its receipt's id is hidden in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import github_ops
from agent.errors import ToolError
from bot.chat.cards import Exhibit, Question
from bot.gate.mutation import Evidence
from bot.receipts import Receipt
from bot.receipts.github_record import Period, Write, marked_write, subjects
from bot.store.tables import Permit
from bot.tools.call import Call, Proposal
from bot.tools.comment import MAX_BODY
from bot.tools.edit_pull_request import checked_labels, checked_title
from bot.tools.kind import GitHubKind
from bot.tools.permission import Permission
from github_ops import Operation, Refused, Token, writes
from github_ops.edits import Edit, own_edits
from github_ops.issues import Issues
from policies.actions import Issue, IssueClosure


@dataclass
class CreateIssue(GitHubKind[Issue]):
    name, action_type, operation = "create_issue", Issue, Operation.WRITE_ISSUE
    issues: Issues
    permission: Permission

    async def propose(self, call: Call, title: str, body: str = "", labels: Sequence[str] = ()) -> Proposal:
        """Ask to open an issue in this repository."""
        active = call.active
        if len(body) > MAX_BODY:
            raise ToolError(f"An issue's body may have {MAX_BODY:,} characters at most.")
        repo = await self.permission.to_write(active, self.operation)
        if not await self.issues.are_enabled(repo):
            raise Refused(f"{repo} has turned issues off. An admin can turn them on in its settings.")
        action = Issue(repo, checked_title(active, title), active.mask(body), checked_labels(active, labels))
        exhibits = [Exhibit("Title and description", f"{action.title}\n\n{action.body}".strip(), "issue.md")]
        if action.labels:
            exhibits.append(Exhibit("Labels", "\n".join(action.labels), "labels.txt"))
        summary = f"open the issue “{action.title}” in {repo}"
        facts = (("Repository", repo),)
        return Proposal((action,), Question("issue", "Open this issue?", summary, (), facts, tuple(exhibits)))

    async def apply(self, action: Issue, token: Token, receipt: str) -> Evidence:
        return _evidence(
            await writes.create_issue(
                token, title=action.title, body=action.body, marker=receipt, labels=action.labels
            )
        )

    async def find(self, action: Issue, receipt: str) -> Evidence | None:
        found = await self.issues.find_own(action.repo, receipt)
        return _evidence(found) if found else None

    def report(self, action: Issue, evidence: Evidence) -> str:
        return f"Opened issue #{evidence['number']}: {evidence['url']}"

    @staticmethod
    async def writes(period: Period) -> list[Write]:
        if not await period.may(Operation.READ_ISSUES):
            return []
        own = await Issues(period.github).own(period.repo, since=period.since)
        return [marked_write("issue", issue) for issue in reversed(own)]


@dataclass
class CloseIssue(GitHubKind[IssueClosure]):
    name, action_type, operation = "close_issue", IssueClosure, Operation.WRITE_ISSUE
    offered = False
    issues: Issues
    permission: Permission

    async def propose_undo(self, call: Call, done: list[Permit]) -> Proposal | str:
        return await self.propose(call, done[0].evidence["number"])

    async def propose(self, call: Call, number: int) -> Proposal | str:
        repo = await self.permission.to_write(call.active, self.operation)
        issue = await self.issues.issue(repo, number)
        if issue.state == "closed":
            return f"Issue #{number} is closed already."
        facts = (("Repository", repo), ("Issue", f"#{number}: {issue.title}"))
        question = Question("issue_closure", f"Close issue #{number}?", f"close {repo}#{number}", facts=facts)
        return Proposal((IssueClosure(repo, number),), question)

    async def check(self, action: IssueClosure) -> None:
        if await self.find(action, ""):
            raise Refused(f"Someone has closed issue #{action.number} since.")

    async def apply(self, action: IssueClosure, token: Token, receipt: str) -> Evidence:
        await writes.close_issue(token, number=action.number)
        return {"number": action.number}

    async def find(self, action: IssueClosure, receipt: str) -> Evidence | None:
        issue = await self.issues.issue(action.repo, action.number)
        return {"number": action.number} if issue.state == "closed" else None

    def report(self, action: IssueClosure, evidence: Evidence) -> str:
        return f"Closed issue #{action.number}."

    @staticmethod
    async def writes(period: Period) -> list[Write]:
        return [
            _closure(issue, edit)
            for issue in await subjects(period)
            if isinstance(issue, github_ops.Issue)
            for edit in await own_edits(period.github, period.repo, issue)
            if (edit.change, edit.value) == ("state", "closed")
        ]


def _evidence(issue: github_ops.Issue) -> Evidence:
    return {"number": issue.number, "url": issue.url}


def _closure(issue: github_ops.Issue, edit: Edit) -> Write:
    def names_it(receipt: Receipt) -> bool:
        return bool(receipt.action["number"] == issue.number)

    return Write(edit.at, f"closing of {issue.url}", {"number": issue.number}, "number", names_it)
