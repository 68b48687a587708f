"""`edit_pull_request`: each change is one action and one call to GitHub, and one card shows them all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from agent.errors import ToolError
from bot.chat.cards import PULL_REQUEST, Exhibit, Question
from bot.gate.mutation import Evidence
from bot.receipts import Receipt
from bot.receipts.github_record import Period, Write, subjects
from bot.store.tables import Permit
from bot.tools.active import ActiveRun
from bot.tools.call import Call, Proposal
from bot.tools.comment import MAX_BODY
from bot.tools.feedback import thread_pull_request
from bot.tools.kind import GitHubKind
from bot.tools.permission import Permission
from github_ops import GitHubApp, Operation, PullRequest, Reads, Refused, Token, writes
from github_ops.edits import Edit, own_edits
from policies.actions import PullRequestEdit

MAX_TITLE = 256
MAX_LABEL = 50
MAX_NAMES = 10  # labels or reviewers at once
CREDIT = "\n\n---\nRequested by @"  # how the last lines of Sayso's own descriptions begin


@dataclass
class EditPullRequest(GitHubKind[PullRequestEdit]):
    name, action_type, operation = "edit_pull_request", PullRequestEdit, Operation.EDIT_PULL_REQUEST
    github: GitHubApp
    reads: Reads
    permission: Permission

    async def propose(
        self,
        call: Call,
        title: str | None = None,
        body: str | None = None,
        draft: bool | None = None,
        reviewers: Annotated[Sequence[str], "Logins or org/team, to add."] = (),
        labels: Annotated[Sequence[str], "To add."] = (),
        remove_labels: Sequence[str] = (),
        state: Literal["open", "closed"] | None = None,
    ) -> Proposal | str:
        """Ask to change this thread's pull request."""
        active = call.active
        if body is not None and len(body) > MAX_BODY:
            raise ToolError(f"A description may have {MAX_BODY:,} characters at most.")
        repo, pull = await thread_pull_request(active, self.reads)
        edits = [PullRequestEdit(repo, pull.number, "state", state)] if state else []
        if title is not None:
            edits.append(PullRequestEdit(repo, pull.number, "title", checked_title(active, title)))
        if body is not None:
            credit = (
                "".join(pull.body.rpartition(CREDIT)[1:])
                if CREDIT in pull.body and CREDIT not in body
                else ""
            )
            edits.append(PullRequestEdit(repo, pull.number, "body", active.mask(body.strip()) + credit))
        for label in checked_labels(active, labels):
            edits.append(PullRequestEdit(repo, pull.number, "add_label", label))
        for label in checked_labels(active, remove_labels):
            edits.append(PullRequestEdit(repo, pull.number, "remove_label", label))
        for reviewer in await self._checked_reviewers(repo, pull, reviewers):
            edits.append(PullRequestEdit(repo, pull.number, "add_reviewer", reviewer))
        if draft is not None:
            edits.append(PullRequestEdit(repo, pull.number, "draft", draft))
        return await self._on_a_card(active, pull, edits)

    async def propose_undo(self, call: Call, done: list[Permit]) -> Proposal | str:
        """Closes a pull request that was opened, or takes back edits."""
        repo, number = done[0].action["repo"], done[0].evidence["number"]
        pull = await self.reads.pull_request(repo, number)
        if done[0].kind == "pull_request":
            return await self._on_a_card(
                call.active, pull, [PullRequestEdit(repo, number, "state", "closed")]
            )
        edits = [PullRequestEdit.from_json(permit.action) for permit in reversed(done)]
        return await self._on_a_card(call.active, pull, [_inverse(edit) for edit in edits])

    def operation_for(self, permit: Permit) -> Operation:
        return Operation.CHANGE_DRAFT if permit.action["change"] == "draft" else self.operation

    async def check(self, action: PullRequestEdit) -> None:
        pull = await self.reads.pull_request(action.repo, action.number)
        if _holds(action, pull) or action.before != _replaced(action, pull):
            raise Refused(f"Someone changed that on #{pull.number} after the card went up. Ask again.")

    async def apply(self, action: PullRequestEdit, token: Token, receipt: str) -> Evidence:
        number, value = action.number, str(action.value)
        match action.change:
            case "title" | "body" | "state":
                await writes.edit_pull_request(token, number, action.change, value)
            case "draft":
                pull = await self.reads.pull_request(action.repo, number)
                await writes.set_draft(token, pull.node_id, bool(action.value))
            case "add_label":
                await writes.add_label(token, number, value)
            case "remove_label":
                await writes.remove_label(token, number, value)
            case "add_reviewer":
                await writes.add_reviewer(token, number, value)
            case "remove_reviewer":
                await writes.remove_reviewer(token, number, value)
        return {"number": number}

    async def find(self, action: PullRequestEdit, receipt: str) -> Evidence | None:
        pull = await self.reads.pull_request(action.repo, action.number)
        return {"number": action.number} if _holds(action, pull) else None

    def report(self, action: PullRequestEdit, evidence: Evidence) -> str:
        return f"Done on #{action.number}: {action.words}."

    @staticmethod
    async def writes(period: Period) -> list[Write]:
        found = []
        for pull in await subjects(period):
            for edit in (
                await own_edits(period.github, period.repo, pull) if isinstance(pull, PullRequest) else ()
            ):
                write = _write(period.repo, pull.number, edit)
                # GitHub asks code owners for a review by itself, in the name of the pull request's author.
                if edit.change != "add_reviewer" or any(map(write.fits, period.receipts)):
                    found.append(write)
        return found

    async def _on_a_card(
        self, active: ActiveRun, pull: PullRequest, wanted: list[PullRequestEdit]
    ) -> Proposal | str:
        if pull.state == "merged" and any(edit.change in ("state", "draft") for edit in wanted):
            raise Refused(f"Pull request #{pull.number} is merged. Ask me to revert it in a new one.")
        edits = [replace(edit, before=_replaced(edit, pull)) for edit in wanted if not _holds(edit, pull)]
        if not edits:
            return f"There is nothing to change: pull request #{pull.number} is like that already."
        edits.sort(
            key=lambda edit: {"open": -1, "closed": 1}[str(edit.value)] if edit.change == "state" else 0
        )
        changes_draft = any(edit.change == "draft" for edit in edits)
        repo = await self.permission.to_write(
            active, Operation.CHANGE_DRAFT if changes_draft else self.operation
        )
        exhibits = [Exhibit("Changes", "\n".join(edit.words for edit in edits), "changes.txt")]
        exhibits += [
            Exhibit("New description", str(e.value), "description.md") for e in edits if e.change == "body"
        ]
        only_closes = [(edit.change, edit.value) for edit in edits] == [("state", "closed")]
        verb = "Close" if only_closes else "Change"
        question = Question(
            "pull_request_edit",
            f"{verb} pull request #{pull.number}?",
            f"{verb.lower()} {repo}#{pull.number}",
            facts=(
                ("Repository", repo),
                (PULL_REQUEST, pull.url),
                ("Title", pull.title),
                ("Author", pull.author),
            ),
            exhibits=tuple(exhibits),
        )
        return Proposal(tuple(edits), question)

    async def _checked_reviewers(self, repo: str, pull: PullRequest, names: Sequence[str]) -> list[str]:
        reviewers = _distinct([name.strip().removeprefix("@") for name in names], "reviewers")
        for name in reviewers:
            owner, is_team, slug = name.partition("/")
            if is_team and not (slug and owner.lower() == repo.partition("/")[0].lower()):
                raise ToolError(f"{name[:100]} is not a team of the owner of {repo}.")
            if name.lower() == pull.author.lower():
                raise ToolError(f"{name} wrote #{pull.number}, and so cannot review it.")
            if not is_team and await self.reads.access(repo, name) == "none":
                raise ToolError(f"{name} has no access to {repo}, or is not a GitHub login.")
        return reviewers


