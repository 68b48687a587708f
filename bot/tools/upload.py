"""Sending a file to the thread, for `attach` or beside a card."""

import asyncio
import hashlib
from dataclasses import dataclass

from tenacity import retry, retry_if_result, stop_after_attempt, wait_exponential

from bot.chat.service import Chat
from bot.gate.mutation import Evidence, PlainMutation
from bot.store import permits
from bot.store.threads import Claim
from policies.actions import Upload

LOOKS = 6  # over eight seconds: Slack shows a file in the thread only some time after it has taken it


async def upload_action(name: str, data: bytes) -> Upload:
    return Upload(name, len(data), (await asyncio.to_thread(hashlib.sha256, data)).hexdigest())


@dataclass
class SendFile(PlainMutation):
    action: Upload
    data: bytes
    chat: Chat
    claim: Claim
    _file_id: str = ""

    async def prepare(self) -> None:
        self._file_id = await self.chat.stage_file(self.action.name, self.data)

    async def apply(self) -> Evidence:
        await self.chat.share_file(self.claim.thread, self._file_id, self.action.name)
        return {"file_id": self._file_id}

    @retry(
        retry=retry_if_result(lambda evidence: evidence is None),
        wait=wait_exponential(multiplier=0.25),
        stop=stop_after_attempt(LOOKS),
        retry_error_callback=lambda _: None,
    )
    async def find(self) -> Evidence | None:
        """It is the bot's file of this name and size that no earlier receipt accounts for."""
        async with self.claim.read() as session:
            earlier = await permits.find(session, thread_id=self.claim.thread.id, kind="upload")
        known = {permit.evidence.get("file_id") for permit in earlier}
        async for file in self.chat.shared_files(self.claim.thread):
            if (file.get("name"), file.get("size")) == (self.action.name, self.action.size) and file[
                "id"
            ] not in known:
                return {"file_id": file["id"]}
        return None
