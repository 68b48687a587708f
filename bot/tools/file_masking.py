"""Masking a file that leaves the sandbox.

A large one is masked by this module run as a program. In a thread it would hold Python's global lock for
seconds, and slow every other run.
"""

import asyncio
import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable

from agent.errors import ToolError

IN_A_THREAD = 2 * 2**20  # bytes: as quick to mask as a process is to start


async def without_secrets(data: bytes, mask: Callable[[str], str]) -> bytes:
    """Binary files go as they are: a mask would only corrupt them. `mask` must be one that pickles."""
    if b"\0" in data or data.startswith(b"%PDF"):
        return data
    return await asyncio.to_thread(_masked if len(data) <= IN_A_THREAD else _masked_in_a_process, data, mask)


def _masked(data: bytes, mask: Callable[[str], str]) -> bytes:
    return mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _masked_in_a_process(data: bytes, mask: Callable[[str], str]) -> bytes:
    command = [sys.executable, "-P", "-m", __name__]
    # `communicate` would take the global lock for every 4 KB. The program reads all before it writes.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError), process.stdin:
            pickle.dump((data, mask), process.stdin)
        masked = process.stdout.read()
    if process.returncode:
        raise ToolError("The file could not be searched for secrets, so it was not sent. Try a smaller one.")
    return masked


if __name__ == "__main__":
    os.nice(19)
    sys.stdout.buffer.write(_masked(*pickle.load(sys.stdin.buffer)))
