"""Stop, by button or by command. Someone who stops their own work waits for no look-up."""

from dataclasses import dataclass

from bot.chat.markup import clip, inline_code
from bot.inbox.item import Handling
from bot.inbox.status import nothing_here
from bot.runs.queue import RunQueue
from bot.store import Session, mail, runs
from bot.store.tables import InboxItem, Run
from bot.workspace.pool import SandboxPool

DROPPED = "I have dropped the request that I kept for you. It will not start when you are linked."
DROPPED_WAITING = "I have dropped your request, which had not started yet."
NAMED = 3


@dataclass(frozen=True)
class Stopping:
    queue: RunQueue
    pool: SandboxPool

    async def click(self, handling: Handling, id: str) -> None:
        async with handling.claim.read() as session:
            requester = (await session.get_one(Run, id)).requester
        if await handling.may_halt(requester):
            async with handling.finish() as change:
                run = await change.session.get_one(Run, id)
                if run.ending:
                    handling.whisper(change, "This run has already ended.")
                    return
                if run.requester == handling.item.user:  # who stops another's run keeps their own requests
                    for item in await _unstarted(change.session, handling.item, "new"):
                        item.state = "done"
                await self.queue.stop(change, run, handling.item.user)

    async def command(self, handling: Handling) -> None:
        """The speaker's own runs and requests; else the run that is under way; else what was left running."""
        user = handling.item.user
        async with handling.claim.read() as session:
            going = [run for run in await runs.open_in(session, handling.claim.thread.id) if not run.ending]
            unstarted = await _unstarted(session, handling.item, "new", "unlinked")
            has_worked_here = user in await runs.instructors(session, handling.claim.thread.id)
        if (own := [run for run in going if run.requester == user]) or unstarted:
            await self._stop(handling, own)
        elif going:
            if await handling.may_halt(going[0].requester):
                await self._stop(handling, going[:1])
        elif has_worked_here or await handling.admit():
            await self._end_background(handling)

    async def _stop(self, handling: Handling, chosen: list[Run]) -> None:
        async with handling.finish() as change:
            unstarted = await _unstarted(change.session, handling.item, "new", "unlinked")
            if any(item.state == "unlinked" for item in unstarted):
                handling.outbox.say(change, DROPPED, "reply")
            elif unstarted and not chosen:
                handling.outbox.say(change, DROPPED_WAITING, "reply")
            for item in unstarted:
                item.state = "done"
            for each in chosen:
                if not (run := await change.session.get_one(Run, each.id)).ending:
                    await self.queue.stop(change, run, handling.item.user)

    async def _end_background(self, handling: Handling) -> None:
        ended = await self.pool.end_background(handling.claim.thread.id)
        async with handling.finish() as change:
            if not ended:
                handling.outbox.say(change, await nothing_here(change.session, handling), "reply")
                return
            named = ", ".join(inline_code(clip(handling.outbox.mask(each), 80)) for each in ended[:NAMED])
            more = f" and {len(ended) - NAMED} more" if len(ended) > NAMED else ""
            handling.outbox.say(change, f"I ended what was left in the background: {named}{more}.", "reply")
            change.note("Someone said stop, which ended all background processes.")


async def _unstarted(session: Session, stop: InboxItem, *states: str) -> list[InboxItem]:
    """The requests that the same person made before, and that no run has taken up."""
    theirs = await mail.received(session, thread_id=stop.thread_id, user=stop.user, kind="mention")
    return [item for item in theirs if item.state in states and item.id < stop.id]
