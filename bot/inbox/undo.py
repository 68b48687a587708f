"""The Undo button of a decided card. It starts a run that raises the card of the inverse."""

from dataclasses import dataclass

from bot.chat.cards import undoing_tool
from bot.inbox.item import Handling
from bot.runs.queue import RunQueue
from bot.store import permits, runs


@dataclass(frozen=True)
class Undo:
    queue: RunQueue

    async def clicked(self, handling: Handling, card: str) -> None:
        if not await handling.admit():
            return
        async with handling.finish() as change:
            session, thread = change.session, change.thread
            done = await permits.find(session, card_id=card, state="succeeded")
            if not (tool := undoing_tool(done)):
                handling.whisper(change, "Nothing on this card can be undone.")
            elif any(run.undoes == card for run in await runs.open_in(session, thread.id)):
                handling.whisper(change, "Undoing this is already under way.")
            elif await permits.has_undone(session, card):
                handling.whisper(change, "This has been undone already.")
            else:
                (await self.queue.add(change, handling.item.user, tool)).undoes = card
