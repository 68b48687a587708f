"""Pausing a trigger that keeps failing, or whose owner has lost access, and telling its owner."""

from dataclasses import dataclass

import structlog

from bot.chat.markup import escape, inline_code
from bot.chat.outbox import Outbox
from bot.chat.service import Chat, SlackError
from bot.config.triggers import Trigger
from bot.store import Session, triggers
from bot.store.tables import Firing
from bot.store.threads import Threads

log = structlog.get_logger()

MAX_FAILURES = 3
REVIEWED = 50  # of its latest firings, many of which may still wait at a card
_FAILED = ("failed", "unposted", "capped")


@dataclass(frozen=True)
class Pausing:
    threads: Threads
    outbox: Outbox
    chat: Chat

    async def review(self, name: str, trigger: Trigger) -> None:
        """Pauses it if there is cause."""
        is_member = await self._is_member(trigger.owner)
        async with self.threads.database.transaction() as session:
            state = await triggers.lock(session, name, trigger.digest)
            if state.paused_because:
                return
            recent = await triggers.attempts(session, name, state.active_since, REVIEWED)
            cause = await _cause(session, recent) if is_member else "its owner is not in the workspace"
            state.paused_because = cause
        if not cause:
            return
        log.warning("a trigger is paused", trigger=name, cause=cause)
        text = (
            f":warning: <@{trigger.owner}> I have paused the trigger {inline_code(name)}, because "
            f"{escape(cause)}. Once that is mended, mention me with "
            f"{inline_code(f'resume trigger {name}')}. Changing it in sayso.toml resumes it too."
        )
        if not is_member:
            await self._post(trigger.channel, text, name)
        elif thread_id := recent[0].thread_id:
            async with self.threads.change(thread_id) as change:
                await self.threads.adopt_if_orphaned(change)
                self.outbox.say(change, text)
        else:
            await self._post(trigger.owner, text, name)

    async def tell_unopened(self, name: str, trigger: Trigger, error: SlackError) -> None:
        """With no thread, nobody would see that a time was lost."""
        log.warning("a schedule could not post", trigger=name, channel=trigger.channel, cause=str(error))
        text = (
            f":warning: The trigger {inline_code(name)} did not run, because I could not post in "
            f"<#{trigger.channel}> ({trigger.channel}). {escape(str(error))} Invite me to the channel, or "
            "correct its id in sayso.toml."
        )
        await self._post(trigger.owner, text, name)

    async def _is_member(self, user: str) -> bool:
        try:
            person = await self.chat.person(user, recent=True)
        except SlackError as error:
            if error.code == "user_not_found":
                return False
            raise
        return not (person.is_external or person.is_bot)

    async def _post(self, channel: str, text: str, name: str) -> None:
        try:
            await self.chat.open_thread(channel, text, f"trigger:{name}")
        except SlackError as error:
            log.warning("a trigger's owner could not be told", trigger=name, cause=str(error))


async def _cause(session: Session, recent: list[Firing]) -> str:
    failures = 0
    for firing in recent:
        ending = await triggers.ending_of(session, firing)
        if ending in ("refused", "unlinked"):
            return "its owner has no access to the repository"
        if ending and ending not in _FAILED:
            break
        if (failures := failures + bool(ending)) == MAX_FAILURES:
            last = f" ({recent[0].error.rstrip('.')})" if recent[0].error else ""
            return f"it failed {MAX_FAILURES} times running{last}"
    return ""
