"""Calls to MCP servers. They act outside the sandbox, so each has a receipt even when nobody is asked."""

import asyncio
import json
import time
from collections.abc import Mapping
from functools import partial

from agent.errors import AgentError, ToolError
from agent.loop import Decision
from agent.tools import ToolOutput
from agent.tools.mcp import MCPConnection, MCPServer, MCPTool
from bot.chat.cards import Exhibit, Question
from bot.config import McpServer
from bot.errors import SaysoError
from bot.gate.journal import by_policy
from bot.gate.mutation import Unknowable
from bot.gate.stop import Interrupted
from bot.tools.call import Call, Proposal
from bot.tools.kind import Arguments, Tool
from bot.tools.sandboxed import RunTool, refuse, run_approved
from policies import Allow, Ask, Reason, Refuse, decide_mcp
from policies.actions import McpCall

REST_FACTOR = 5  # a server that failed is left alone for this many times as long as that took


class McpTool(Tool):
    name, needs_repository = "mcp", False  # one name in metrics for them all

    def __init__(self, tool: MCPTool) -> None:
        self._tool = tool

    @property
    def signature(self) -> MCPTool:
        return self._tool

    async def decide(self, call: Call, arguments: Arguments) -> Decision:
        policy, server = call.active.policy, self._tool.server
        verdict = decide_mcp(server, self._tool.remote_name, policy.rules())
        if server not in policy.mcp:
            verdict = Refuse((Reason("mcp-removed", f"An operator has removed the server {server}."),))
        if isinstance(verdict, Refuse):
            return await refuse(call, verdict)
        return await call.authorise(partial(_propose, self._action(arguments), verdict))

    async def run(self, call: Call, arguments: Arguments) -> ToolOutput:
        mutation, name = (
            RunTool(self._action(arguments), partial(self._call, call, arguments)),
            self._tool.spec.name,
        )
        return await call.carry_out(lambda _, permits: run_approved(call, permits[0], mutation, name))

    def _action(self, arguments: Arguments) -> McpCall:
        return McpCall(
            self._tool.server, self._tool.remote_name, json.dumps(arguments, indent=1, ensure_ascii=False)
        )

    async def _call(self, call: Call, arguments: Arguments) -> ToolOutput:
        try:
            async with call.active.interrupt.during(repeatable=False):
                await (
                    self._tool.connection.connect()
                )  # if this fails, the call is known not to have been made
                return await self._tool.run(arguments)
        except Interrupted:
            raise Unknowable("The run was stopped before the server answered.") from None
        except ToolError as error:  # the server may have acted before the connection failed
            raise Unknowable(str(error)) from error


async def _propose(action: McpCall, verdict: Allow | Ask) -> Proposal:
    if isinstance(verdict, Allow):
        return Proposal((action,), by_policy("mcp-allow"))
    question = Question(
        "mcp",
        "Call this MCP tool?",
        f"call {action.tool} on {action.server}",
        tuple(reason.sentence for reason in verdict.reasons),
        (("Server", action.server), ("Tool", action.tool)),
        (Exhibit("Arguments", action.arguments, "arguments.json"),),
    )
    return Proposal((action,), question)


class SharedServer:
    """One connection for all threads. A server that is down holds up one attempt, not every run in turn."""

    def __init__(self, name: str, settings: McpServer) -> None:
        self.name = name
        self.settings = settings
        self._connection: MCPConnection | None = None
        self._lock = asyncio.Lock()
        self._problem: str | None = None
        self._retry_at = 0.0

    @property
    def tools(self) -> Mapping[str, Tool]:
        """As last listed, so that a call which was approved meanwhile fails with the true cause."""
        return (
            {name: McpTool(tool) for name, tool in self._connection.tools.items()} if self._connection else {}
        )

    async def reach(self) -> str | None:
        """Why it cannot be reached, if it cannot."""
        async with self._lock:
            if (began := time.monotonic()) >= self._retry_at:
                try:
                    await self._connect()
                    self._problem = None
                except (AgentError, SaysoError) as error:
                    now = time.monotonic()
                    self._problem, self._retry_at = str(error), now + (now - began) * REST_FACTOR
            return self._problem

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()

    async def _connect(self) -> None:
        if self._connection is None:
            s = self.settings.resolved()
            self._connection = MCPConnection(
                MCPServer(self.name, s.command, s.args, s.env, url=s.url, headers=s.headers)
            )
        await self._connection.connect()
