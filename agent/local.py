"""The agent whose loop runs in this process, with its tools in a sandbox."""

import asyncio
import os
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from shlex import quote
from typing import Any

from agent.base import Approve, BaseAgent, Job, OnStep
from agent.errors import SandboxError
from agent.events import Listener
from agent.loop import Request
from agent.messages import Message
from agent.models import Model, resolve_model
from agent.result import Result
from agent.sandboxes.base import MAX_DOWNLOAD, Sandbox
from agent.skills import load_skills
from agent.tools import TOOL_NAMES, Tool, function_tool, sandbox_tools
from agent.tools.mcp import MCPConnection, MCPServer
from agent.turn import LocalTurn, Rules


class Agent(BaseAgent):
    """A model with tools. It adds no prompt of its own, and each run starts a new conversation.

    `tools` mixes built-in names, typed functions and `Tool`s; the default is every built-in. The
    sandbox, bubblewrap by default, starts when it is first needed and goes with `destroy`.
    """

    def __init__(
        self,
        model: str | Model,
        *,
        tools: Iterable[str | Callable[..., Any] | Tool] | None = None,
        sandbox: Sandbox | None = None,
        instructions: str = "",
        skills: Iterable[str | os.PathLike[str]] = (),
        mcp: Iterable[MCPServer] = (),
        cwd: str | None = None,
        max_steps: int = 30,
        max_cost_usd: float | None = None,
        approve: Approve | None = None,
        on_step: OnStep | None = None,
    ) -> None:
        if max_steps < 1 or (max_cost_usd is not None and not max_cost_usd > 0):
            raise ValueError("`max_steps` must be at least 1, and `max_cost_usd` above 0.")
        if isinstance(sandbox, str | type):
            raise TypeError(f"`sandbox` takes an instance such as BubblewrapSandbox(), not {sandbox!r}.")
        if sandbox is None:
            from agent.sandboxes import BubblewrapSandbox

            sandbox = BubblewrapSandbox()
        self.model = resolve_model(model)
        self.sandbox = sandbox
        self._cwd, self._cwd_made = cwd or "", False
        self._rules = Rules(max_steps, max_cost_usd, approve, on_step)
        self._connections = [MCPConnection(server) for server in mcp]
        self._latest: Sequence[Message] = ()

        chosen = TOOL_NAMES if tools is None else [tools] if isinstance(tools, str) else list(tools)
        in_sandbox = sandbox_tools(sandbox, [tool for tool in chosen if isinstance(tool, str)], cwd=cwd)
        if loaded := load_skills(skills):
            in_sandbox["use_skill"] = loaded.tool(sandbox)
        self._instructions = "\n\n".join(filter(None, [instructions, loaded.prompt]))
        self._in_sandbox = set(in_sandbox)
        self._tools = _by_name([*in_sandbox.values(), *(_tool(t) for t in chosen if not isinstance(t, str))])

    @property
    def messages(self) -> tuple[Message, ...]:
        """The latest run's conversation, also after an error or a cancellation. Pass it on to continue."""
        return tuple(self._latest)

    async def upload_files(self, files: Mapping[str, bytes | str | os.PathLike[str]]) -> None:
        """Sandbox paths to contents: bytes, text, or a `Path` to read on this machine."""
        for path, content in files.items():
            data = await asyncio.to_thread(_as_bytes, path, content)
            await self._start()
            await self.sandbox.upload(posixpath.join(self._cwd, path), data)

    async def download_file(self, path: str, *, max_bytes: int = MAX_DOWNLOAD) -> bytes:
        await self._start()
        return await self.sandbox.download(posixpath.join(self._cwd, path), max_bytes=max_bytes)

    async def download_files(self, paths: Iterable[str]) -> dict[str, bytes]:
        return {path: await self.download_file(path) for path in paths}

    async def stop(self) -> None:
        """Ends the sandbox's processes and the MCP servers, and keeps the files. The next use wakes it."""
        await self._release(self.sandbox.stop)

    async def destroy(self) -> None:
        self._cwd_made = False
        await self._release(self.sandbox.destroy)

    async def _release(self, end_sandbox: Callable[[], Any]) -> None:
        async with AsyncExitStack() as stack:  # one failure skips none of the others
            stack.push_async_callback(end_sandbox)
            for connection in self._connections:
                stack.push_async_callback(connection.close)

    async def _run(self, job: Job, listener: Listener) -> Result[Any]:
        turn = LocalTurn(self.model, job, self._rules, self._prepare)
        self._latest = turn.messages
        await self.model.warm()
        tools = list(self._tools.values())
        for connection in self._connections:
            await connection.connect()
            tools += connection.tools.values()
        return await turn.run(_by_name(tools), self._instructions, listener)

    async def _prepare(self, request: Request) -> None:
        if request.name in self._in_sandbox:
            await self._start()

    async def _start(self) -> None:
        await self.sandbox.start()
        if self._cwd and not self._cwd_made:
            made = await self.sandbox.exec(f"mkdir -p -- {quote(self._cwd)}")
            if made.exit_code:
                cause = made.stderr.decode(errors="replace").strip()
                raise SandboxError(
                    f"Cannot use {self._cwd} as `cwd` ({cause}). It is a path inside the sandbox."
                )
            self._cwd_made = True


def _tool(given: Callable[..., Any] | Tool) -> Tool:
    if callable(given):
        return function_tool(given)
    if not hasattr(given, "spec"):
        raise TypeError(f"A tool is a built-in's name, a function or a Tool, not {given!r}.")
    return given


def _by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if tool.spec.name in named:
            raise ValueError(
                f"Two tools are named {tool.spec.name}. Rename one with `function_tool(fn, name=...)`."
            )
        named[tool.spec.name] = tool
    return named


def _as_bytes(path: str, content: object) -> bytes:
    if isinstance(content, os.PathLike):
        return Path(content).read_bytes()
    if isinstance(content, str):
        return content.encode()
    if isinstance(content, bytes | bytearray | memoryview):
        return bytes(content)
    raise TypeError(f"The content of {path} must be bytes, text or a Path, not {type(content).__name__}.")
