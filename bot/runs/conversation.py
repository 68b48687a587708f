"""A thread's conversation with the model: read once, then appended to."""

from collections.abc import Sequence
from typing import Self

from sqlalchemy import bindparam, insert, select

from agent.messages import Message, ToolResult, dump_message, load_message, unanswered
from bot.store.tables import Json, StoredMessage
from bot.store.threads import Change, Claim

_INSERT = insert(StoredMessage.metadata.tables[StoredMessage.__tablename__])
_BODIES = (
    select(StoredMessage.body)
    .where(StoredMessage.thread_id == bindparam("thread"), StoredMessage.seq >= bindparam("first"))
    .order_by(StoredMessage.seq)
)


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
        async with claim.read() as session:
            bodies = await session.scalars(_BODIES, {"thread": thread.id, "first": thread.history_from})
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
            await change.session.execute(_INSERT, self._unsaved)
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
