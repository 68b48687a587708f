"""Linking a GitHub account by the device flow. Each poll is an inbox item, due by a durable timer."""

import asyncio
import time
from dataclasses import dataclass

import structlog
from sqlalchemy import select, update

from bot.inbox.item import Handling
from bot.services import Services
from bot.slack.text import escape
from bot.slack.wording import span
from bot.store.tables import InboxItem, User, new_id
from github_ops import DeviceFlow, Pending, RateLimited, Unavailable

log = structlog.get_logger()

WATCH_EVERY = 1.0
HELD_FOR = 24 * 3600  # an older request is not started behind its author's back


@dataclass(frozen=True)
class Linking:
    services: Services
    flow: DeviceFlow

    async def start(self, handling: Handling) -> None:
        user = handling.item.user
        if login := self.services.policy.current.users.get(user):
            await handling.answer(
                f"An operator has already linked you to the GitHub account {escape(login)}."
            )
            await self.release_held()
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
            await handling.answer("The code has expired. Mention me with `link` for a new one.")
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
        await self.release_held()

    async def watch(self) -> None:
        """Starts kept requests as soon as an operator adds their authors to [users]."""
        listed = self.services.policy.current.users
        while True:
            await asyncio.sleep(WATCH_EVERY)
            if (now := self.services.policy.current.users) != listed:
                try:
                    await self.release_held()
                    listed = now
                except Exception as error:
                    log.warning(
                        "kept requests could not be started, and will be tried again", cause=str(error)
                    )

    async def release_held(self) -> None:
        """Starts the kept requests of everyone who has been linked since, in either way."""
        held = select(InboxItem).where(
            InboxItem.state == "unlinked", InboxItem.due_at > time.time() - HELD_FOR
        )
        async with self.services.database.read() as session:
            items = list(await session.scalars(held))
        for item in items:
            if await self.services.access.login(item.user):
                async with self.services.threads.change(item.thread_id) as change:
                    still_held = update(InboxItem).filter_by(id=item.id, state="unlinked")
                    await change.session.execute(still_held.values(state="new", run_id=None))
                    change.schedule("attend")
