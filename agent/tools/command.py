"""Runs a command for a model: one merged output, cut when long, with the whole kept in the sandbox.

The output streams through this process, so a short one costs a single command and the digest is never
the sandbox's own word.
"""

import asyncio
import hashlib
import re
import secrets
from shlex import quote

from agent.messages import storable
from agent.sandboxes.base import ExecResult, Process, Sandbox
from agent.tools.base import ToolOutput

MAX_SHOWN = 12_000
BATCH = 1024 * 1024
KEEP_PATIENCE = 60.0
TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")


def enter(cwd: str | None) -> str:
    """Shell text that moves to `cwd`, so that a missing folder is an error that the model can read."""
    return f"cd -- {quote(cwd)} || exit; " if cwd else ""


async def run_command(sandbox: Sandbox, command: str, timeout: float) -> ToolOutput:
    output = _Output(sandbox)
    process = await sandbox.spawn(f"exec 2>&1 </dev/null; {command}")
    reading = asyncio.create_task(output.read(process))
    try:
        finished, _ = await asyncio.wait([reading], timeout=timeout)
        if not finished:
            await process.kill()
            await asyncio.wait([reading], timeout=KEEP_PATIENCE)
        if not reading.done():
            await output.abandon()
        result = await reading
        text = await output.text()
    finally:
        reading.cancel()
        await process.kill()
        await output.abandon()
    lines = [(text + _readable(result.stderr[-2000:])).removesuffix("\n") or "(no output)"]
    if not finished:
        lines.append(
            f"[Timed out after {timeout:g} s and was killed. Raise `timeout`, or use the background.]"
        )
    elif result.exit_code:
        lines.append(f"[Exit code {result.exit_code}]")
    facts: dict[str, str | int] = {"exit_code": result.exit_code, "output_sha256": output.digest.hexdigest()}
    return ToolOutput("\n".join(lines), is_error=not finished or result.exit_code != 0, facts=facts)


class _Output:
    """Holds the start, the end and at most one batch. The rest goes to a log in the sandbox."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.digest = hashlib.sha256()
        self._sandbox = sandbox
        self._log = f"{sandbox.tmpdir}/output-{secrets.token_hex(6)}.log"
        self._writer: Process | None = None
        self._size, self._head, self._tail, self._batch = 0, b"", b"", bytearray()

    async def read(self, process: Process) -> ExecResult:
        while piece := await process.read():
            self.digest.update(piece)
            self._size += len(piece)
            self._head += piece[: MAX_SHOWN - len(self._head)]
            self._tail = (self._tail + piece)[-MAX_SHOWN // 2 :]
            self._batch += piece
            if len(self._batch) >= BATCH:
                await self._flush()
        return await process.wait()

    async def text(self) -> str:
        if self._size <= MAX_SHOWN:
            return _readable(self._head)
        if await self._keep():
            where = f"The whole is in {self._log}; use grep or read on it."
        else:
            where = "The whole could not be kept: the disk may be full."
        marker = f"[... Output cut: {self._size:,} bytes in all. {where} ...]"
        return f"{_readable(self._head[: MAX_SHOWN // 2])}\n{marker}\n{_readable(self._tail)}"

    async def abandon(self) -> None:
        if self._writer:
            await self._writer.kill()

    async def _flush(self) -> Process:
        self._writer = self._writer or await self._sandbox.spawn(
            f"command -p cat > {quote(self._log)}", cwd="/"
        )
        batch, self._batch = bytes(self._batch), bytearray()
        await self._writer.write(batch)
        return self._writer

    async def _keep(self) -> bool:
        try:
            async with asyncio.timeout(KEEP_PATIENCE):
                writer = await self._flush()
                await writer.close_stdin()
                return (await writer.wait()).exit_code == 0
        except TimeoutError:
            return False


def _readable(output: bytes) -> str:
    return storable(TERMINAL_CODE.sub("", output.decode(errors="replace")))
