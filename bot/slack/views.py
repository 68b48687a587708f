"""What a card shows, as data. It is stored with the card, so the card looks the same after an upgrade."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from bot.store.tables import Json

# A diff or a command gets this many characters on the card, and anything else half as many.
PASSAGE_LIMIT = 2400
PASSAGE_LINES = 60
PULL_REQUEST = "Pull request"  # the label of the one fact that is shown as a link; its value is the address


@dataclass(frozen=True)
class Passage:
    """Text shown exactly. One that was shortened names the file that holds all of it."""

    label: str
    text: str
    attached_as: str | None = None


@dataclass(frozen=True)
class CardView:
    """Every string is plain text, already masked."""

    heading: str
    summary: str
    reasons: tuple[str, ...] = ()
    facts: tuple[tuple[str, str], ...] = ()
    passages: tuple[Passage, ...] = ()
    choices: tuple[tuple[str, str], ...] = (("approve", "Approve"),)  # action id, label
    requester: str = ""
    approvers: tuple[str, ...] = ()
    approvals_needed: int = 1


_ADAPTER = TypeAdapter(CardView)


def dump_view(view: CardView) -> Json:
    data: Json = _ADAPTER.dump_python(view, mode="json")
    return data


def load_view(data: Json) -> CardView:
    return _ADAPTER.validate_python(data)
