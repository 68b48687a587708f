"""Sending a file to the thread."""

import hashlib
from dataclasses import dataclass

import aiohttp
from sqlalchemy import select

from bot.gate.mutation import Evidence, Fence, Mutation
from bot.slack.api import Slack, SlackError
from bot.store.tables import Permit
from bot.store.threads import Claim
from policies.actions import Upload


def upload_action(name: str, data: bytes) -> Upload:
    return Upload(name, len(data), hashlib.sha256(data).hexdigest())


@dataclass(frozen=True)
class SendFile(Mutation):
    slack: Slack
    claim: Claim
    name: str
    data: bytes

    @property
    def action(self) -> Upload:
        return upload_action(self.name, self.data)

    async def apply(self, fence: Fence) -> Evidence:
        slot = await self.slack.read("files.getUploadURLExternal", filename=self.name, length=len(self.data))
        try:
            timeout = aiohttp.ClientTimeout(total=300)
            async with self.slack.http.post(slot["upload_url"], data=self.data, timeout=timeout) as response:
                response.raise_for_status()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise SlackError("file upload", "unreachable") from error
        await fence()
        await self.slack.call(
            "files.completeUploadExternal",
            files=[{"id": slot["file_id"], "title": self.name}],
            channel_id=self.claim.thread.channel,
            thread_ts=self.claim.thread.ts,
        )
        return {"file_id": slot["file_id"]}

    async def find(self) -> Evidence | None:
        """It is the bot's file of this name and size that no earlier receipt accounts for."""
        thread, me = self.claim.thread, self.slack.identity
        async with self.claim.read() as session:
            earlier = await session.scalars(
                select(Permit.evidence).filter_by(thread_id=thread.id, kind="upload")
            )
            known = {evidence.get("file_id") for evidence in earlier}
        async for message in self.slack.messages(thread.channel, thread.ts):
            if message.get("user") == me.user_id or message.get("bot_id") == me.bot_id:
                for file in message.get("files", ()):
                    if (file.get("name"), file.get("size")) == (self.name, len(self.data)) and file[
                        "id"
                    ] not in known:
                        return {"file_id": file["id"]}
        return None
