"""Bolt listeners. Each stores what happened and returns; only then is Slack acknowledged."""

import asyncio
import logging
import re
from collections import deque
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Any, Protocol

import structlog
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult

from bot.chat.requests import Alert, Click, Request
from bot.errors import SaysoError
from bot.inbox import Inbox
from bot.slack.api import Slack
from bot.slack.delivery import CANNOT_WRITE, STORAGE_METADATA
from bot.slack.home import Home
from bot.slack.modals import OPENERS, PAGERS, Modals, submitted
from bot.slack.text import message_text
from bot.store import STORAGE_ERRORS
from bot.store.tables import Json

log = structlog.get_logger()

_HUMAN_SUBTYPES = (None, "file_share", "thread_broadcast")
MENTION_NOT_STORED = (
    f"{CANNOT_WRITE}, so I have not taken this request. Slack offers it to me again for five minutes. If I "
    "have not started by then, mention me again once an operator has fixed it."
)
CLICK_NOT_STORED = (
    f"{CANNOT_WRITE}, so your click was not recorded. Click again once an operator has fixed it."
)


class AlertTriggers(Protocol):
    def listens_to(self, channel: str, bot: str) -> bool: ...

    async def receive(self, alert: Alert) -> None: ...


@dataclass
class Listeners:
    slack: Slack
    inbox: Inbox
    home: Home
    alerts: AlertTriggers
    modals: Modals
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
        app.view(re.compile(".*"))(self.on_form)
        return app

    async def on_message(self, event: Json, body: Json) -> None:
        if self._is_alert(event):
            files, external = event.get("files") or (), bool(body.get("is_ext_shared_channel"))
            text = message_text(event, {})
            await self.alerts.receive(
                Alert(event["channel"], event["bot_id"], event["ts"], text, files, external)
            )
            return
        is_direct = event.get("channel_type") == "im"
        is_mention = event["type"] == "app_mention" or f"<@{self.slack.identity.user_id}" in event.get(
            "text", ""
        )
        if not (is_direct or is_mention) or not await self._is_from_a_person(event):
            return
        channel, ts = event["channel"], event["ts"]
        gets_reaction = event["type"] == "app_mention" or event.get("channel_type") in ("im", "mpim")
        if gets_reaction and not event.get("edited"):
            self._say("reactions.add", channel=channel, timestamp=ts, name="eyes")
        root, key = event.get("thread_ts") or ts, f"{channel}:{ts}"
        request = Request(
            key,
            event["user"],
            event.get("text", ""),
            event.get("files") or (),
            ts=ts,
            attachments=event.get("attachments") or (),
            external=bool(body.get("is_ext_shared_channel")),
        )
        try:
            await self.inbox.receive(channel, root, request)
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

    async def _is_from_a_person(self, event: Json) -> bool:
        """What an app posts in a person's name has a `bot_id` too. If Slack cannot say, it sends it again."""
        if not event.get("user") or event.get("subtype") not in _HUMAN_SUBTYPES or self.slack.is_own(event):
            return False
        return not (event.get("bot_id") and (await self.slack.person(event["user"])).is_bot)

    def _is_alert(self, event: Json) -> bool:
        is_new = event["type"] == "message" and event.get("subtype") in (None, "bot_message", "file_share")
        is_top_level = event.get("thread_ts") in (None, event.get("ts"))
        is_listed = self.alerts.listens_to(event.get("channel", ""), event.get("bot_id") or "")
        return is_new and is_top_level and is_listed and not self.slack.is_own(event)

    async def on_click(self, ack: AsyncAck, body: Json, action: Json) -> None:
        user, place = body["user"]["id"], body.get("container") or {}
        button, value = action["action_id"], str(action.get("value", ""))
        key = f"{user}:{action.get('action_ts')}:{button}:{value}"
        click = Click(key, user, button, value, place.get("channel_id"), place.get("message_ts"))
        try:
            if button in OPENERS:
                self._in_background(self.modals.open(click, body["trigger_id"], place.get("thread_ts")))
            elif button in PAGERS:
                self._in_background(self.modals.turn_page(body["view"], value))
            else:
                await self.inbox.receive_click(click)
        except STORAGE_ERRORS:
            channel, root = place.get("channel_id"), place.get("thread_ts")
            self._say("chat.postEphemeral", channel=channel, thread_ts=root, user=user, text=CLICK_NOT_STORED)
            raise
        await ack()

    async def on_form(self, ack: AsyncAck, body: Json) -> None:
        """If it cannot be stored it is not acknowledged, and Slack keeps the form open with its text."""
        await self.inbox.receive_click(submitted(body))
        await ack()

    async def on_home(self, event: Json) -> None:
        if event.get("tab") == "home":
            self._in_background(self.home.show(event["user"]))

    async def on_other(self) -> None:
        """An event with no listener would go unacknowledged, and Slack would send it again."""

    def _say(self, method: str, **arguments: Any) -> None:
        self._in_background(self.slack.send(method, **arguments))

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
