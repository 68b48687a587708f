"""Coder's Chats API, request by request. `agent.remote.CoderAgent` builds turns out of these."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

import aiohttp

from agent.coder.client import Coder
from agent.coder.errors import ChatError, CoderError, Unreachable

Json = dict[str, Any]

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
ACTIVE = ("pending", "running", "interrupting", "requires_action")
MAX_FILE = 10 * 1024 * 1024
MEDIA_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".pdf": "application/pdf",
    ".json": "application/json",
    ".csv": "text/csv",
    ".md": "text/markdown",
}


class Organization:
    """Where chats are made, with the models and MCP servers that they may use."""

    def __init__(self, coder: Coder, id: str) -> None:
        self.coder, self.id = coder, id

    @classmethod
    async def find(cls, coder: Coder, name: str | None) -> "Organization":
        """By name or id; else the user's first."""
        if name:
            try:
                return cls(coder, (await coder.get(f"/organizations/{quote(name.strip(), safe='')}"))["id"])
            except CoderError as error:
                if error.status != 404:
                    raise
                raise ChatError(f"This user has no organization {name!r}. Check its name in Coder.") from None
        if ids := (await coder.me())["organization_ids"]:
            return cls(coder, ids[0])
        raise ChatError("This Coder user is in no organization. Ask an administrator to add them to one.")

    async def model_id(self, hint: str) -> str:
        """An exact id or name, else a part of just one name. Never another model in its place."""
        answer = await self.coder.get(f"/organizations/{self.id}/chats/models")
        models = [model for model in answer["models"] or () if model.get("enabled", True)]
        wanted = hint.strip().casefold()
        names = {m["id"]: [m["model"].casefold(), (m.get("display_name") or "").casefold()] for m in models}
        for found in (
            [id for id, known in names.items() if wanted == id or wanted in known],
            [id for id, known in names.items() if wanted.partition(":")[2] == known[0]],
            [id for id, known in names.items() if wanted and any(wanted in name for name in known)],
        ):
            if len(found) == 1:
                return str(found[0])
            if found:
                choices = ", ".join(f"{m['model']} ({m['id']})" for m in models if m["id"] in found)
                raise ChatError(f"{hint!r} fits several of Coder's models. Choose from: {choices}.")
        choices = ", ".join(model["model"] for model in models) or "none"
        raise ChatError(f"Coder Agents has no enabled model {hint!r}. Choose from: {choices}.")

    async def mcp_server_ids(self, names: Sequence[str]) -> list[str]:
        servers = await self.coder.get(f"/organizations/{self.id}/mcp-servers") or []
        ids = {str(s.get(key)).casefold(): s["id"] for s in servers for key in ("display_name", "slug", "id")}
        if unknown := [name for name in names if name.strip().casefold() not in ids]:
            choices = ", ".join(server.get("slug") or server["id"] for server in servers) or "none"
            raise ChatError(
                f"Coder has no MCP server {unknown[0]!r}. An administrator adds them. Choose from: {choices}."
            )
        return [ids[name.strip().casefold()] for name in names]

    async def upload(self, name: str, data: bytes) -> Json:
        """Stores a file, and gives the part that attaches it to a message."""
        headers = {
            "Content-Type": media_type(name, data),
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(PurePosixPath(name).name, safe='')}",
        }
        query = {"organization": self.id}
        stored = await self.coder.send("POST", "/chats/files", data, query=query, headers=headers)
        return {"type": "file", "file_id": stored["id"]}

    async def create_chat(self, content: Sequence[Json], settings: Mapping[str, Any]) -> "Chat":
        body = {"organization_id": self.id, "client_type": "api", "content": content, **settings}
        try:
            return Chat(self.coder, (await self.coder.send("POST", "/chats", body))["id"])
        except CoderError as error:
            if error.status != 404:
                raise
            raise ChatError(f"{error} Coder Agents needs Coder 2.37 or later.", status=404) from error


