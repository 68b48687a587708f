"""An MCP server for the tests, on stdio when run as a script."""

import asyncio
import os

from mcp.server.mcpserver import MCPServer


def build():
    server = MCPServer("sample", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int) -> int:
        """Adds two numbers."""
        return a + b

    @server.tool(name="env.get")
    def variable(name: str) -> str:
        return os.environ.get(name, "unset")

    @server.tool()
    async def hang() -> None:
        await asyncio.Event().wait()

    @server.tool()
    def pid(then_exit: bool = False) -> int:
        return os._exit(1) if then_exit else os.getpid()

    return server


if __name__ == "__main__":
    build().run()
