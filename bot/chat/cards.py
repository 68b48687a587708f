"""Cards as data: what a tool asks, what is stored and shown of that, and what came of it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from pydantic import TypeAdapter

from bot.chat.documents import Document
from bot.chat.markup import clip, fit, readable, visible
from bot.chat.wording import people
from bot.store.tables import Card, CardState, Json, Permit, PermitState
from policies import ApprovalRule, Candidates, candidates
from policies.actions import action_types

# A diff or a command gets this many characters on the card, and anything else half as many.
PASSAGE_LIMIT = 2400
PASSAGE_LINES = 60
PULL_REQUEST = "Pull request"  # the label of the one fact that is shown as a link; its value is the address
APPROVE = (("approve", "Approve"),)
SEPARATE = "approve_separate"
REQUEST_CHANGES = "request_changes"
QUESTION = "question"  # the kind of card that has answers, and no actions
ANSWERS = tuple(f"answer_{number}" for number in range(5))
MAX_ABOUT = 2800
MAX_NAMED = 20


@dataclass(frozen=True)
class Proof:
    """What the host found when it ran the checks. The first line is the verdict."""

    status: Literal["passed", "doubtful", "failed", "absent"]
    lines: tuple[str, ...]


@dataclass(frozen=True)
class Exhibit:
    """Text for approvers to read exactly. If it does not fit the card, all of it is attached as `file`."""

    label: str
    text: str
    file: str
    limit: int = PASSAGE_LIMIT


@dataclass(frozen=True)
class Question:
    """What the card says, in plain text that is not masked yet."""

    kind: str
    heading: str
    summary: str
    reasons: tuple[str, ...] = ()
    facts: tuple[tuple[str, str], ...] = ()
    exhibits: tuple[Exhibit, ...] = ()
    choices: tuple[tuple[str, str], ...] = APPROVE
    about: str = ""  # the model's own words
    proof: Proof | None = None
    documents: tuple[Document, ...] = ()
    attachments: tuple[tuple[str, str], ...] = ()  # name and text of files that go with the card
    images: tuple[tuple[str, str], ...] = ()  # id and name of files that are in the thread already
    authors: tuple[str, ...] = ()  # whose work it is, if not the requester's alone
    revisable: bool = False  # whether a reviewer can ask for changes


@dataclass(frozen=True)
class Passage:
    """Text shown exactly. One that was shortened names the file that holds all of it."""

    label: str
    text: str
    attached_as: str | None = None


@dataclass(frozen=True)
class CardView:
    """Plain text, already masked. It is stored with the card, so the card looks the same after an upgrade."""

    heading: str
    summary: str
    reasons: tuple[str, ...] = ()
    facts: tuple[tuple[str, str], ...] = ()
    passages: tuple[Passage, ...] = ()
    choices: tuple[tuple[str, str], ...] = APPROVE  # action id, label
    requester: str = ""
    approvers: tuple[str, ...] = ()
    approvals_needed: int = 1
    second_person: bool = False
    authors: tuple[str, ...] | None = None  # None on a card from before authors were recorded
    about: str = ""
    proof: Proof | None = None
    documents: tuple[tuple[str, str], ...] = ()  # action id, label
    images: tuple[tuple[str, str], ...] = ()
    revisable: bool = False
    files: tuple[tuple[str, str], ...] = ()  # name, link

    def without_files(self, cause: str) -> Self:
        """For a card whose first document holds all that its files would have."""
        reason = f"I could not attach a file, so read all of it in {self.documents[0][1]}. {cause}"
        passages = tuple(replace(passage, attached_as=None) for passage in self.passages)
        return replace(self, reasons=(*self.reasons, reason), passages=passages)

    def under(self, rule: ApprovalRule) -> Self:
        by_default = () if rule.second_person else (self.requester,)
        return replace(
            self,
            approvers=by_default if rule.approvers is None else rule.approvers,
            approvals_needed=rule.approvals_needed,
            second_person=rule.second_person,
        )

    def candidates(self, voters: Collection[str]) -> Candidates:
        rule = ApprovalRule(self.approvers, self.second_person, self.approvals_needed)
        return candidates(rule, requester=self.requester, authors=self.authors or (), already=voters)

    def who_can_approve(self, voters: Collection[str]) -> str:
        """A sentence of mrkdwn."""
        able = self.candidates(voters)
        if not able:
            why = "no author's approval counts for their own work, and " if self.second_person else ""
            return (
                f"*Nobody can approve this:* {why}too few approvers are listed. "
                "An operator can add to `approvers` in sayso.toml. Then ask me again."
            )
        together = (
            "" if set(voters) & set(self.authors or ()) else " together (two authors must both approve)"
        )
        ways = [people(able.independent[:MAX_NAMED]), able.authors and people(able.authors) + together]
        return "Can be approved by " + ", or by ".join(way for way in ways if way)


@dataclass(frozen=True)
class CardAction:
    """One of a card's actions, and how far it has got."""

    receipt: str
    noun: str
    state: PermitState
    evidence: Json

    @classmethod
    def of(cls, permit: Permit) -> Self:
        return cls(permit.id, action_types()[permit.kind].noun, permit.state, permit.evidence)

    @property
    def failure(self) -> str:
        """Plain text. Empty unless it failed or its outcome is unknown."""
        verdict = {"failed": "failed", "unknown": "may or may not have happened"}.get(self.state)
        return f"The {self.noun} {verdict}. {self.evidence.get('error', '')}".strip() if verdict else ""

    @property
    def warning(self) -> str:
        """The failure as mrkdwn."""
        return self.failure and f":warning: {fit(self.failure, 950)}"


