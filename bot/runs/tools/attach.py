"""`attach`: sending a file from the sandbox to the thread."""

import asyncio
import posixpath
from collections.abc import Callable

from agent.errors import SandboxError, SandboxLost, ToolError
from agent.tools.base import ToolOutput
from bot.runs.calls import Call
from bot.slack.downloads import safe_name


async def attach(call: Call, path: str) -> ToolOutput:
    masked = False
    if permits := await call.permits("file"):
        permit = await call.upload(permits[0])
    else:
        original = await _read(call, path)
        data = await asyncio.to_thread(_without_secrets, original, call.active.services.mask)
        masked = data != original
        permit = await call.send_file(safe_name(call.active.services.mask(posixpath.basename(path))), data)
    await call.settle()
    if permit.state != "succeeded":
        return ToolOutput(f"The file may not have arrived. {permit.evidence['error']}", is_error=True)
    note = " Likely secrets in it were masked; say so in your reply." if masked else ""
    return ToolOutput(f"Sent {permit.action['name']} ({permit.action['size']:,} bytes) to the thread.{note}")


async def _read(call: Call, path: str) -> bytes:
    limit = call.active.policy.limits.max_file_mb
    try:
        data = await (await call.active.box()).sandbox.download(path, max_bytes=limit * 2**20)
    except SandboxLost:
        raise
    except SandboxError as error:
        raise ToolError(f"{error} `attach` takes one file of up to {limit} MB.") from error
    if not data:
        raise ToolError(f"{path} is empty, and Slack takes no empty file.")
    return data


def _without_secrets(data: bytes, mask: Callable[[str], str]) -> bytes:
    """Binary files go as they are: a mask would only corrupt them."""
    if b"\0" in data or data.startswith(b"%PDF"):
        return data
    return mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
