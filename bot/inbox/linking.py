"""Linking a GitHub account by the device flow. Each poll is an inbox item, due by a durable timer."""

import time
from dataclasses import dataclass

from bot.chat.access import Access
from bot.chat.markup import escape
from bot.chat.wording import span
from bot.inbox.item import Handling
from bot.store import mail
from bot.store.tables import InboxItem, User, new_id
from bot.store.threads import Claim
from github_ops import DeviceFlow, Pending, RateLimited, Unavailable

HELD_FOR = 24 * 3600  # an older request is not started behind its author's back


@dataclass(frozen=True)
class Linking:
    flow: DeviceFlow
    access: Access

    async def start(self, handling: Handling) -> None:
        user = handling.item.user
        if login := handling.policy.current.users.get(user):
            await handling.answer(
                f"An operator has already linked you to the GitHub account {escape(login)}."
            )
            return
        code = await self.flow.start()
        async with handling.finish() as change:
            body = {
                "ts": handling.item.body["ts"],
                "device_code": code.device_code,
                "interval": code.interval,
                "expires_at": time.time() + code.expires_in,
            }
            poll = InboxItem(
                key=new_id("link"), thread_id=change.thread.id, kind="link", user=user, body=body
            )
            poll.due_at += code.interval
            change.session.add(poll)
            handling.whisper(
                change,
                f"Open <{code.url}> and enter the code `{code.user_code}` within {span(code.expires_in)}. "
                "Give it to nobody else: I will take whoever enters it to be you.",
            )

    async def poll(self, handling: Handling) -> None:
        body = handling.item.body
        if time.time() > body["expires_at"]:
            await handling.answer(escape(str(await self.flow.expired())))
            return
        try:
            result = await self.flow.poll(body["device_code"], body["interval"])
        except (Unavailable, RateLimited):
            result = Pending(body["interval"])
        async with handling.finish() as change:
            item = handling.item
            if isinstance(result, Pending):
                item.state, item.due_at = "new", time.time() + result.interval
                item.body = body | {"interval": result.interval}
                return
            item.body = {"ts": body["ts"]}
            user = await change.session.get(User, item.user) or User(id=item.user)
            user.github_login, user.github_id = result.login, result.id
            change.session.add(user)
            handling.whisper(change, f"You are linked to the GitHub account {escape(result.login)}.")

    async def release(self, claim: Claim) -> bool:
        """Starts the thread's kept requests whose authors have been linked since, in either way."""
        async with claim.read() as session:
            kept = await mail.received(session, thread_id=claim.thread.id, state="unlinked")
        if linked := [item for item in kept if next_look(item) and await self.access.login(item.user)]:
            async with claim.change() as change:
                for each in linked:
                    item = await change.session.get_one(InboxItem, each.id)
                    item.state, item.run_id = "new", None
        return bool(linked)


def next_look(kept: InboxItem) -> float | None:
    """When to look again whether its author is linked. On a fixed grid, so that timers do not multiply."""
    age = time.time() - kept.due_at
    every = 2 if age < 900 else 30
    return (time.time() // every + 1) * every if age < HELD_FOR else None
