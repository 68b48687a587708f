"""A workspace agent's terminal as a byte stream, over Coder's own WebSocket: no `coder` program, no ssh."""

import asyncio
import json
import uuid
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import Self

import aiohttp

from agent.coder.client import Coder
from agent.coder.errors import CoderError

CHUNK = 64 * 1024
HANG_UP_TIMEOUT = 5.0


class Terminal:
    """Coder takes keystrokes as JSON text, so only ASCII may be sent."""

    _socket: aiohttp.ClientWebSocketResponse

    def __init__(self, coder: Coder, agent_id: str, quit_input: bytes) -> None:
        self._coder, self._agent_id, self._quit_input = coder, agent_id, quit_input
        self._id = str(uuid.uuid4())  # a used one would replay old output
        self._exit = AsyncExitStack()

    @classmethod
    async def open(cls, coder: Coder, agent_id: str, command: str, *, quit_input: bytes) -> Self:
        """`quit_input` is the input that ends `command`."""
        terminal = cls(coder, agent_id, quit_input)
        terminal._socket = await terminal._exit.enter_async_context(terminal._attach(command))
        return terminal

    async def send(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK):
            await self._socket.send_bytes(_keys(data[start : start + CHUNK]))

    async def receive(self) -> bytes:
        async for frame in self._socket:
            if frame.type is aiohttp.WSMsgType.BINARY and frame.data:
                return bytes(frame.data)
            if frame.type is aiohttp.WSMsgType.TEXT and frame.data:
                return str(frame.data).encode()
        return b""

    async def close(self) -> None:
        ended = self._socket.close_code == aiohttp.WSCloseCode.OK
        await self._exit.aclose()
        if not ended:
            await self._hang_up()

    async def _hang_up(self) -> None:
        """A terminal outlives its connection by five minutes, and so would the commands in it."""
        with suppress(CoderError, TimeoutError, OSError):
            async with asyncio.timeout(HANG_UP_TIMEOUT), self._attach("exit") as socket:
                await socket.send_bytes(_keys(self._quit_input))
                async for _ in socket:
                    pass

    def _attach(self, command: str) -> AbstractAsyncContextManager[aiohttp.ClientWebSocketResponse]:
        return self._coder.socket(
            f"/workspaceagents/{self._agent_id}/pty",
            reconnect=self._id,
            width=80,
            height=24,
            command=command,
            backend_type="buffered",  # the default, screen, would redraw the output
        )


def _keys(data: bytes) -> bytes:
    return json.dumps({"data": data.decode("ascii")}).encode()
