"""The Undo button of a decided card. It raises the card of the inverse, or restores a command's files."""

from dataclasses import dataclass

from bot.chat.cards import undoing_tool
from bot.inbox.item import Handling
from bot.runs.queue import RunQueue
from bot.store import permits, runs
from bot.store.tables import Permit
from bot.store.threads import Change
from bot.tools.restore import Restore
from policies import Person, may_deny


@dataclass(frozen=True)
class Undo:
    queue: RunQueue

    async def clicked(self, handling: Handling, id: str) -> None:
        if not (person := await handling.admit(handling.rule.approvers or ())):
            return
        async with handling.finish() as change:
            session, thread = change.session, change.thread
            done = await permits.find(session, card_id=id, state="succeeded")
            if not (tool := undoing_tool(done)):
                handling.whisper(change, "Nothing on this card can be undone.")
            elif any(run.undoes == id for run in await runs.open_in(session, thread.id)):
                handling.whisper(change, "Undoing this is already under way.")
            elif await permits.has_undone(session, id):
                handling.whisper(change, "This has been undone already.")
            elif tool != Restore.name or await self._stop_the_run(handling, change, person, done[0]):
                (await self.queue.add(change, handling.item.user, tool)).undoes = id

    async def _stop_the_run(
        self, handling: Handling, change: Change, person: Person, command: Permit
    ) -> bool:
        """Restoring files takes no card, so it is for those who could have denied the command."""
        if person.id not in (command.authority or {})["approvers"] and may_deny(
            person, handling.rule, requester=command.requester
        ):
            handling.whisper(
                change, "Only the person who asked for this command, or an approver, can undo it."
            )
            return False
        for run in await runs.open_in(change.session, change.thread.id):
            if run.state != "queued" and not run.ending:
                await self.queue.stop(change, run, person.id)
        return True
