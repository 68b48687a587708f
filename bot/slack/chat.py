"""Reading a thread and moving its files: the rest of `bot.chat.service.Chat`."""

from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import asdict

import aiohttp

from bot.chat.requests import Request
from bot.chat.service import SlackError, Transcript
from bot.slack.api import Slack
from bot.slack.blocks import section
from bot.slack.downloads import download
from bot.slack.text import mentioned_users, message_text, plain_request
from bot.store.tables import Json, Thread

MAX_NAMES = 50


class SlackChat(Slack):
    def plain(self, request: Request) -> str:
        return plain_request(request.text, self.identity.user_id, {})

    async def history(self, thread: Thread, before: str, skip: Collection[str]) -> list[Json]:
        return [
            message
            async for message in self.messages(thread.channel, thread.ts, thread.read_to)
            if float(thread.read_to) < float(message["ts"]) < float(before)
            and f"{thread.channel}:{message['ts']}" not in skip
            and not self.is_own(message)
        ]

    async def transcript(self, requests: Sequence[Request], history: Sequence[Json]) -> Transcript:
        newest_first = [
            *(asdict(request) | {"user": request.person} for request in requests),
            *reversed(history),
        ]
        ids = (id for each in newest_first for id in (each.get("user"), *mentioned_users(each)) if id)
        names = {id: await self.name(id) for id in list(dict.fromkeys(ids))[:MAX_NAMES]}
        forwarded = [
            {"user": r.person, "attachments": list(r.attachments)} for r in requests if r.attachments
        ]
        holders = (holder for each in newest_first for holder in (each, *each.get("attachments", ())))
        return Transcript(
            [plain_request(request.text, self.identity.user_id, names) for request in requests],
            [(_speaker(message, names), message_text(message, names)) for message in [*history, *forwarded]]
            + [(author, text) for request in requests for author, text in request.quoted],
            list({file.get("id"): file for holder in holders for file in holder.get("files") or ()}.values()),
        )

    async def speaker_since(self, thread: Thread, since: float) -> str | None:
        async for message in self.messages(thread.channel, thread.ts, f"{since:.6f}"):
            is_to_us = f"<@{self.identity.user_id}" in message.get("text", "") or thread.channel.startswith(
                "D"
            )
            if float(message["ts"]) > since and not (message.get("bot_id") or is_to_us):
                return str(message.get("user"))
        return None

    async def open_thread(
        self, channel: str, mrkdwn: str, key: str, unless_posted_since: float | None = None
    ) -> str:
        metadata = {"event_type": "sayso_notice", "event_payload": {"key": key}}
        if unless_posted_since:
            async for message in self.messages(channel, None, f"{unless_posted_since - 300:.6f}"):
                if self.is_own(message) and message.get("metadata") == metadata:
                    return str(message["ts"])
        posted = await self.call(
            "chat.postMessage",
            channel=channel,
            text=mrkdwn,
            blocks=[section(mrkdwn)],
            metadata=metadata,
            unfurl_links=False,
            unfurl_media=False,
        )
        return str(posted["ts"])

    async def download(self, file: Json, max_bytes: int) -> tuple[str, bytes]:
        if file.get("file_access") == "check_file_info":
            file = (await self.read("files.info", file=file["id"]))["file"]
        token, api_url = self.client.token or "", self.client.base_url
        data = await download(self.http, file, token=token, api_url=api_url, max_bytes=max_bytes)
        return file.get("name") or file["id"], data

    async def stage_file(self, name: str, data: bytes) -> str:
        slot = await self.read("files.getUploadURLExternal", filename=name, length=len(data))
        try:
            timeout = aiohttp.ClientTimeout(total=300)
            async with self.http.post(slot["upload_url"], data=data, timeout=timeout) as response:
                response.raise_for_status()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise SlackError("file upload", "unreachable") from error
        return str(slot["file_id"])

    async def share_file(self, thread: Thread, id: str, name: str) -> None:
        files = [{"id": id, "title": name}]
        await self.call(
            "files.completeUploadExternal", files=files, channel_id=thread.channel, thread_ts=thread.ts
        )

    async def file_link(self, id: str) -> str:
        try:
            return str((await self.read("files.info", file=id))["file"].get("permalink", ""))
        except SlackError:
            return ""

    async def shared_files(self, thread: Thread) -> AsyncIterator[Json]:
        async for message in self.messages(thread.channel, thread.ts):
            for file in message.get("files", ()) if self.is_own(message) else ():
                yield file


def _speaker(message: Json, names: dict[str, str]) -> str:
    user = message.get("user", "")
    if message.get("bot_id"):
        name = message.get("username") or (message.get("bot_profile") or {}).get("name") or names.get(user)
        return f"{name or 'An app'} (bot)"
    return names.get(user, user or "Someone")
