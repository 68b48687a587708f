"""The host's end of the command server, over any duplex byte stream.

Run `BOOTSTRAP` with a `python3` at the far end, and give `CommandClient.connect` its input and output.
The server lives among untrusted code, so the size and the timing of what it says are checked here.
"""

import asyncio
import base64
import contextlib
import itertools
import posixpath
import zlib
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from typing import Protocol, Self

from agent.cancelling import run_to_completion
from agent.errors import SandboxError, SandboxLost
from agent.sandboxes.base import DEFAULT_TIMEOUT, MAX_OUTPUT, ExecResult
from agent.sandboxes.server.process import RemoteProcess
from agent.sandboxes.server.usage import ProcessTree, Usage

BOOTSTRAP = (
    "-I",
    "-S",
    "-c",
    'import os,sys,zlib,binascii;os.isatty(0) and __import__("tty").setraw(0);os.write(1,b"\\n@boot 0\\n");'
    "exec(zlib.decompress(binascii.a2b_base64(sys.stdin.buffer.readline())))",
)
"""Arguments for `python3`. It makes a terminal raw, then reads the server's source from its input."""

MAX_LINE = 2 * 1024 * 1024
SOURCES = ("process_table.py", "program.py")
USAGE_PATIENCE = 60
LOST = "The sandbox stopped while it was in use. Its files are kept; start it again."


class Channel(Protocol):
    """A duplex byte stream. Pieces may be split anywhere, and lines that are not frames are skipped."""

    async def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes:
        """The next piece; empty at the end."""

    async def close(self) -> None: ...


def encode(text: str, what: str) -> bytes:
    if not isinstance(text, str):
        raise SandboxError(f"{what} must be text, not {type(text).__name__}.")
    if "\0" in text:
        raise SandboxError(f"{what} contains a NUL character, which a shell cannot take. Remove it.")
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise SandboxError(f"{what} is not valid Unicode at character {error.start}. Remove it.") from None


def encode_environment(env: Mapping[str, str]) -> list[bytes]:
    for name in env:
        if not name or "=" in name:
            raise SandboxError(f"{name!r} cannot name an environment variable. Use letters, digits and _.")
    return [encode(f"{name}={value}", f"The variable {name!r}") for name, value in env.items()]


