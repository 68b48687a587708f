"""`ask`: a question or a plan, with a button for each answer. An answer authorises nothing."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from pydantic import Field

from agent.errors import ToolError
from agent.loop import Allow, Decision, Pause, Refuse
from agent.tools import ToolOutput
from agent.tools.function import Signature
from bot.chat.cards import ANSWERS, MAX_ABOUT, QUESTION, Question
from bot.chat.markup import clip
from bot.chat.quoting import without_tags
from bot.chat.requests import Request
from bot.chat.service import Chat
from bot.store import mail
from bot.tools.call import Call
from bot.tools.kind import Arguments, Tool

BUTTON_WIDTH = 30  # Slack cuts a label short from about here
UNANSWERED = "Not answered: the question was withdrawn. Read the newest messages first."


def ask(question: str, options: Annotated[list[str], Field(max_length=len(ANSWERS))] = []) -> None:  # noqa: B006
    """Ask the requester a question, or show a plan, and wait. Only if a wrong guess would waste work."""


@dataclass
class Ask(Tool):
    name = "ask"
    needs_repository = False
    chat: Chat

    @cached_property
    def signature(self) -> Signature:
        return Signature(ask)

    async def decide(self, call: Call, arguments: Arguments) -> Decision:
        if await call.put_question(_card(arguments["question"], arguments.get("options") or [])):
            return Pause()
        return Allow() if await call.card_state() == "approved" else Refuse(UNANSWERED)

    async def run(self, call: Call, arguments: Arguments) -> ToolOutput:
        card = await call.card()
        if card and card.choice in ANSWERS:
            answer = arguments["options"][ANSWERS.index(card.choice)]
        else:
            async with call.active.claim.read() as session:
                mentions = await mail.unheard(session, call.active.run)
            answer = without_tags("\n".join(self.chat.plain(Request.of(item)) for item in mentions))
        return ToolOutput(f"The answer: {answer}\nIt approves no command and no publish.")


def _card(question: str, options: list[str]) -> Question:
    labels = [" ".join(option.split()) for option in options]
    if not question.strip() or not all(labels):
        raise ToolError("The question and each option need some text.")
    about = question.strip()
    if any(len(label) > BUTTON_WIDTH for label in labels):
        labels = [f"{number}. {label}" for number, label in enumerate(labels, 1)]
        about += "\n\n" + "\n".join(labels)
    if len(about) > MAX_ABOUT:
        raise ToolError(f"The question and its options may have {MAX_ABOUT:,} characters. Shorten them.")
    choices = tuple(zip(ANSWERS, (clip(label, BUTTON_WIDTH) for label in labels), strict=False))
    return Question(QUESTION, "A question", question, about=about, choices=choices)
