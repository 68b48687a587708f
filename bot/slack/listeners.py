"""Bolt listeners. Each stores what happened and returns; only then is Slack acknowledged."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import structlog
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from bot.errors import SaysoError
from bot.slack.api import Slack
from bot.store.tables import Card, InboxItem, InboxKind, Json, Run, SharedPage, Thread
from bot.store.threads import Threads, thread_id

log = structlog.get_logger()

_HUMAN_SUBTYPES = (None, "file_share", "thread_broadcast")
_KEPT_FIELDS = ("ts", "text", "files", "attachments")
_BUTTON_TARGETS: dict[str, type[Card | Run | SharedPage]] = {"card": Card, "run": Run, "share": SharedPage}


@dataclass
class Listeners:
    slack: Slack
    threads: Threads
    show_home: Callable[[str], Awaitable[None]]
    count_event: Callable[[str], None]
    _background: set[asyncio.Task[None]] = field(default_factory=set)

    def app(self, signing_secret: str) -> AsyncApp:
        quiet = logging.getLogger("slack_bolt")
        quiet.setLevel(logging.ERROR)  # it warns, wrongly, that SLACK_BOT_TOKEN goes unused
        app = AsyncApp(
            name="sayso",  # without one, Bolt spends a second walking the stack
            client=self.slack.client,
            signing_secret=signing_secret or "unused in Socket Mode",
            authorize=lambda: self._authorize(),  # Bolt cannot inspect a bound method here
            logger=quiet,
            process_before_response=True,
        )
        app.event("app_mention")(self.on_message)
        app.event("message")(self.on_message)
        app.event("app_home_opened")(self.on_home)
        app.event(re.compile(".*"))(self.on_other)
        app.action(re.compile(".*"))(self.on_click)
        return app

    async def on_message(self, event: Json, body: Json) -> None:
        is_direct = event.get("channel_type") == "im"
        is_mention = event["type"] == "app_mention" or f"<@{self.slack.identity.user_id}" in event.get(
            "text", ""
        )
        is_human = event.get("user") and not event.get("bot_id") and event.get("subtype") in _HUMAN_SUBTYPES
        if not is_human or not (is_direct or is_mention):
            return
        channel, ts = event["channel"], event["ts"]
        if (is_direct or event["type"] == "app_mention") and not event.get("edited"):
            self._in_background(self._react(channel, ts))
        kept = {name: event[name] for name in _KEPT_FIELDS if name in event}
        kept["external"] = bool(body.get("is_ext_shared_channel"))
        root = event.get("thread_ts") or ts
        new = Thread(id=thread_id(channel, root), channel=channel, ts=root, worker=self.threads.worker)
        await self._store(new.id, f"{channel}:{ts}", "mention", event["user"], kept, new)

    async def on_click(self, ack: AsyncAck, body: Json, action: Json) -> None:
        user, value = body["user"]["id"], str(action.get("value", ""))
        if table := _BUTTON_TARGETS.get(value.partition("_")[0]):
            async with self.threads.database.read() as session:
                thread = await session.scalar(select(table.thread_id).where(table.id == value))
            if thread:
                key = f"{user}:{action.get('action_ts')}:{action['action_id']}:{value}"
                await self._store(thread, key, "click", user, {"button": action["action_id"], "value": value})
        await ack()

    async def on_home(self, event: Json) -> None:
        if event.get("tab") == "home":
            self._in_background(self.show_home(event["user"]))

    async def on_other(self) -> None:
        """An event with no listener would go unacknowledged, and Slack would send it again."""

    async def _store(
        self, id: str, key: str, kind: InboxKind, user: str, body: Json, new: Thread | None = None
    ) -> None:
        async def store() -> None:
            async with self.threads.change(id, new=new) as change:
                if await change.session.scalar(select(InboxItem.id).filter_by(key=key)) is None:
                    change.session.add(InboxItem(key=key, thread_id=id, kind=kind, user=user, body=body))
                    await self.threads.adopt_if_orphaned(change)
                    change.schedule("attend")
                    self.count_event(kind)

        try:
            await store()
        except IntegrityError:  # another delivery made the thread at the same moment
            new = None
            await store()

    async def _react(self, channel: str, ts: str) -> None:
        await self.slack.call("reactions.add", channel=channel, timestamp=ts, name="eyes")

    def _in_background(self, work: Awaitable[None]) -> None:
        async def best_effort() -> None:
            try:
                await work
            except SaysoError as error:
                log.info("a courtesy call to Slack failed", cause=str(error))

        task = asyncio.create_task(best_effort())
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    async def _authorize(self) -> AuthorizeResult:
        me = self.slack.identity
        return AuthorizeResult(
            enterprise_id=me.enterprise_id,
            team_id=me.team_id,
            bot_user_id=me.user_id,
            bot_id=me.bot_id,
            bot_token=self.slack.client.token,
        )
