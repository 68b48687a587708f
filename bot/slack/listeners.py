"""Bolt listeners. Each stores what happened and returns; only then is Slack acknowledged."""

import asyncio
import logging
import re
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import structlog
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult
from sqlalchemy import bindparam, select
from sqlalchemy.exc import IntegrityError

from bot.engine.dispatch import STORAGE_ERRORS, STORAGE_METADATA
from bot.errors import SaysoError
from bot.slack.api import Slack
from bot.store.tables import Card, InboxItem, InboxKind, Json, Run, SharedPage, Thread
from bot.store.threads import Threads, thread_id

log = structlog.get_logger()

_HUMAN_SUBTYPES = (None, "file_share", "thread_broadcast")
_KEPT_FIELDS = ("ts", "text", "files", "attachments")
_BUTTON_TARGETS: dict[str, type[Card | Run | SharedPage]] = {"card": Card, "run": Run, "share": SharedPage}
_STORED = select(InboxItem.id).filter_by(key=bindparam("key"))
_CANNOT_WRITE = ":warning: I cannot write to my database (the disk may be full, or the server unreachable)"
MENTION_NOT_STORED = (
    f"{_CANNOT_WRITE}, so I have not taken this request. Slack offers it to me again for five minutes. If I "
    "have not started by then, mention me again once an operator has fixed it."
)
CLICK_NOT_STORED = (
    f"{_CANNOT_WRITE}, so your click was not recorded. Click again once an operator has fixed it."
)


@dataclass
class Listeners:
    slack: Slack
    threads: Threads
    show_home: Callable[[str], Awaitable[None]]
    count_event: Callable[[str], None]
    _background: set[asyncio.Task[None]] = field(default_factory=set)
    _told_not_stored: deque[str] = field(default_factory=lambda: deque(maxlen=1000))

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
            self._say("reactions.add", channel=channel, timestamp=ts, name="eyes")
        kept = {name: event[name] for name in _KEPT_FIELDS if name in event}
        kept["external"] = bool(body.get("is_ext_shared_channel"))
        root = event.get("thread_ts") or ts
        new = Thread(id=thread_id(channel, root), channel=channel, ts=root, worker=self.threads.worker)
        key = f"{channel}:{ts}"
        try:
            await self._store(new.id, key, "mention", event["user"], kept, new)
        except STORAGE_ERRORS:
            if key not in self._told_not_stored:
                self._told_not_stored.append(key)
                self._say(
                    "chat.postMessage",
                    channel=channel,
                    thread_ts=root,
                    text=MENTION_NOT_STORED,
                    metadata=STORAGE_METADATA,
                )
            raise  # with no acknowledgement, Slack sends it again

    async def on_click(self, ack: AsyncAck, body: Json, action: Json) -> None:
        user, place = body["user"]["id"], body.get("container") or {}
        try:
            await self._store_click(user, action, place)
        except STORAGE_ERRORS:
            channel, root = place.get("channel_id"), place.get("thread_ts")
            self._say("chat.postEphemeral", channel=channel, thread_ts=root, user=user, text=CLICK_NOT_STORED)
            raise
        await ack()

    async def _store_click(self, user: str, action: Json, place: Json) -> None:
        value = str(action.get("value", ""))
        if table := _BUTTON_TARGETS.get(value.partition("_")[0]):
            async with self.threads.database.read(by_key=True) as session:
                thread = await session.scalar(select(table.thread_id).where(table.id == value))
            if thread:
                key = f"{user}:{action.get('action_ts')}:{action['action_id']}:{value}"
                click = {
                    "button": action["action_id"],
                    "value": value,
                    "channel": place.get("channel_id"),
                    "message": place.get("message_ts"),
                }
                await self._store(thread, key, "click", user, click)

    async def on_home(self, event: Json) -> None:
        if event.get("tab") == "home":
            self._in_background(self.show_home(event["user"]))

    async def on_other(self) -> None:
        """An event with no listener would go unacknowledged, and Slack would send it again."""

    async def _store(
        self, id: str, key: str, kind: InboxKind, user: str, body: Json, new: Thread | None = None
    ) -> None:
        async def store() -> None:
            async with self.threads.change(id, new=new, urgent=True) as change:
                if await change.session.scalar(_STORED, {"key": key}) is None:
                    change.session.add(InboxItem(key=key, thread_id=id, kind=kind, user=user, body=body))
                    await self.threads.adopt_if_orphaned(change)
                    change.schedule("attend")
                    self.count_event(kind)

        try:
            await store()
        except IntegrityError:  # another delivery made the thread at the same moment
            new = None
            await store()

    def _say(self, method: str, **arguments: Any) -> None:
        self._in_background(self.slack.call(method, **arguments))

    def _in_background(self, work: Awaitable[object]) -> None:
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