class CommandClient:
    """Runs commands in `workdir` with `env`. Both start as the server's own, and may be replaced."""

    def __init__(self, channel: Channel) -> None:
        self.workdir = "/"
        self.env: dict[str, str] = {}
        self.active = asyncio.Event()  # set whenever a command starts
        self.before_run: Callable[[], None] = lambda: None
        self._channel = channel
        self._usages: dict[int, asyncio.Future[Usage]] = {}
        self._jobs: dict[int, RemoteProcess] = {}
        self._numbers = itertools.count(1)
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._settled = asyncio.Event()
        self._booted = False
        self._noise = b""
        self._lost = False
        self._reader = asyncio.create_task(self._read())
        self._writer = asyncio.create_task(self._write())

    @classmethod
    async def connect(cls, channel: Channel, *, timeout: float = 60) -> Self:
        """Waits for the server. On failure it closes the channel, and the error quotes what was printed."""
        client = cls(channel)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await client._settled.wait()
            if not client._settled.is_set() or not client.alive:
                said = client._noise.decode(errors="replace").strip() or "it did not answer"
                raise SandboxError(f"The sandbox's command server did not start: {said}")
        except BaseException:
            client.abandon()
            await client.close()
            raise
        return client

    @property
    def alive(self) -> bool:
        return not self._lost

    async def close(self, *, patience: float = 10) -> None:
        """Ends the server with all that it started, and closes the channel."""
        try:
            if self.alive:
                self.post("quit", 0)
                await asyncio.wait([self._reader], timeout=patience)
        finally:
            self.abandon()
            await self._channel.close()

    def abandon(self) -> None:
        """Gives the server up for lost, and fails whatever waits on it."""
        self._lost = True
        self._settled.set()
        self._reader.cancel()
        self._writer.cancel()
        for answer in self._usages.values():
            answer.cancel()
        while self._jobs:
            self._jobs.popitem()[1].fail(SandboxLost(LOST))

    def post(self, kind: str, job: int, *fields: bytes) -> None:
        """Queues a whole frame, so that a cancelled caller never leaves half of one."""
        if self.alive:
            words = [f"@{kind} {job}".encode(), *map(base64.b64encode, fields)]
            self._outbox.put_nowait(b" ".join(words) + b"\n")

    async def exec(
        self,
        command: str,
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        timeout: float = DEFAULT_TIMEOUT,
        max_output: int = MAX_OUTPUT,
    ) -> ExecResult:
        if not isinstance(stdin, bytes | bytearray | memoryview):  # before the command can empty a file
            raise SandboxError(f"A sandbox takes data as bytes, not {type(stdin).__name__}. Encode it first.")
        if timeout is None or not timeout > 0 or max_output < 0:
            raise SandboxError("A command needs a timeout above 0 and a max_output of 0 or more.")
        process = self._run(command, cwd, env, max_output, stream=False)
        try:
            async with asyncio.timeout(timeout):
                await process.write(stdin, close=True)
                return await process.wait()
        except TimeoutError:
            await process.kill()
            result = await process.wait()
            return ExecResult(result.exit_code, result.stdout, result.stderr, True, result.truncated)
        except asyncio.CancelledError:
            await process.kill()
            raise

    async def spawn(
        self, command: str, *, cwd: str | None = None, env: Mapping[str, str] | None = None
    ) -> RemoteProcess:
        process = self._run(command, cwd, env, MAX_OUTPUT, stream=True)
        try:
            await process.started()
        except asyncio.CancelledError:
            await process.kill()
            raise
        return process

    async def usage(self, *, exact: bool = False) -> Usage:
        """Unless `exact`, memory that processes share counts for each. A silent server is closed."""
        job = next(self._numbers)
        answer: asyncio.Future[Usage] = asyncio.get_running_loop().create_future()
        self._usages[job] = answer
        self.post("usage", job, b"exact" if exact else b"quick")
        try:
            for _ in range(USAGE_PATIENCE):  # in steps, so that time in which the host was frozen counts once
                if not self.alive:
                    break
                await asyncio.wait([answer], timeout=1)
                if answer.done() and not answer.cancelled():
                    return answer.result()
        finally:
            del self._usages[job]
        if self.alive:
            await run_to_completion(self.close(patience=0))
        raise SandboxLost(LOST)

    def pause(self, trees: Sequence[ProcessTree]) -> None:
        """Only for trees that are about to be ended: nothing resumes them."""
        self.post("pause", 0, *(b"%d" % tree.pid for tree in trees))

    def end(self, trees: Sequence[ProcessTree], reason: str) -> bool:
        """Says whether a running command was among them, and so will report the reason."""
        commands = [self._jobs[tree.job] for tree in trees if tree.job in self._jobs]
        for command in commands:
            command.end_because(reason)
        if background := [b"%d" % tree.pid for tree in trees if not tree.job]:
            self.post("end_background", 0, *background)
        return bool(commands)

    def _run(
        self, command: str, cwd: str | None, env: Mapping[str, str] | None, limit: int, *, stream: bool
    ) -> RemoteProcess:
        if not self.alive:
            raise SandboxLost(LOST)
        folder = posixpath.join(self.workdir, cwd) if cwd else self.workdir
        fields = [
            encode(command, "The command"),
            encode(folder, "The folder's name"),
            b"stream" if stream else b"collect",
            b"%d" % limit,
            *encode_environment({**self.env, "PWD": folder, **(env or {})}),
        ]
        job = next(self._numbers)
        self._jobs[job] = process = RemoteProcess(self, job, folder, limit, stream=stream)
        self.before_run()
        self.post("run", job, *fields)
        self.active.set()
        return process

    async def _write(self) -> None:
        try:
            while True:
                frames = [await self._outbox.get()]
                frames += [self._outbox.get_nowait() for _ in range(self._outbox.qsize())]
                await self._channel.send(b"".join(frames))
        except Exception as error:  # each transport has errors of its own
            self._noise += f"\n{error}".encode()
            self.abandon()

    async def _read(self) -> None:
        rest = b""
        try:
            while len(rest) <= MAX_LINE and (data := await self._channel.receive()):
                *lines, rest = (rest + data).split(b"\n")
                for line in lines:
                    self._take(line.rstrip(b"\r"))
            self._noise += rest[:2000]
        except Exception as error:  # a broken transport or a malformed frame
            self._noise += f"\n{error}".encode()
        self.abandon()

    def _take(self, line: bytes) -> None:
        if line == b"@boot 0" and not self._booted:
            self._booted = True
            source = b"".join(
                (resources.files("agent.sandboxes.server") / name).read_bytes() for name in SOURCES
            )
            self._outbox.put_nowait(base64.b64encode(zlib.compress(source, 1)) + b"\n")
        elif not self._booted or not line.startswith(b"@"):
            self._noise = (self._noise + b"\n" + line)[-2000:]
        else:
            kind, job, *words = line[1:].split(b" ")
            fields = [base64.b64decode(word) for word in words]
            if kind == b"ready" and not self._settled.is_set():
                self.workdir, *pairs = (field.decode(errors="surrogateescape") for field in fields)
                self.env = dict(pair.split("=", 1) for pair in pairs)
                self._settled.set()
            elif kind == b"usage":
                if answer := self._usages.get(int(job)):
                    answer.set_result(Usage.parse(fields))
            elif (process := self._jobs.get(int(job))) and process.take(kind, fields):
                del self._jobs[int(job)]
