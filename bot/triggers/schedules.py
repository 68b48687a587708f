"""Triggers with a `schedule`. DBOS says when to look; the tables say whether a run is due."""

import time
from dataclasses import dataclass

import structlog

from bot.chat.markup import escape, fit, inline_code
from bot.chat.requests import Request
from bot.chat.service import Chat, SlackError
from bot.config import PolicyFile
from bot.config.triggers import Trigger
from bot.engine.schedules import Schedules
from bot.inbox import Inbox
from bot.store import Database, triggers
from bot.store.tables import Firing
from bot.store.threads import thread_id
from bot.triggers.pausing import Pausing

log = structlog.get_logger()

RETRY_SECONDS = 45  # a firing that has not got its thread by then is taken up again, by any worker


@dataclass
class Scheduled:
    database: Database
    policy: PolicyFile
    chat: Chat
    inbox: Inbox
    pausing: Pausing

    def __post_init__(self) -> None:
        async def on_tick(name: str) -> None:
            if trigger := self.policy.current.triggers.get(name):
                await self._fire_if_due(name, trigger)

        self._schedules = Schedules(on_tick)

    async def keep_up(self) -> None:
        """Follows the policy file, pauses what should be, and catches up on times that were missed."""
        defined = self.policy.current.triggers
        await self._schedules.apply(
            {name: (t.schedule, t.timezone) for name, t in defined.items() if t.schedule}
        )
        async with self.database.transaction() as session:
            await triggers.forget_old(session, list(defined))
        for name, trigger in defined.items():
            try:
                await self.pausing.review(name, trigger)
                if trigger.schedule:
                    await self._fire_if_due(name, trigger)
            except SlackError as error:
                log.warning("a trigger waits for Slack", trigger=name, cause=str(error))

    async def _fire_if_due(self, name: str, trigger: Trigger) -> None:
        """Only the latest time that has passed counts, so those missed during a stop run once."""
        due = trigger.last_due(time.time() + 1)  # a tick may come a little early
        key = f"schedule:{name}:{due:.0f}"
        async with self.database.transaction() as session:
            state = await triggers.lock(session, name, trigger.digest)
            earlier = await session.get(Firing, key)
            is_abandoned = (
                earlier and earlier.outcome == "opening" and earlier.at < time.time() - RETRY_SECONDS
            )
            if state.paused_because or due < state.active_since or (earlier and not is_abandoned):
                return
            firing = await session.merge(Firing(key=key, trigger=name, outcome="opening"))
        await self.pausing.review(name, trigger)
        async with self.database.transaction() as session:
            if (await triggers.lock(session, name, trigger.digest)).paused_because:
                return
        text = (
            f":calendar: {inline_code(name)}, on schedule for <@{trigger.owner}>: {fit(trigger.prompt, 500)}"
        )
        try:
            ts = await self.chat.open_thread(
                trigger.channel, text, key, unless_posted_since=due if earlier else None
            )
        except SlackError as error:
            if error.is_passing:
                raise
            firing.outcome, firing.error = "failed", str(error)
            await self.pausing.tell_unopened(name, trigger, error)
        else:
            request = Request(key, trigger.owner, escape(trigger.prompt), origin="schedule", ts=ts)
            await self.inbox.receive(trigger.channel, ts, request)
            firing.outcome, firing.thread_id = "started", thread_id(trigger.channel, ts)
        async with self.database.transaction() as session:
            await session.merge(firing)
