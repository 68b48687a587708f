"""A command, or another tool's call, in the sandbox; and a call to an MCP server."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from agent.errors import SandboxLost, ToolError
from agent.tools.base import ToolOutput
from bot.gate.mutation import Evidence, Fence, Mutation, Unknowable
from policies.actions import Bash, McpCall


@dataclass
class RunTool(Mutation):
    """It has succeeded if it ran; how it went is its `exit_code`. `output` is kept for the model."""

    tool_action: Bash | McpCall
    run: Callable[[], Awaitable[ToolOutput]]
    output: ToolOutput | None = None

    @property
    def action(self) -> Bash | McpCall:
        return self.tool_action

    async def apply(self, fence: Fence) -> Evidence:
        await fence()
        try:
            self.output = await self.run()
        except SandboxLost as error:
            raise Unknowable(f"The sandbox died while it ran: {error}") from error
        except ToolError as error:
            if isinstance(self.action, McpCall):  # the server may have acted before the connection failed
                raise Unknowable(str(error)) from error
            raise
        return dict(self.output.facts) or {"is_error": self.output.is_error}

    async def find(self) -> Evidence | None:
        raise Unknowable("Sayso restarted while it was running.")
