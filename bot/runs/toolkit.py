"""What every run is given: the model, and the tools that the operator has enabled."""

import asyncio
import time
from collections.abc import Mapping
from typing import cast

from agent.errors import AgentError
from agent.models import Model
from agent.sandboxes import Sandbox
from agent.skills import Skills, load_skills
from agent.tools import Tool, sandbox_tools
from agent.tools.mcp import MCPConnection, MCPServer
from bot.config import McpServer, Policy
from bot.errors import ConfigError, SaysoError
from bot.runs.tools.declared import EVERYWHERE, declared_tools

REST_FACTOR = 5  # an MCP server that failed is left alone for this many times as long as that took
# The loop uses tools only to describe them and to check arguments, and neither touches a sandbox.
_NO_SANDBOX = cast(Sandbox, None)


class Toolkit:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._sandboxed = sandbox_tools(_NO_SANDBOX)
        self._declared = declared_tools()
        self._skills: tuple[tuple[str, ...], Skills] = ((), load_skills(()))
        self._servers: dict[str, _Server] = {}

    def skills(self, policy: Policy) -> Skills:
        if self._skills[0] != policy.agent.skills:
            try:
                self._skills = policy.agent.skills, load_skills(policy.agent.skills)
            except AgentError as error:
                raise ConfigError(f"`skills` under [agent] in sayso.toml: {error}") from error
        return self._skills[1]

    async def offered(self, policy: Policy, *, has_repository: bool) -> tuple[dict[str, Tool], list[str]]:
        """The tools for one run, and a sentence for each MCP server that could not be reached."""
        refusals = [rule for rule in policy.policy.rules if rule.verdict == "refuse"]
        tools = self._sandboxed | {
            name: tool
            for name, tool in self._declared.items()
            if (has_repository or name in EVERYWHERE)
            and not any(rule.matches_tool(name) for rule in refusals)
        }
        if skills := self.skills(policy):
            tools["use_skill"] = skills.tool(_NO_SANDBOX)
        await self._drop_changed(policy.mcp)
        problems = []
        servers = [self._server(name, settings) for name, settings in policy.mcp.items()]
        for server, problem in zip(servers, await asyncio.gather(*(s.reach() for s in servers)), strict=True):
            tools |= server.tools
            if problem:
                problems.append(f"The tools of the MCP server {server.name} are not available. {problem}")
        return tools, problems

    async def close(self) -> None:
        await self._drop_changed({})

    def _server(self, name: str, settings: McpServer) -> "_Server":
        return self._servers.setdefault(name, _Server(name, settings))

    async def _drop_changed(self, wanted: Mapping[str, McpServer]) -> None:
        changed = [name for name, server in self._servers.items() if wanted.get(name) != server.settings]
        for server in [self._servers.pop(name) for name in changed]:
            await server.close()


class _Server:
    """One connection for all threads. A server that is down holds up one attempt, not every run in turn."""

    def __init__(self, name: str, settings: McpServer) -> None:
        self.name = name
        self.settings = settings
        self._connection: MCPConnection | None = None
        self._turns = asyncio.Lock()
        self._problem: str | None = None
        self._retry_at = 0.0

    @property
    def tools(self) -> Mapping[str, Tool]:
        """As last listed, so that a call which was approved meanwhile fails with the true cause."""
        return self._connection.tools if self._connection else {}

    async def reach(self) -> str | None:
        """Why it cannot be reached, if it cannot."""
        async with self._turns:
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
