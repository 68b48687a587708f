"""What every run is given: the model, and the tools that the operator has enabled."""

import asyncio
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

# The loop uses tools only to describe them and to check arguments, and neither touches a sandbox.
_NO_SANDBOX = cast(Sandbox, None)


class Toolkit:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._sandboxed = sandbox_tools(_NO_SANDBOX)
        self._declared = declared_tools()
        self._skills: tuple[tuple[str, ...], Skills] = ((), load_skills(()))
        self._connections: dict[str, tuple[McpServer, MCPConnection]] = {}
        self._connecting = asyncio.Lock()

    def skills(self, policy: Policy) -> Skills:
        if self._skills[0] != policy.agent.skills:
            try:
                self._skills = policy.agent.skills, load_skills(policy.agent.skills)
            except AgentError as error:
                raise ConfigError(f"`skills` under [agent] in sayso.toml: {error}") from error
        return self._skills[1]

    async def offered(self, policy: Policy, *, has_repository: bool) -> tuple[dict[str, Tool], list[str]]:
        """The tools for one run, and a sentence for each MCP server that could not be reached."""
        tools = self._sandboxed | {
            n: tool for n, tool in self._declared.items() if has_repository or n in EVERYWHERE
        }
        if skills := self.skills(policy):
            tools["use_skill"] = skills.tool(_NO_SANDBOX)
        problems = []
        async with self._connecting:
            await self._drop_changed(policy.mcp)
            for name, server in policy.mcp.items():
                try:
                    tools |= {
                        tool.spec.name: tool for tool in (await self._connect(name, server)).tools.values()
                    }
                except (AgentError, SaysoError) as error:
                    problems.append(f"The tools of the MCP server {name} are not available. {error}")
        return tools, problems

    async def close(self) -> None:
        await self._drop_changed({})

    async def _connect(self, name: str, server: McpServer) -> MCPConnection:
        if name not in self._connections:
            s = server.resolved()
            connection = MCPConnection(
                MCPServer(name, s.command, s.args, s.env, url=s.url, headers=s.headers)
            )
            self._connections[name] = server, connection
        connection = self._connections[name][1]
        await connection.connect()
        return connection

    async def _drop_changed(self, wanted: Mapping[str, McpServer]) -> None:
        for name in [name for name, (server, _) in self._connections.items() if wanted.get(name) != server]:
            await self._connections.pop(name)[1].close()
