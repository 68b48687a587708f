"""The agent whose loop runs in this process, with its tools in a sandbox."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any

from agent.base import Approve, Job, OnStep, listed
from agent.errors import SandboxLost, ToolError
from agent.events import Listener
from agent.loop import Halted, Request
from agent.messages import Message
from agent.models import Model, resolve_model
from agent.result import Result
from agent.sandboxed import DESTROYED, SandboxedAgent
from agent.sandboxes.base import Sandbox
from agent.skills import load_skills
from agent.tools import TOOL_NAMES, Tool, ToolOutput, sandbox_tools
from agent.tools.chosen import OwnTool, by_name
from agent.tools.mcp import MCPConnection, MCPServer
from agent.turn import LocalTurn, Rules

RESTARTED = (
    "The sandbox stopped during this call, which may have run in part. It starts again at your next call, "
    "with its files and without its processes."
)


class Agent(SandboxedAgent):
    """A model with tools. It adds no prompt of its own, and each run starts a new conversation.

    `tools` mixes built-in names, typed functions and `Tool`s; the default is every built-in. The
    sandbox, bubblewrap by default, starts when it is first needed and goes with `destroy`.
    """

    def __init__(
        self,
        model: str | Model,
        *,
        tools: Iterable[str | OwnTool] | None = None,
        sandbox: Sandbox | None = None,
        instructions: str = "",
        skills: Iterable[str | os.PathLike[str]] = (),
        mcp: Iterable[MCPServer] = (),
        cwd: str | os.PathLike[str] | None = None,
        max_steps: int = 30,
        max_cost_usd: float | None = None,
        approve: Approve | None = None,
        on_step: OnStep | None = None,
    ) -> None:
        if not isinstance(max_steps, int) or max_steps < 1:
            raise ValueError(f"`max_steps` must be a whole number of at least 1, not {max_steps!r}.")
        if max_cost_usd is not None and not max_cost_usd > 0:
            raise ValueError("`max_cost_usd` must be above 0, or None for no limit.")
        if not isinstance(instructions, str | None):
            raise TypeError(f"`instructions` must be text, not {type(instructions).__name__}.")
        if not all(hook is None or callable(hook) for hook in (approve, on_step)):
            raise TypeError("`approve` and `on_step` take functions. Without `approve`, every call runs.")
        if sandbox is None:
            from agent.sandboxes import BubblewrapSandbox

            sandbox = BubblewrapSandbox()
        super().__init__(sandbox, cwd)
        self.model = resolve_model(model)
        self._rules = Rules(max_steps, max_cost_usd, approve, on_step)
        self._connections = [MCPConnection(server) for server in listed(mcp)]
        self._latest: Sequence[Message] = ()

        chosen: list[str | OwnTool] = listed(TOOL_NAMES if tools is None else tools)
        in_sandbox = sandbox_tools(sandbox, [tool for tool in chosen if isinstance(tool, str)], cwd=self._cwd)
        if loaded := load_skills(listed(skills)):
            in_sandbox["use_skill"] = loaded.tool(sandbox, has_python_tool="python" in in_sandbox)
        self._instructions = "\n\n".join(filter(None, [instructions, loaded.prompt]))
        self._in_sandbox = set(in_sandbox)
        surviving = [_Surviving(tool, sandbox) for tool in in_sandbox.values()]
        self._tools = by_name([*surviving, *(tool for tool in chosen if not isinstance(tool, str))])

    @property
    def messages(self) -> tuple[Message, ...]:
        """The latest run's conversation, also after an error or a cancellation. Pass it on to continue."""
        return tuple(self._latest)

    async def stop(self) -> None:
        """Ends the sandbox's processes and the MCP servers, and keeps the files. The next use wakes it."""
        await self._release(self.sandbox.stop)

    async def _destroy(self) -> None:
        await self._release(self.sandbox.destroy)

    async def _release(self, end_sandbox: Callable[[], Any]) -> None:
        async with AsyncExitStack() as stack:  # one failure skips none of the others
            stack.push_async_callback(end_sandbox)
            for connection in self._connections:
                stack.push_async_callback(connection.close)

    async def _run(self, job: Job, listener: Listener) -> Result[Any]:
        turn = LocalTurn(self.model, job, self._rules, self._prepare, self._runs.check)
        self._latest = turn.messages
        return await self._runs.run(self._take(turn, listener)) or turn.result(Halted(DESTROYED))

    async def _take(self, turn: LocalTurn, listener: Listener) -> Result[Any]:
        await self.model.warm()
        tools = list(self._tools.values())
        for connection in self._connections:
            await connection.connect()
            tools += connection.tools.values()
        return await turn.run(by_name(tools), self._instructions, listener)

    async def _prepare(self, request: Request) -> None:
        if request.name in self._in_sandbox:
            await self._wake()


class _Surviving:
    """A command such as `pkill python` ends the sandbox. While its disk is left, that fails only the call."""

    def __init__(self, tool: Tool, sandbox: Sandbox) -> None:
        self.spec, self._tool, self._sandbox = tool.spec, tool, sandbox

    def parse(self, arguments: str) -> dict[str, Any]:
        return self._tool.parse(arguments)

    async def run(self, arguments: Mapping[str, Any]) -> ToolOutput:
        try:
            return await self._tool.run(arguments)
        except SandboxLost:
            if not await self._sandbox.exists():
                raise
            raise ToolError(RESTARTED) from None
