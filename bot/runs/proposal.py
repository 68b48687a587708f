"""Describing actions, apart from performing them: what a tool hands over when it needs authority."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from bot.slack.text import visible
from bot.slack.views import PASSAGE_LIMIT, PASSAGE_LINES, CardView, Passage
from bot.store.tables import CardKind, Json
from policies import Action, ApprovalRule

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

    kind: CardKind
    heading: str
    summary: str
    reasons: tuple[str, ...] = ()
    facts: tuple[tuple[str, str], ...] = ()
    exhibits: tuple[Exhibit, ...] = ()
    choices: tuple[tuple[str, str], ...] = APPROVE


@dataclass(frozen=True)
class Intended:
    """`authority` is a card to raise, or the policy, grant or preference that already allows the actions.

    `needs` are the bytes that performing them takes, so that any worker can. `shown` goes into the receipts.
    """

    actions: tuple[Action, ...]
    authority: Question | Json
    needs: Mapping[str, bytes] = field(default_factory=dict)
    shown: Json = field(default_factory=dict)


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
