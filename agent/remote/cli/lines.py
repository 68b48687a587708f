"""JSON lines over a sandbox process's standard input and output."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from agent.errors import SandboxError
from agent.sandboxes.base import Process

MAX_LINE = 64 * 1024 * 1024


class JsonLines:
    """Also a transport for the ACP SDK. The far end is untrusted, so a line's length is limited."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._buffer = bytearray()
        self._writing = asyncio.Lock()
        self._failure = ""

    async def send(self, message: dict[str, Any]) -> None:
        try:
            async with self._writing:
                await self._process.write(json.dumps(message).encode() + b"\n")
        except SandboxError as error:
            raise ConnectionError(str(error)) from error

    async def receive(self) -> dict[str, Any] | None:
        """The next object, or None at the end. Other lines, such as a stray log message, are skipped."""
        while line := await self._line():
            with suppress(ValueError, RecursionError):
                if isinstance(message := json.loads(line), dict):
                    return message
        return None

    async def close(self) -> None:
        with suppress(SandboxError):
            await self._process.kill()

    async def ending(self) -> str:
        """Why there are no more lines."""
        if self._failure:
            return self._failure
        with suppress(TimeoutError):
            try:
                async with asyncio.timeout(5):
                    ended = await self._process.wait()
            except SandboxError as error:
                return str(error).rstrip(".")
            said = ended.stderr.decode(errors="replace").strip()[-1000:]
            return f"exit code {ended.exit_code}" + (f", {said}" if said else "")
        return "it closed its output"

    async def _line(self) -> bytes:
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            if (searched := len(self._buffer)) > MAX_LINE:
                self._failure = "it sent a message of more than 64 MiB"
                return b""
            try:
                piece = await self._process.read()
            except SandboxError:
                piece = b""
            if not piece:
                return b""
            self._buffer += piece
        line = bytes(self._buffer[: end + 1])
        del self._buffer[: end + 1]
        return line
