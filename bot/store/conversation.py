"""A thread's conversation with the model: read once, then appended to."""

from collections.abc import Sequence
from typing import Self

from sqlalchemy import insert, select

from agent.messages import Message, ToolResult, dump_message, load_message, unanswered
from bot.store.database import Session
from bot.store.tables import Json, StoredMessage
from bot.store.threads import Change, Claim


class Conversation:
    """New messages wait for the run's next transaction, which always comes before anything acts on them."""

    def __init__(self, thread_id: str, run_id: str, messages: list[Message], next_seq: int) -> None:
        self.messages = messages
        self.next_seq = next_seq
        self._thread_id = thread_id
        self._run_id = run_id
        self._unsaved: list[Json] = []
        self._history_from: int | None = None

    @classmethod
    async def load(cls, claim: Claim, run_id: str) -> Self:
        thread = claim.thread
        kept = select(StoredMessage.body).filter_by(thread_id=thread.id).order_by(StoredMessage.seq)
        async with claim.read() as session:
            bodies = await session.scalars(kept.where(StoredMessage.seq >= thread.history_from))
        messages = [load_message(body) for body in bodies]
        return cls(thread.id, run_id, messages, thread.history_from + len(messages))

    def append(self, message: Message) -> None:
        self._add(message, self._run_id)

    def answer_the_rest(self, why: str) -> None:
        for call in unanswered(self.messages):
            self.append(ToolResult(call.id, why, is_error=True))

    def replace(self, messages: Sequence[Message]) -> None:
        self._history_from, self.messages = self.next_seq, []
        for message in messages:
            self._add(message, None)

    async def flush(self, change: Change) -> None:
        if self._unsaved:
            await change.session.execute(
                insert(StoredMessage).execution_options(render_nulls=True), self._unsaved
            )
            change.after_commit.append(self._unsaved.clear)
        if self._history_from is not None:
            change.thread.history_from = self._history_from

    def _add(self, message: Message, run_id: str | None) -> None:
        self.messages.append(message)
        row = {
            "thread_id": self._thread_id,
            "seq": self.next_seq,
            "run_id": run_id,
            "body": dump_message(message),
        }
        self._unsaved.append(row)
        self.next_seq += 1


async def replies(session: Session, thread_id: str) -> list[tuple[str, Json]]:
    """The model's replies as it gave them, each with its run."""
    stored = select(StoredMessage.run_id, StoredMessage.body).filter_by(thread_id=thread_id)
    rows = await session.execute(stored.order_by(StoredMessage.seq))
    return [(run_id, body) for run_id, body in rows if run_id and body["role"] == "assistant"]
