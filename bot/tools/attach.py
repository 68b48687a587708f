"""`attach`: sending a file from the sandbox to the thread."""

import posixpath
from functools import cached_property
from typing import Annotated

from pydantic import Field

from agent.errors import SandboxError, SandboxLost, ToolError
from agent.tools import ToolOutput
from agent.tools.function import Signature
from bot.chat.files import safe_name
from bot.tools.call import Call
from bot.tools.file_masking import without_secrets
from bot.tools.kind import Arguments
from bot.tools.sandboxed import SandboxTool
from bot.tools.upload import upload_action
from bot.workspace.pool import Box


class Attach(SandboxTool):
    name = "attach"

    @cached_property
    def signature(self) -> Signature:
        return Signature(attach, supplied=["call"])

    async def execute(self, call: Call, box: Box, arguments: Arguments) -> ToolOutput:
        return await attach(call, arguments["path"])  # a write to Slack is never cut short


async def attach(call: Call, path: Annotated[str, Field(min_length=1)]) -> ToolOutput:
    """Send one file from the sandbox to the Slack thread."""
    masked = False
    if not (permit := next(iter(await call.permits("file")), None)):
        original = await _read(call, path)
        data = await without_secrets(original, call.active.outbox.mask)
        masked, name = data != original, safe_name(call.active.mask(posixpath.basename(path)))
        action = await upload_action(name, data)
        async with call.active.change() as change:
            permit = await call.allow_file(change, "file", action, data)
    permit = await call.upload(permit)
    await call.settle()
    if permit.state != "succeeded":
        return ToolOutput(f"The file may not have arrived. {permit.evidence['error']}", is_error=True)
    note = " Likely secrets in it were masked; say so in your reply." if masked else ""
    return ToolOutput(f"Sent {permit.action['name']} ({permit.action['size']:,} bytes) to the thread.{note}")


async def _read(call: Call, path: str) -> bytes:
    limit = call.active.policy.limits.max_file_mb
    try:
        sandbox = (await call.active.box()).sandbox
        if path.startswith("~/"):  # as the file tools and a shell read it
            path = (await sandbox.exec('printf %s "$HOME"')).stdout.decode(errors="replace") + path[1:]
        data = await sandbox.download(path, max_bytes=limit * 2**20)
    except SandboxLost:
        raise
    except SandboxError as error:
        raise ToolError(f"{error} `attach` takes one file of up to {limit} MB.") from error
    if not data:
        raise ToolError(f"{path} is empty, and Slack takes no empty file.")
    return data
