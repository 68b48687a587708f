"""Tools: the built-in ones that work in a sandbox, and your own functions. MCP is in `agent.tools.mcp`."""

from agent.tools.base import Tool, ToolOutput, ToolSpec
from agent.tools.builtin import TOOL_NAMES, sandbox_tools
from agent.tools.function import function_tool

__all__ = ["TOOL_NAMES", "Tool", "ToolOutput", "ToolSpec", "function_tool", "sandbox_tools"]
