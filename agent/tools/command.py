"""Runs a command for a model: one merged output, cut when long, with a log of it kept in the sandbox.

The output streams through this process, so a short one costs a single command and the digest is never
the sandbox's own word.
"""

import asyncio
import hashlib
import re
import secrets
from shlex import quote

from agent.messages import storable
from agent.sandboxes.base import ExecResult, Process, Sandbox, Supervised
from agent.tools.base import ToolOutput

MAX_SHOWN = 12_000
BATCH = MIB = 1024 * 1024
MAX_KEPT = 16 * MIB
MAX_PRINTED = 128 * MIB
LOGS_KEPT = 8
FLOOD_PAUSE = 0.05  # after each batch past `MAX_KEPT`, so that a flood leaves the event loop to others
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
    elif output.flooded:
        lines.append(
            f"[Ended: it printed more than the output limit of {MAX_PRINTED // MIB} MB. "
            "Make it quieter, or filter it with grep or tail.]"
        )
    elif result.exit_code:
        lines.append(f"[Exit code {result.exit_code}]")
    if isinstance(sandbox, Supervised):
        lines += [f"[{storable(notice)}]" for notice in await sandbox.limit_notices()]
    facts: dict[str, str | int] = {"exit_code": result.exit_code, "output_sha256": output.digest.hexdigest()}
    failed = not finished or output.flooded or result.exit_code != 0
    return ToolOutput("\n".join(lines), is_error=failed, facts=facts)


class _Output:
    """Holds the start, the end and at most one batch. Up to `MAX_KEPT` goes to a log in the sandbox."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.digest = hashlib.sha256()
        self._sandbox = sandbox
        self._log = f"{sandbox.tmpdir}/output-{secrets.token_hex(6)}.log"
        self._writer: Process | None = None
        self._size, self._head, self._tail, self._batch = 0, b"", b"", bytearray()

    @property
    def flooded(self) -> bool:
        return self._size > MAX_PRINTED

    async def read(self, process: Process) -> ExecResult:
        while piece := await process.read():
            self.digest.update(piece)
            self._size += len(piece)
            self._head += piece[: MAX_SHOWN - len(self._head)]
            self._tail = (self._tail + piece)[-MAX_SHOWN // 2 :]
            before = self._size - len(piece)
            self._batch += piece[: max(0, MAX_KEPT - before)]
            if len(self._batch) >= BATCH:
                await self._flush()
            if before <= MAX_PRINTED < self._size:
                await process.kill()
            elif MAX_KEPT < before < MAX_PRINTED and before // BATCH < self._size // BATCH:
                await asyncio.sleep(FLOOD_PAUSE)
        return await process.wait()

    async def text(self) -> str:
        if self._size <= MAX_SHOWN:
            return _readable(self._head)
        if await self._keep():
            kept = "whole" if self._size <= MAX_KEPT else f"first {MAX_KEPT // MIB} MB"
            where = f"The {kept} is in {self._log}; use grep or read on it."
        else:
            where = "The whole could not be kept: the disk may be full."
        marker = f"[... Output cut: {self._size:,} bytes in all. {where} ...]"
        return f"{_readable(self._head[: MAX_SHOWN // 2])}\n{marker}\n{_readable(self._tail)}"

    async def abandon(self) -> None:
        if self._writer:
            await self._writer.kill()

    async def _flush(self) -> Process:
        if self._writer is None:
            drop_old_logs = (
                f"command -p ls -t output-????????????.log | command -p tail -n +{LOGS_KEPT} | "
                'while read -r log; do command -p rm -f -- "$log"; done'
            )
            self._writer = await self._sandbox.spawn(
                f"cd {quote(self._sandbox.tmpdir)} && {drop_old_logs}; command -p cat > {quote(self._log)}",
                cwd="/",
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
