"""Bringing mentions to the model: with the thread's other messages as context, and with their files."""

import base64
import html
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import select, update

from agent.messages import Image, UserMessage
from bot.errors import SaysoError
from bot.runs.active import ActiveRun
from bot.runs.workspace import UPLOADS, upload_path
from bot.slack.api import SlackError
from bot.slack.downloads import download, safe_name
from bot.slack.text import (
    escape,
    mentioned_users,
    message_text,
    notice,
    plain_request,
    quote_context,
    without_tags,
)
from bot.store import blobs
from bot.store.tables import InboxItem, Json

MAX_CONTEXT_CHARS = 60_000
MAX_NAMES = 50
MAX_FILES = 10
MAX_IMAGE_BYTES = 3_500_000  # providers take 5 MB of base64
MAX_IMAGES_BYTES = 10_000_000  # for one request
TOO_LARGE_TO_SHOW = (
    f"an image may have {MAX_IMAGE_BYTES / 1e6:g} MB, and those of one request {MAX_IMAGES_BYTES / 1e6:g} MB"
)
UNREADABLE = "I could not read this thread's other messages, so I have only the request to go on."
_IMAGE_TYPES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}


@dataclass
class _Files:
    lines: list[str] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Intake:
    active: ActiveRun
    takes_images: bool
    context_window: int

    async def hear(self, mentions: Sequence[InboxItem]) -> None:
        """Adds them to the conversation and marks them heard, in one transaction."""
        active, slack = self.active, self.active.services.slack
        newest = mentions[-1].body["ts"]
        try:
            async with active.interrupt.during(repeatable=True):
                others, gap = await self._other_messages(newest), ""
        except SlackError as error:
            others, gap = [], f"{UNREADABLE} {error}"
        bodies = [mention.body for mention in mentions]
        names = await self._names([*bodies, *reversed(others)])
        forwarded = [
            {"user": m.user, "attachments": m.body["attachments"]}
            for m in mentions
            if m.body.get("attachments")
        ]
        entries = [
            (_speaker(message, names), message_text(message, names)) for message in [*others, *forwarded]
        ]
        files = await self._fetch(_files_in([*bodies, *reversed(others)]))
        author = html.escape(await slack.name(active.run.requester))
        typed = [plain_request(body.get("text", ""), slack.identity.user_id, names) for body in bodies]
        requests = [f'<request from="{author}">{text or "(no text)"}</request>' for text in typed]
        context = quote_context(entries, min(MAX_CONTEXT_CHARS, self.context_window))
        listing = "\n".join(["Files from the thread:", *files.lines]) if files.lines else ""
        text = "\n\n".join(filter(None, [gap and notice(gap), context, *requests, without_tags(listing)]))
        async with active.change() as change:
            heard = update(InboxItem).where(InboxItem.id.in_([mention.id for mention in mentions]))
            await change.session.execute(heard.values(state="heard"))
            if not gap:
                change.thread.read_to = max(change.thread.read_to, newest, key=float)
            for problem in filter(None, [gap, *files.problems]):
                active.services.outbox.say(change, f":warning: {escape(problem)}")
            active.run.memo = active.run.memo | {"heard": True}
            active.conversation.append(UserMessage(text, tuple(files.images)))

    async def _other_messages(self, up_to: str) -> list[Json]:
        """What people and other bots wrote since the model last looked. Requests reach it as requests."""
        thread, slack = self.active.thread, self.active.services.slack
        if up_to == thread.ts:
            return []
        requests = select(InboxItem.key).where(InboxItem.thread_id == thread.id, InboxItem.state != "done")
        async with self.active.claim.read() as session:
            keys = set(await session.scalars(requests))
        return [
            message
            async for message in slack.messages(thread.channel, thread.ts, thread.read_to)
            if float(thread.read_to) < float(message["ts"]) < float(up_to)
            and f"{thread.channel}:{message['ts']}" not in keys
            and message.get("bot_id") != slack.identity.bot_id
            and message.get("user") != slack.identity.user_id
        ]

    async def _names(self, messages: Sequence[Json]) -> dict[str, str]:
        ids = [self.active.run.requester]
        for message in messages:
            ids += [*filter(None, [message.get("user")]), *mentioned_users(message)]
        return {id: await self.active.services.slack.name(id) for id in list(dict.fromkeys(ids))[:MAX_NAMES]}

    async def _fetch(self, files: Sequence[Json]) -> _Files:
        result, room = _Files(), MAX_IMAGES_BYTES
        if len(files) > MAX_FILES:
            result.problems.append(
                f"I took {MAX_FILES} of {len(files)} files, the most for one request. Send more "
                "as an archive."
            )
        for file in files[:MAX_FILES]:
            try:
                path, data = await self._store(file)
            except SaysoError as error:
                result.problems.append(str(error))
                result.lines.append(f"- not available: {error}")
                continue
            media_type, shown = _image_type(data), ""
            if media_type and self.takes_images and len(data) <= min(MAX_IMAGE_BYTES, room):
                result.images.append(Image(media_type, base64.b64encode(data).decode()))
                room, shown = room - len(data), ", shown to you"
            elif media_type:
                shown = ", an image that you cannot see"
                why = TOO_LARGE_TO_SHOW if self.takes_images else "this model does not take images"
                name = posixpath.basename(path)
                result.problems.append(f"I have the file {name}, but cannot look at it: {why}.")
            result.lines.append(f"- {path} ({len(data):,} bytes{shown})")
        return result

    async def _store(self, file: Json) -> tuple[str, bytes]:
        active, services = self.active, self.active.services
        if file.get("file_access") == "check_file_info":
            file = (await services.slack.read("files.info", file=file["id"]))["file"]
        async with active.interrupt.during(repeatable=True):
            data = await download(
                services.slack.http,
                file,
                token=services.settings.slack_bot_token,
                api_url=services.settings.slack_api_url,
                max_bytes=active.policy.limits.max_file_mb * 2**20,
            )
        box = await active.box()
        async with active.claim.change() as change:
            name = safe_name(file.get("name") or file["id"])
            if await blobs.get(change.session, active.thread.id, UPLOADS + name) not in (None, data):
                taken = await blobs.names(change.session, active.thread.id, UPLOADS)
                name = safe_name(name, [other.removeprefix(UPLOADS) for other in taken])
            await blobs.put(change.session, active.thread.id, UPLOADS + name, data)
        await box.sandbox.upload(upload_path(box, name), data)
        return upload_path(box, name), data


def _files_in(messages: Sequence[Json]) -> list[Json]:
    """Each once, with those of forwarded messages."""
    holders = (holder for message in messages for holder in (message, *message.get("attachments", ())))
    return list({file.get("id"): file for holder in holders for file in holder.get("files") or ()}.values())


def _speaker(message: Json, names: dict[str, str]) -> str:
    user = message.get("user", "")
    if message.get("bot_id"):
        name = message.get("username") or (message.get("bot_profile") or {}).get("name") or names.get(user)
        return f"{name or 'An app'} (bot)"
    return names.get(user, user or "Someone")


def _image_type(data: bytes) -> str | None:
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next((media_type for magic, media_type in _IMAGE_TYPES.items() if data.startswith(magic)), None)
