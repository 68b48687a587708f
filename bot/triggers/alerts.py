"""Triggers with `from_bot`: each new alert gets an investigation in its own thread."""

import hashlib
import re
import time
from dataclasses import dataclass

from bot.chat.markup import escape, inline_code
from bot.chat.messages import Message
from bot.chat.outbox import Outbox
from bot.chat.requests import Alert, Request
from bot.chat.wording import count, moment
from bot.config import PolicyFile
from bot.config.triggers import Trigger
from bot.inbox import Inbox
from bot.store import Session, triggers
from bot.store.tables import Firing, Thread
from bot.store.threads import Threads, thread_id

HOUR = 3600
# What differs between repeats of one alert: counts, times, ids and the queries of links. Not `db-2`.
_VARYING = re.compile(r"\?\S+|\b[0-9a-f][0-9a-f-]{11,}\b|(?<![\w-])\d[\w:.,+-]*")


@dataclass(frozen=True)
class Alerts:
    threads: Threads
    policy: PolicyFile
    inbox: Inbox
    outbox: Outbox

    def listens_to(self, channel: str, bot: str) -> bool:
        return self._trigger_for(channel, bot) is not None

    async def receive(self, alert: Alert) -> None:
        """Before Slack is acknowledged. A second delivery finishes whatever the first did not."""
        if (name := self._trigger_for(alert.channel, alert.bot)) is None:
            return
        trigger = self.policy.current.triggers[name]
        async with self.threads.database.transaction(urgent=True) as session:
            if (await triggers.lock(session, name, trigger.digest)).paused_because:
                return
            firing = await session.get(Firing, alert.key) or await _sort(session, name, trigger, alert)
            session.add(firing)
        if firing.outcome == "started":
            quoted = [("The alert", alert.text)]
            request = Request(
                alert.key,
                trigger.owner,
                escape(trigger.prompt),
                alert.files,
                "alert",
                alert.ts,
                external=alert.external,
                quoted=quoted,
            )
            await self.inbox.receive(alert.channel, alert.ts, request)
        else:
            await self._count(firing, trigger)

    def _trigger_for(self, channel: str, bot: str) -> str | None:
        defined = self.policy.current.triggers.items()
        return next((name for name, each in defined if (each.channel, each.from_bot) == (channel, bot)), None)

    async def _count(self, firing: Firing, trigger: Trigger) -> None:
        """In one message of the thread that stands for them."""
        id = firing.thread_id or ""
        async with self.threads.database.read() as session:
            if await session.get(Thread, id) is None:  # its own alert is still being stored
                return
        async with self.threads.change(id, urgent=True) as change:
            alike = await triggers.firings(
                change.session, firing.trigger, 0, thread_id=id, outcome=firing.outcome
            )
            text = f"This alert has repeated {count(len(alike), 'time')}, last {moment(firing.at)}."
            if firing.outcome == "capped":
                text = (
                    f":warning: <@{trigger.owner}> {inline_code(firing.trigger)} has reached its limit of "
                    f"{count(trigger.max_per_hour, 'investigation')} an hour, so I have passed over "
                    f"{count(len(alike), 'later alert')}. Mention me on one to have it looked into."
                )
            await self.threads.adopt_if_orphaned(change)
            await self.outbox.put(change, firing.outcome, Message("notice", text))


async def _sort(session: Session, name: str, trigger: Trigger, alert: Alert) -> Firing:
    """A repeat within an hour of the last is folded into its thread. Past the hourly limit, none starts."""
    fingerprint = hashlib.sha256(_VARYING.sub("#", alert.text.lower()).encode(errors="replace")).hexdigest()
    firing = Firing(key=alert.key, trigger=name, outcome="started", fingerprint=fingerprint)
    same = await triggers.firings(session, name, time.time() - HOUR, fingerprint=fingerprint)
    started = await triggers.firings(session, name, time.time() - HOUR, outcome="started")
    if earlier := next((each for each in same if each.outcome != "capped"), None):
        firing.outcome, firing.thread_id = "folded", earlier.thread_id
    elif len(started) >= trigger.max_per_hour:
        firing.outcome, firing.thread_id = "capped", started[0].thread_id
    else:
        firing.thread_id = thread_id(alert.channel, alert.ts)
    return firing
