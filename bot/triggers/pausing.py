"""Pausing a trigger that keeps failing, or whose owner has lost access, and telling its owner."""

from dataclasses import dataclass

import structlog

from bot.chat.markup import escape, inline_code
from bot.chat.outbox import Outbox
from bot.chat.service import Chat, SlackError
from bot.config.triggers import Trigger
from bot.store import Session, triggers
from bot.store.tables import Firing, TriggerState
from bot.store.threads import Threads

log = structlog.get_logger()

MAX_FAILURES = 3
_FAILED = ("failed", "unposted", "capped")


@dataclass(frozen=True)
class Pausing:
    threads: Threads
    outbox: Outbox
    chat: Chat

    async def review(self, name: str, trigger: Trigger, *, check_owner: bool = False) -> None:
        """Pauses it if there is cause."""
        has_left = check_owner and (await self.chat.person(trigger.owner)).is_external
        async with self.threads.database.transaction() as session:
            state = await triggers.lock(session, name, trigger.digest)
            if state.paused_because:
                return
            recent = [
                f
                for f in await triggers.firings(session, name, state.active_since)
                if f.outcome in ("started", "failed")
            ]
            cause = (
                "its owner is no longer a member of the workspace"
                if has_left
                else await _cause(session, recent)
            )
            state.paused_because = cause
        if cause:
            log.warning("a trigger is paused", trigger=name, cause=cause)
            await self._tell(state, trigger, next((f.thread_id for f in recent if f.thread_id), None))

    async def _tell(self, state: TriggerState, trigger: Trigger, thread_id: str | None) -> None:
        text = (
            f":warning: <@{trigger.owner}> I have paused the trigger {inline_code(state.name)}, because "
            f"{escape(state.paused_because)}. Once that is mended, mention me with "
            f"{inline_code(f'resume trigger {state.name}')}. Changing it in sayso.toml resumes it too."
        )
        if thread_id:
            async with self.threads.change(thread_id) as change:
                await self.threads.adopt_if_orphaned(change)
                self.outbox.say(change, text)
            return
        try:
            await self.chat.open_thread(trigger.owner, text, f"paused:{state.name}")
        except SlackError as error:
            log.warning("a paused trigger's owner could not be told", trigger=state.name, cause=str(error))


async def _cause(session: Session, recent: list[Firing]) -> str:
    failures = 0
    for firing in recent:
        ending = "failed" if firing.outcome == "failed" else await triggers.ending_of(session, firing)
        if ending in ("refused", "unlinked"):
            return "its owner has no access to the repository"
        if ending and ending not in _FAILED:
            break
        if (failures := failures + bool(ending)) == MAX_FAILURES:
            last = f" ({recent[0].error.rstrip('.')})" if recent[0].error else ""
            return f"it failed {MAX_FAILURES} times running{last}"
    return ""
