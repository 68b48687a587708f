"""Checks of what the operator adds to the agent: skills and MCP servers."""

import asyncio
from fnmatch import fnmatchcase

from agent.errors import AgentError
from agent.skills import load_skills
from agent.tools.mcp import MCPConnection, MCPServer
from bot.config import McpServer, Policy
from bot.errors import ConfigError
from bot.setup.checks import Check


async def check_skills(policy: Policy) -> list[Check]:
    if not policy.agent.skills:
        return []
    try:
        await asyncio.to_thread(load_skills, policy.agent.skills)
    except AgentError as error:
        return [Check.from_error("skills", error, "Correct skills under [agent].")]
    return [Check("skills", "ok", f"Loaded {', '.join(policy.agent.skills)}.")]


async def check_mcp_servers(policy: Policy) -> list[Check]:
    """Lists each server's tools, and calls none."""
    return await asyncio.gather(*(_check_server(name, server) for name, server in policy.mcp.items()))


async def _check_server(server: str, settings: McpServer) -> Check:
    name = f"mcp {server}"
    try:
        s = settings.resolved()
        address = MCPServer(server, s.command, s.args, s.env, url=s.url, headers=s.headers)
        async with MCPConnection(address) as connection:
            tools = sorted(tool.remote_name for tool in connection.tools.values())
    except (AgentError, ConfigError) as error:
        return Check.from_error(name, error, f"Correct [mcp.{server}].")
    if absent := [each for each in settings.allow if not any(fnmatchcase(tool, each) for tool in tools)]:
        fix = f"Correct allow under [mcp.{server}]. Its tools are {', '.join(tools) or 'none'}."
        return Check(name, "warning", f"It has no tool {', '.join(absent)}.", fix)
    return Check(name, "ok", f"It answers, with {len(tools)} tool(s).")