class Chat:
    def __init__(self, coder: Coder, id: str) -> None:
        if not UUID.fullmatch(id.strip()):
            raise ChatError(f"{id!r} is not a chat id. Give the UUID that `chat_id` held.")
        self.coder, self.id = coder, id.strip()
        self._path = f"/chats/{self.id}"

    async def describe(self) -> Json:
        try:
            chat: Json = await self.coder.get(self._path)
        except CoderError as error:
            if error.status != 404:
                raise
            raise ChatError(
                f"Coder has no chat {self.id} that this user can see. Check the id and the token.", status=404
            ) from error
        return chat

    async def cost(self) -> float | None:
        """Dollars so far, with its subagents. None if Coder cannot say, or has no price for a request."""
        try:
            cost = await self.coder.get(f"{self._path}/cost")
        except CoderError:
            return None
        known = cost.get("request_count") and not cost.get("unpriced_request_count")
        return cost["total_cost_micros"] / 1e6 if known else None

    async def history(self) -> list[Json]:
        """Every message, oldest first."""
        messages: list[Json] = []
        while True:
            before = {"before_id": messages[-1]["id"]} if messages else {}
            page = await self.coder.get(f"{self._path}/messages", limit=200, **before)
            messages += page["messages"] or ()
            if not page["has_more"] or not page["messages"]:
                return messages[::-1]

    async def post(self, content: Sequence[Json]) -> None:
        """Starts a turn."""
        body = {"content": content, "busy_behavior": "queue"}
        posted = await self.coder.send("POST", f"{self._path}/messages", body)
        if posted["queued"]:
            raise ChatError(
                f"Another client has just started a turn in the chat {self.id}. Your message is queued "
                "behind it, so do not send it again: call `resume()` to follow the chat."
            )

    async def answer(self, results: Sequence[Json]) -> bool:
        """Answers all the pending custom tool calls. False if Coder has stopped waiting for them."""
        return await self._unless_conflict("POST", "/tool-results", {"results": results})

    async def interrupt(self) -> bool:
        """False if no turn was running."""
        return await self._unless_conflict("POST", "/interrupt")

    async def archive(self, timeout: float = 15.0) -> None:
        """Ends any turn and archives the chat. Its workspace is not touched."""
        await self.interrupt()
        try:
            async with asyncio.timeout(timeout):
                while not await self._unless_conflict("PATCH", "", {"archived": True}):
                    await asyncio.sleep(0.25)
        except TimeoutError:
            raise ChatError(
                f"The chat {self.id} was still active {timeout:g} s after an interrupt. Archive it later."
            ) from None

    async def events(self, after_id: int) -> AsyncGenerator[Json]:
        """One connection's events: messages after `after_id`, the status, its detail, then live ones."""
        async with self.coder.socket(f"{self._path}/stream", after_id=after_id) as socket:
            async for frame in socket:
                if frame.type in (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY):
                    for event in _unpack(frame.data):
                        yield event
        raise Unreachable(f"Coder closed the stream of the chat {self.id}.")

    async def _unless_conflict(self, method: str, path: str, body: Json | None = None) -> bool:
        try:
            await self.coder.send(method, self._path + path, body)
        except CoderError as error:
            if error.status != 409:
                raise
            return False
        return True


def media_type(name: str, data: bytes) -> str:
    """Refuses what Coder would refuse, before anything is sent."""
    instead = "Put it in the workspace instead, with `CoderSandbox.upload`."
    if not data:
        raise ChatError(f"{name} is empty, and Coder attaches no empty file. Leave it out.")
    if len(data) > MAX_FILE:
        raise ChatError(f"{name} is larger than the 10 MiB that a chat takes. {instead}")
    if known := MEDIA_TYPES.get(PurePosixPath(name).suffix.lower()):
        return known
    if b"\0" in data:
        raise ChatError(f"A chat takes images, PDF and text, and {name} is none of those. {instead}")
    return "text/plain"


def _unpack(frame: str | bytes) -> list[Json]:
    try:
        events = json.loads(frame)
    except ValueError:
        raise Unreachable("Coder's chat stream sent something other than JSON.") from None
    if isinstance(events, dict):  # older servers wrap each batch, and send pings the same way
        events = events.get("data") if events.get("type") == "data" else None
    return [event for event in events if isinstance(event, dict)] if isinstance(events, list) else []