def checked_title(active: ActiveRun, title: str) -> str:
    if not 0 < len(title := active.mask(" ".join(title.split()))) <= MAX_TITLE:
        raise ToolError(f"A title needs between 1 and {MAX_TITLE} characters.")
    return title


def checked_labels(active: ActiveRun, labels: Sequence[str]) -> tuple[str, ...]:
    names = _distinct([active.mask(" ".join(label.split())) for label in labels], "labels")
    if any(len(name) > MAX_LABEL for name in names):
        raise ToolError(f"A label may have {MAX_LABEL} characters at most.")
    return tuple(names)


def _distinct(names: Sequence[str], noun: str) -> list[str]:
    """GitHub ignores their case."""
    if len(distinct := list({name.lower(): name for name in names if name}.values())) > MAX_NAMES:
        raise ToolError(f"Give at most {MAX_NAMES} {noun} at once.")
    return distinct


def _holds(edit: PullRequestEdit, pull: PullRequest) -> bool:
    """Whether the pull request is as the edit would leave it."""
    verb, _, noun = edit.change.partition("_")
    if not noun:
        return _plain(getattr(pull, edit.change)) == _plain(edit.value)
    present = map(str.lower, pull.labels if noun == "label" else pull.reviewers)
    return (str(edit.value).lower() in present) == (verb == "add")


def _replaced(edit: PullRequestEdit, pull: PullRequest) -> str | None:
    return {"title": pull.title, "body": pull.body}.get(edit.change)


def _inverse(edit: PullRequestEdit) -> PullRequestEdit:
    match edit.change:
        case "title" | "body":
            return replace(edit, value=edit.before or "")
        case "state":
            return replace(edit, value="open" if edit.value == "closed" else "closed")
        case "draft":
            return replace(edit, value=not edit.value)
        case "add_label" | "remove_label":
            return replace(edit, change="remove_label" if edit.change == "add_label" else "add_label")
    return replace(edit, change="remove_reviewer" if edit.change == "add_reviewer" else "add_reviewer")


def _plain(value: object) -> str:
    return str(value).replace("\r\n", "\n").strip()


def _write(repo: str, number: int, edit: Edit) -> Write:
    def asked_for_it(receipt: Receipt) -> bool:
        action = receipt.action
        is_same = (
            _plain(action["value"]).lower() == _plain(edit.value).lower() or receipt.entries[-1]["redacted"]
        )
        return bool((action["number"], action["change"]) == (number, edit.change) and is_same)

    words = f"edit of pull request {repo}#{number} ({edit.change.replace('_', ' ')})"
    return Write(edit.at, words, {"number": number}, "number", asked_for_it, strict=True)
