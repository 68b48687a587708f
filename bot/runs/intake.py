"""Bringing requests to the model: with the thread's other messages as context, and with their files."""

import base64
import html
import posixpath
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from agent.messages import Image, UserMessage
from agent.models import Model
from bot.chat.files import safe_name
from bot.chat.markup import escape
from bot.chat.quoting import notice, quote_context, without_tags
from bot.chat.requests import Request
from bot.chat.service import Chat, SlackError
from bot.errors import SaysoError
from bot.runs.links import Links
from bot.store import blobs, mail
from bot.store.tables import InboxItem, Json
from bot.tools.active import ActiveRun
from bot.workspace.lifecycle import UPLOADS, upload_path

T = TypeVar("T")

MAX_CONTEXT_CHARS = 60_000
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
    chat: Chat
    model: Model
    links: Links

    async def hear(self, items: Sequence[InboxItem]) -> None:
        """Adds them to the conversation and marks them heard, in one transaction."""
        active, newest = self.active, items[-1].body["ts"]
        try:
            history, gap = await self._from_slack(lambda: self._history(newest)), ""
        except SlackError as error:
            history, gap = [], f"{UNREADABLE} {error}"
        transcript = await self.chat.transcript([*map(Request.of, items)], history)
        files = await self._fetch(transcript.files)
        linked = await self.links.read(active, [*map(Request.of, items)])
        author = html.escape(await self.chat.name(active.run.requester))
        requests = [
            f'<request from="{author}">{text or "(no text)"}</request>' for text in transcript.requests
        ]
        context = quote_context(transcript.context, min(MAX_CONTEXT_CHARS, self.model.context_window))
        listing = "\n".join(["Files from the thread:", *files.lines]) if files.lines else ""
        text = "\n\n".join(
            filter(None, [gap and notice(gap), context, linked.text, *requests, without_tags(listing)])
        )
        async with active.change() as change:
            for item in items:
                (await change.session.get_one(InboxItem, item.id)).state = "heard"
            if not gap:
                change.thread.read_to = max(change.thread.read_to, newest, key=float)
            for problem in filter(None, [gap, *files.problems]):
                active.outbox.say(change, f":warning: {escape(problem)}")
            active.run.heard = True
            active.conversation.append(UserMessage(text, (*files.images, *linked.images)))

    async def _from_slack(self, read: Callable[[], Awaitable[T]]) -> T:
        async def unless_stopped() -> T:
            async with self.active.interrupt.during(repeatable=True):
                return await read()

        return await self.active.patiently(unless_stopped)

    async def _history(self, before: str) -> list[Json]:
        """Requests are left out: they reach the model as requests."""
        if before == self.active.thread.ts:
            return []
        async with self.active.claim.read() as session:
            requests = await mail.request_keys(session, self.active.thread.id)
        return await self.chat.history(self.active.thread, before, requests)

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
            if media_type and self.model.takes_images and len(data) <= min(MAX_IMAGE_BYTES, room):
                result.images.append(Image(media_type, base64.b64encode(data).decode()))
                room, shown = room - len(data), ", shown to you"
            elif media_type:
                shown = ", an image that you cannot see"
                why = TOO_LARGE_TO_SHOW if self.model.takes_images else "this model does not take images"
                name = posixpath.basename(path)
                result.problems.append(f"I have the file {name}, but cannot look at it: {why}.")
            result.lines.append(f"- {path} ({len(data):,} bytes{shown})")
        return result

    async def _store(self, file: Json) -> tuple[str, bytes]:
        active = self.active
        most = active.policy.limits.max_file_mb * 2**20
        name, data = await self._from_slack(lambda: self.chat.download(file, most))
        box = await active.box()
        async with active.claim.change() as change:
            name = safe_name(name)
            if await blobs.get(change.session, active.thread.id, UPLOADS + name) not in (None, data):
                taken = await blobs.names(change.session, active.thread.id, UPLOADS)
                name = safe_name(name, [other.removeprefix(UPLOADS) for other in taken])
            await blobs.put(change.session, active.thread.id, UPLOADS + name, data)
        await box.sandbox.upload(upload_path(box, name), data)
        return upload_path(box, name), data


def _image_type(data: bytes) -> str | None:
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next((media_type for magic, media_type in _IMAGE_TYPES.items() if data.startswith(magic)), None)
