"""Cards as data: what a tool asks, what is stored and shown of that, and what came of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import TypeAdapter

from bot.chat.markup import fit, visible
from bot.store.tables import Card, CardState, Json, Permit, PermitState
from policies import ApprovalRule
from policies.actions import action_types

# A diff or a command gets this many characters on the card, and anything else half as many.
PASSAGE_LIMIT = 2400
PASSAGE_LINES = 60
PULL_REQUEST = "Pull request"  # the label of the one fact that is shown as a link; its value is the address
APPROVE = (("approve", "Approve"),)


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

    @classmethod
    def of(cls, card: Card, permits: Sequence[Permit]) -> Self:
        view, actions = load_view(card.view), tuple(map(CardAction.of, permits))
        return cls(
            card.id,
            view,
            card.state,
            actions,
            tuple(card.votes),
            card.expires_at,
            card.closed_because,
            card.head,
        )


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

    passages, files = [], {}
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
        choices=question.choices,
        requester=requester,
        approvers=(requester,) if rule.approvers is None else rule.approvers,
        approvals_needed=rule.approvals_needed,
    )
    return view, files
