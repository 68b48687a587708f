"""One Slack workspace with one app installed: its people, channels, messages and ledgers."""

import asyncio
import itertools
import mimetypes
import secrets
from collections.abc import Iterable

from bot.demo.standins.clock import Clock
from bot.demo.standins.slack.blocks import MESSAGE_CHARACTERS
from bot.demo.standins.slack.delivery import Courier, Delivery
from bot.demo.standins.slack.modals import Modals
from bot.demo.standins.slack.records import (
    APP,
    BOT_USER,
    TEAM,
    Channel,
    File,
    Json,
    Message,
    Ping,
    Refusal,
    User,
)

FAMILIES = ("channels", "groups", "im", "mpim")
SCOPES = (
    "app_mentions:read",
    "chat:write",
    "files:read",
    "files:write",
    "im:write",
    "reactions:write",
    "usergroups:read",
    "users:read",
    *(f"{family}:{verb}" for family in FAMILIES for verb in ("history", "read")),
)
EVENT_SCOPES = {
    "app_mention": "app_mentions:read",
    "app_home_opened": None,
    **{f"message.{family}": f"{family}:history" for family in FAMILIES},
}


class Workspace:
    bot_user = BOT_USER
    team = TEAM

    def __init__(self, clock: Clock, scopes: Iterable[str] | None, events: Iterable[str] | None) -> None:
        self.clock = clock
        self.url = ""
        self.bot_token = "-".join(("xoxb", "1", "2", secrets.token_hex(12)))
        self.app_token = "-".join(("xapp", "1", APP, secrets.token_hex(16)))
        self.signing_secret = secrets.token_hex(16)
        self.scopes = set(SCOPES if scopes is None else scopes)
        self.events = set(EVENT_SCOPES if events is None else events)
        self.courier = Courier(clock, self.signing_secret)
        self.max_page_size = 15
        self.paid_plan = True
        self.uploads_enabled = True
        self.shares_late = False
        """Whether an uploaded file appears only after the app's next call."""
        self.message_characters = MESSAGE_CHARACTERS
        """The limit on a message's blocks together, which Slack does not document."""

        self.users = {BOT_USER: User(BOT_USER, "Sayso", bot=True)}
        self.groups: dict[str, list[str]] = {}
        self.channels: dict[str, Channel] = {}
        self.files: dict[str, File] = {}
        self.homes: dict[str, Json] = {}
        """Each user's App Home view."""
        self.modals = Modals()

        self.messages: list[Message] = []
        """Every message, oldest first, ephemeral ones too."""
        self.uploads: list[File] = []
        """The files that the app has sent."""
        self.pings: list[Ping] = []
        self.unfurls: list[str] = []
        """Links in the app's messages that Slack would have fetched."""
        self.needed_scopes: set[str] = set()
        """The scopes that the app's calls and the events brought to it have needed."""
        self.refusals: list[tuple[str, Json]] = []
        """Each method that was refused, with the answer. Injected faults are not among them."""

        self._ids = itertools.count(1)
        self._last_tick = 0
        self._threads: dict[tuple[str, str], list[Message]] = {}
        self._by_ts: dict[tuple[str, str], Message] = {}

    def add_user(self, id: str, name: str, **traits: bool) -> User:
        """The traits are `User`'s: guest, external, bot, deleted."""
        self.users[id] = User(id, name, **traits)
        return self.users[id]

    def add_channel(
        self, id: str, name: str, *, private: bool = False, external: bool = False, joined: bool = True
    ) -> Channel:
        self.channels[id] = Channel(id, name, "group" if private else "channel", external, joined)
        return self.channels[id]

    def add_group_dm(self, id: str, *members: str) -> Channel:
        self.channels[id] = Channel(id, f"mpdm-{id.lower()}", "mpim", members={*members, BOT_USER})
        return self.channels[id]

    def dm_channel(self, user: str) -> Channel:
        channel = Channel(f"D{user[1:]}", user, "im", self.users[user].external, members={user})
        return self.channels.setdefault(channel.id, channel)

    def add_file(self, name: str, user: str, content: bytes = b"") -> File:
        file_id = self.new_id("F")
        mimetype = mimetypes.guess_type(name)[0] or "application/octet-stream"
        url = f"{self.url}/files-pri/{TEAM}-{file_id}/download"
        self.files[file_id] = File(file_id, name, user, mimetype, url, content)
        return self.files[file_id]

    def thread(self, channel: str, ts: str) -> list[Message]:
        """A message and its replies, ephemeral ones too."""
        return list(self._threads.get((channel, ts), ()))

    def find(self, channel: str, ts: str) -> Message | None:
        return self._by_ts.get((channel, ts))

    def new_id(self, prefix: str) -> str:
        return f"{prefix}{next(self._ids):08d}"

    def new_ts(self) -> str:
        self._last_tick = max(self._last_tick + 1, int(self.clock.now() * 1e6))
        return "{}.{:06d}".format(*divmod(self._last_tick, 10**6))

    def store(self, message: Message) -> Message:
        # As in Slack, a reply to a reply joins its thread, and a reply to nothing lands in the channel.
        parent = self.find(message.channel, message.thread_ts or "")
        message.thread_ts = (parent.thread_ts or parent.ts) if parent else None
        self.messages.append(message)
        self._threads.setdefault((message.channel, message.thread_ts or message.ts), []).append(message)
        if not message.recipient:
            self._by_ts[message.channel, message.ts] = message
        return message

    def delete(self, message: Message) -> None:
        self.messages.remove(message)
        self._threads[message.channel, message.thread_ts or message.ts].remove(message)
        self._by_ts.pop((message.channel, message.ts), None)

    def need(self, scope: str) -> None:
        self.needed_scopes.add(scope)
        if scope not in self.scopes:
            raise Refusal("missing_scope", needed=scope, provided=",".join(sorted(self.scopes)))

    def wrap(self, channel: Channel, event: Json) -> Json | None:
        """An event's payload, if the app would be sent it."""
        name = event["type"]
        if name == "message":
            name, event = f"message.{channel.family}", {**event, "channel_type": channel.kind}
        scope = EVENT_SCOPES[name]
        if name not in self.events or not channel.joined or (scope and scope not in self.scopes):
            return None
        if scope:
            self.needed_scopes.add(scope)
        return {
            "type": "event_callback",
            "team_id": TEAM,
            "api_app_id": APP,
            "event_id": self.new_id("Ev"),
            "event_time": int(self.clock.now()),
            "event": {"event_ts": event.get("ts") or self.new_ts(), **event, "channel": channel.id},
            "authorizations": [{"team_id": TEAM, "user_id": BOT_USER, "is_bot": True}],
            "is_ext_shared_channel": channel.external,
        }

    def announce(self, channel: str, event: Json) -> list[asyncio.Future[Delivery]]:
        payload = self.wrap(self.channels[channel], event)
        return [self.courier.send("events_api", payload)] if payload else []

    def announce_change(self, message: Message, previous: Json) -> list[asyncio.Future[Delivery]]:
        change = {"type": "message", "subtype": "message_changed", "hidden": True, "ts": self.new_ts()}
        return self.announce(
            message.channel, {**change, "message": message.json(), "previous_message": previous}
        )
