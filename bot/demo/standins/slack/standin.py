"""The Slack stand-in, and what people do in it."""

import asyncio
import html
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any, Self

from bot.demo.standins.clock import Clock, until
from bot.demo.standins.faults import Faults
from bot.demo.standins.loopback import serving
from bot.demo.standins.slack.delivery import Delivery
from bot.demo.standins.slack.records import APP, BOT_USER, TEAM, Json, Message, buttons_in
from bot.demo.standins.slack.server import Server
from bot.demo.standins.slack.workspace import Workspace

TYPED = re.compile(
    r"<(?:[@#][A-Z]|![a-z]|https?://)[^<>]*>"
    r"|(?P<url>https?://[^\s<>\"'`]*[^\s<>\"'`.,;:!?)])"
    r"|(?P<character>[&<>])"
)


class SlackStandin(Workspace):
    """Slack on loopback. `scopes` and `events` are what the app was granted; by default, all.

    `awkward` adds what Slack does on a bad day: rate limits, files shared late, and less room in a message.

    async with SlackStandin() as slack:
        slack.add_user("U1", "Sam")
        slack.add_channel("C1", "general")
        ...  # point an app at slack.environment
        asked = await slack.mention("C1", "U1", "hello")
        answer = await slack.until(lambda: slack.thread("C1", asked.ts)[1:])

    What a person does returns once its first delivery is acknowledged or has failed.
    """

    until = staticmethod(until)

    def __init__(
        self,
        *,
        faults: Faults | None = None,
        clock: Clock | None = None,
        scopes: Iterable[str] | None = None,
        events: Iterable[str] | None = None,
        awkward: bool = False,
    ) -> None:
        super().__init__(clock or Clock(), scopes, events)
        self.faults = faults or Faults()
        self.server = Server(self, self.faults)
        if awkward:
            self.server.brief_rate_limits = self.shares_late = True
            self.message_characters = 11_000
        self._payloads: dict[Message, list[Json]] = {}
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self.url = await self._stack.enter_async_context(serving(self.server.application()))
        return self

    async def __aexit__(self, *_: object) -> None:
        self.faults.clear()
        await self._stack.aclose()
        await self.courier.close()

    @property
    def api_url(self) -> str:
        return f"{self.url}/api/"

    @property
    def environment(self) -> dict[str, str]:
        """The settings that point the bot here. Leave out SLACK_APP_TOKEN for HTTP delivery."""
        return {
            "SLACK_API_URL": self.api_url,
            "SLACK_BOT_TOKEN": self.bot_token,
            "SLACK_APP_TOKEN": self.app_token,
            "SLACK_SIGNING_SECRET": self.signing_secret,
        }

    async def say(
        self,
        channel: str,
        user: str,
        text: str,
        *,
        thread_ts: str | None = None,
        files: Mapping[str, bytes | str] | None = None,
        blocks: Sequence[Json] = (),
        attachments: Sequence[Json] = (),
        subtype: str | None = None,
        deliver: bool = True,
        reverse: bool = False,
        through_app: bool = False,
    ) -> Message:
        """Post as a person or another bot. The text is escaped as Slack would, but for markup such as <@U1>.

        A mention is sent as `app_mention`, then as `message`; `reverse` swaps them. With
        `deliver=False` neither is sent until `redeliver`. `through_app` is an app posting in a person's name.
        """
        message = Message(channel, self.new_ts(), user, _typed(text), thread_ts, [*blocks], [*attachments])
        for name, content in (files or {}).items():
            file = self.add_file(name, user, content.encode() if isinstance(content, str) else content)
            file.stub = self.users[user].external
            message.files.append(file)
        message.subtype = subtype or ("file_share" if files else None)
        message.bot_id = f"B{user[1:]}" if self.users[user].bot else "B0RELAY" if through_app else None
        self.store(message)
        events = [*self._mention_events(message), self._event(message)][:: -1 if reverse else 1]
        payloads = [payload for event in events if (payload := self.wrap(self.channels[channel], event))]
        self._payloads[message] = payloads
        if deliver:
            await asyncio.gather(*(self.courier.send("events_api", payload) for payload in payloads))
        return message

    async def mention(self, channel: str, user: str, text: str, **options: Any) -> Message:
        return await self.say(channel, user, f"<@{BOT_USER}> {text}", **options)

    async def dm(self, user: str, text: str, **options: Any) -> Message:
        return await self.say(self.dm_channel(user).id, user, text, **options)

    async def redeliver(self, message: Message) -> list[Delivery]:
        """Send a message's events again, as retries."""
        return await asyncio.gather(
            *(self.courier.send("events_api", each, 1) for each in self._payloads[message])
        )

    async def edit(self, message: Message, text: str) -> None:
        """Replace the whole text. If it mentions the app, `app_mention` fires again."""
        previous = message.json()
        message.text, message.edited = _typed(text), self.new_ts()
        sent = self.announce_change(message, previous)
        for event in self._mention_events(message):
            sent += self.announce(message.channel, {**event, "event_ts": message.edited})
        await asyncio.gather(*sent)

    async def preview(self, message: Message, title: str = "A page") -> None:
        """Slack adds a link's preview."""
        previous = message.json()
        message.attachments = [*message.attachments, {"title": title, "from_url": "https://example.com/"}]
        await asyncio.gather(*self.announce_change(message, previous))

    async def retract(self, message: Message) -> None:
        """Its author deletes a message."""
        self.delete(message)
        event = {"type": "message", "subtype": "message_deleted", "hidden": True, "ts": self.new_ts()}
        await asyncio.gather(*self.announce(message.channel, {**event, "deleted_ts": message.ts}))

    async def open_home(self, user: str, tab: str = "home") -> None:
        event = {"type": "app_home_opened", "user": user, "tab": tab}
        await asyncio.gather(*self.announce(self.dm_channel(user).id, event))

    async def click(
        self, message: Message, button: str | Json, user: str, *, stale: bool = False
    ) -> Delivery:
        """Press a button, by `action_id`. With `stale`, the screen may show the message as it was."""
        if isinstance(button, str):
            states = [*message.history, message.blocks] if stale else [message.blocks]
            buttons = {name: each for blocks in states for name, each in buttons_in(blocks).items()}
            if button not in buttons:
                raise LookupError(f"There is no {button!r} button on {message!r}.")
            button = buttons[button]
        container = {"type": "message", "message_ts": message.ts, "channel_id": message.channel}
        place: Json = {
            "container": container | ({"thread_ts": message.thread_ts} if message.thread_ts else {}),
            "channel": {"id": message.channel, "name": self.channels[message.channel].name},
            "response_url": self.server.response_url(message.channel, user),
        }
        place["container"]["is_ephemeral"] = bool(message.recipient)
        return await self._press(
            button, user, place if message.recipient else {**place, "message": message.json()}
        )

    async def click_home(self, button: str | Json, user: str) -> Delivery:
        view = self.homes[user]
        button = buttons_in(view["blocks"])[button] if isinstance(button, str) else button
        return await self._press(
            button, user, {"container": {"type": "view", "view_id": view["id"]}, "view": view}
        )

    async def click_modal(self, button: str, user: str) -> Delivery:
        modal = self.modals.open[user]
        place = {"container": {"type": "view", "view_id": modal.view["id"]}, "view": modal.view}
        return await self._press(modal.buttons[button], user, place)

    async def submit_modal(self, user: str, text: str) -> Delivery:
        """Type in the open modal and submit it. It closes if the app acknowledges that in time."""
        modal = self.modals.open[user]
        delivery = await self._interact(user, {"type": "view_submission", "view": modal.filled(text)})
        if delivery.acked and self.modals.open.get(user) is modal:
            self.close_modal(user)
        return delivery

    def close_modal(self, user: str) -> None:
        self.modals.open.pop(user, None)

    async def _press(self, button: Json, user: str, place: Json) -> Delivery:
        actions = [{**button, "action_ts": self.new_ts()}]
        return await self._interact(user, {"type": "block_actions", "actions": actions, **place})

    async def _interact(self, user: str, details: Json) -> Delivery:
        person = self.users[user]
        payload = {
            "api_app_id": APP,
            "team": {"id": TEAM, "domain": "sample"},
            "user": {"id": user, "username": person.name.lower(), "team_id": person.team},
            "trigger_id": self.modals.offer(self.new_id("trigger"), user),
        }
        return await self.courier.send("interactive", payload | details)

    def _event(self, message: Message) -> Json:
        author = self.users[message.user]
        foreign = {"user_team": author.team, "source_team": author.team}
        return {
            **message.json(),
            "team": author.team,
            **(foreign if self.channels[message.channel].external else {}),
        }

    def _mention_events(self, message: Message) -> list[Json]:
        if f"<@{BOT_USER}>" not in message.text or self.channels[message.channel].kind in ("im", "mpim"):
            return []
        return [
            {key: value for key, value in self._event(message).items() if key != "subtype"}
            | {"type": "app_mention"}
        ]


def _typed(text: str) -> str:
    """Text as Slack stores what someone typed: escaped, with its links marked."""

    def store(match: re.Match[str]) -> str:
        if match["character"]:
            return html.escape(match[0])
        return (f"<{match[0]}>" if match["url"] else match[0]).replace("&", "&amp;")

    return TYPED.sub(store, text)