@dataclass(frozen=True)
class CardMessage:
    """A card as it stands: the question while it is pending, and then the record."""

    id: str
    view: CardView
    state: CardState
    actions: tuple[CardAction, ...]
    voters: tuple[str, ...]
    expires_at: float
    closed_because: str | None
    head: str | None
    kind: str = ""
    can_undo: bool = False

    @classmethod
    def of(cls, card: Card, permits: Sequence[Permit]) -> Self:
        if card.choice == SEPARATE:
            chosen = [permit for permit in permits if permit.state != "withheld"]
        else:
            chosen = [permit for permit in permits if not permit.alternative]
        view, actions = load_view(card.view), tuple(map(CardAction.of, chosen))
        return cls(
            card.id,
            view,
            card.state,
            actions,
            tuple(card.votes),
            card.expires_at,
            card.closed_because,
            card.head,
            card.kind,
            bool(undoing_tool(permits)),
        )


def undoing_tool(permits: Sequence[Permit]) -> str:
    """Empty if nothing that was done has an inverse. Closing a new pull request undoes its push too."""
    done = sorted((p for p in permits if p.state == "succeeded"), key=lambda p: p.kind != "pull_request")
    done = [permit for permit in done if permit.kind != "bash" or "tree_before" in permit.evidence]
    return next(filter(None, (action_types()[permit.kind].undone_by for permit in done)), "")


_ADAPTER = TypeAdapter(CardView)


def dump_view(view: CardView) -> Json:
    data: Json = _ADAPTER.dump_python(view, mode="json")
    return data


def load_view(data: Json) -> CardView:
    return _ADAPTER.validate_python(data)


def lay_out(
    question: Question, mask: Callable[[str], str], requester: str, rule: ApprovalRule
) -> tuple[CardView, dict[str, bytes]]:
    """The card, and the files that go with it."""

    def plain(text: str) -> str:
        return visible(mask(text))

    passages = []
    files = {name: plain(text).encode(errors="backslashreplace") for name, text in question.attachments}
    for exhibit in question.exhibits:
        whole = plain(exhibit.text)
        start = "\n".join(whole[: exhibit.limit].split("\n")[:PASSAGE_LINES])
        if start == whole:
            passages.append(Passage(exhibit.label, whole))
        else:
            passages.append(Passage(exhibit.label, f"{start}\n…", exhibit.file))
            files[exhibit.file] = whole.encode(errors="backslashreplace")
    view = CardView(
        heading=question.heading,
        summary=plain(question.summary)[:300],
        reasons=tuple(map(plain, question.reasons)),
        facts=tuple((label, plain(value)) for label, value in question.facts),
        passages=tuple(passages),
        choices=tuple((action, clip(plain(label), 75)) for action, label in question.choices),
        requester=requester,
        authors=question.authors or (requester,),
        about=readable(mask(question.about)),
        proof=question.proof and replace(question.proof, lines=tuple(map(plain, question.proof.lines))),
        documents=tuple((document.button, document.label) for document in question.documents),
        images=question.images,
        revisable=question.revisable,
    )
    return view.under(rule), files
