"""A Daytona session as the command server's byte stream: input is posted, and output is its followed log.

Daytona's own `exec` merges the streams, carries only text and cannot be cancelled.
"""

import asyncio
import contextlib
import shlex

import daytona
from daytona import AsyncSandbox
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from agent.errors import SandboxError
from agent.sandboxes.daytona.errors import FAILURES, explained
from agent.sandboxes.server.client import BOOTSTRAP

REQUEST_TIMEOUT = 60
KEEP_AWAKE = 60.0
RECONNECTIONS = 3
FIRST_DELAY = 0.1


class SessionChannel:
    def __init__(
        self, instance: AsyncSandbox, name: str, command: str, connections: contextlib.AsyncExitStack
    ) -> None:
        self.instance = instance
        self._name, self._command, self._connections = name, command, connections
        self._pieces: asyncio.Queue[bytes] = asyncio.Queue(16)
        self._delivered = self._position = 0
        self._tasks = [asyncio.create_task(self._follow()), asyncio.create_task(self._keep_awake())]

    @staticmethod
    async def start_server(instance: AsyncSandbox, name: str) -> str:
        """Returns the id of the session's command."""
        await instance.process.create_session(name, REQUEST_TIMEOUT)
        request = daytona.SessionExecuteRequest(
            command=f"python3 {shlex.join(BOOTSTRAP)} 2>&1", run_async=True, suppress_input_echo=True
        )
        return (await instance.process.execute_session_command(name, request, REQUEST_TIMEOUT)).cmd_id

    async def send(self, data: bytes) -> None:
        # Daytona ends each input with a newline, which is harmless only because frames are sent whole.
        process = self.instance.process
        await process.send_session_command_input(self._name, self._command, data.decode(), REQUEST_TIMEOUT)

    async def receive(self) -> bytes:
        return await self._pieces.get()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        async with self._connections:
            await asyncio.gather(*self._tasks, return_exceptions=True)
            with contextlib.suppress(*FAILURES):
                await self.instance.process.delete_session(self._name, REQUEST_TIMEOUT)

    async def put(self, path: str, data: bytes) -> None:
        with explained("take a file"):
            await self.instance.fs.upload_files([daytona.FileUpload(source=data, destination=path)])

    async def get(self, path: str, max_bytes: int) -> bytes:
        data = bytearray()
        with explained("send a file"):
            async for piece in await self.instance.fs.download_file_stream(path):
                data += piece
                if len(data) > max_bytes:
                    raise SandboxError(f"The file grew larger than the limit of {max_bytes:,} bytes.")
        return bytes(data)

    async def _follow(self) -> None:
        """A broken connection is made again. The log then starts over, and what was seen is skipped."""
        while await self._read_log():
            await asyncio.sleep(FIRST_DELAY)
        await self._pieces.put(b"")

    @retry(
        retry=retry_if_exception_type(FAILURES),
        stop=stop_after_attempt(1 + RECONNECTIONS),
        wait=wait_exponential(multiplier=FIRST_DELAY, exp_base=4),
        retry_error_callback=lambda _: False,
    )
    async def _read_log(self) -> bool:
        """True if the connection broke after bringing new output, which does not count as an attempt."""
        self._position, before = 0, self._delivered
        try:
            await self.instance.process.get_session_command_logs_async(
                self._name, self._command, self._deliver, lambda _: None
            )
        except FAILURES:
            if self._delivered == before:
                raise
            return True
        return False

    async def _deliver(self, text: str) -> None:
        fresh = text[max(0, self._delivered - self._position) :]
        self._position += len(text)
        if fresh:
            self._delivered = self._position
            await self._pieces.put(fresh.encode())

    async def _keep_awake(self) -> None:
        """Daytona stops a sandbox that seems idle, which should happen only once this process is gone."""
        while True:
            await asyncio.sleep(KEEP_AWAKE)
            with contextlib.suppress(*FAILURES):
                await self.instance.refresh_activity(REQUEST_TIMEOUT)
