"""The tools that a run is offered: the sandbox's, Sayso's own, and those that the operator has enabled."""

import asyncio
from collections.abc import Mapping, Sequence

from agent.errors import AgentError
from agent.skills import Skills, load_skills
from agent.tools.builtin import builtin_signatures
from bot.config import McpServer, Policy
from bot.errors import ConfigError
from bot.tools.kind import FreeTool, Kind, Tool
from bot.tools.mcp import SharedServer
from bot.tools.sandboxed import Builtin, UseSkill


class Toolkit:
    def __init__(self, own: Sequence[Tool]) -> None:
        self.kinds = {tool.name: tool for tool in own if isinstance(tool, Kind | FreeTool)}
        self._builtin, self._own = [*map(Builtin, builtin_signatures())], own
        self._skill_sources: tuple[str, ...] = ()
        self._use_skill = UseSkill(load_skills(()))
        self._servers: dict[str, SharedServer] = {}

    def skills(self, policy: Policy) -> Skills:
        if self._skill_sources != policy.agent.skills:
            try:
                self._use_skill, self._skill_sources = (
                    UseSkill(load_skills(policy.agent.skills)),
                    policy.agent.skills,
                )
            except AgentError as error:
                raise ConfigError(f"`skills` under [agent] in sayso.toml: {error}") from error
        return self._use_skill.skills

    async def offered(self, policy: Policy, *, has_repository: bool) -> tuple[dict[str, Tool], list[str]]:
        """The tools for one run, and a sentence for each MCP server that could not be reached."""
        refusals = [rule for rule in policy.policy.rules if rule.verdict == "refuse"]
        own = [
            tool
            for tool in self._own
            if tool.offered
            and (has_repository or not tool.needs_repository)
            and not any(rule.matches_tool(tool.name) for rule in refusals)
        ]
        tools = {
            tool.name: tool
            for tool in [*self._builtin, *own, *([self._use_skill] if self.skills(policy) else [])]
        }
        await self._drop_changed(policy.mcp)
        problems = []
        servers = [
            self._servers.setdefault(name, SharedServer(name, each)) for name, each in policy.mcp.items()
        ]
        for server, problem in zip(servers, await asyncio.gather(*(s.reach() for s in servers)), strict=True):
            tools |= server.tools
            if problem:
                problems.append(f"The tools of the MCP server {server.name} are not available. {problem}")
        return tools, problems

    async def close(self) -> None:
        await self._drop_changed({})

    async def _drop_changed(self, wanted: Mapping[str, McpServer]) -> None:
        changed = [name for name, server in self._servers.items() if wanted.get(name) != server.settings]
        for server in [self._servers.pop(name) for name in changed]:
            await server.close()
