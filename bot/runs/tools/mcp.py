"""A call to an MCP server. It acts outside the sandbox, so it has a receipt even when nobody is asked."""

import json
from dataclasses import dataclass

from agent.loop import Request
from agent.tools.base import ToolOutput
from agent.tools.mcp import MCPTool
from bot.gate.journal import by_policy
from bot.gate.kinds.command import RunTool
from bot.gate.mutation import Unknowable
from bot.runs.calls import Answer, Call
from bot.runs.interrupts import Interrupted
from bot.runs.proposal import Exhibit, Intended, Question
from bot.runs.tools.sandboxed import output_of, refuse
from bot.store.tables import Permit
from policies import Allow, Reason, Refuse, decide_mcp
from policies.actions import McpCall


@dataclass(frozen=True)
class McpToolCall:
    call: Call
    request: Request
    tool: MCPTool

    async def answer(self) -> Answer:
        policy = self.call.active.policy
        verdict = decide_mcp(self.tool.server, self.tool.remote_name, policy.rules())
        if self.tool.server not in policy.mcp:
            verdict = Refuse(
                (Reason("mcp-removed", f"An operator has removed the server {self.tool.server}."),)
            )
        if isinstance(verdict, Refuse):
            return await refuse(self.call, verdict)

        async def describe() -> Intended:
            action = self._action
            if isinstance(verdict, Allow):
                return Intended((action,), by_policy("mcp-allow"))
            question = Question(
                "mcp",
                "Call this MCP tool?",
                f"call {action.tool} on {action.server}",
                tuple(reason.sentence for reason in verdict.reasons),
                (("Server", action.server), ("Tool", action.tool)),
                (Exhibit("Arguments", action.arguments, "arguments.json"),),
            )
            return Intended((action,), question)

        return await self.call.gated(describe, self._perform)

    @property
    def _action(self) -> McpCall:
        arguments = json.dumps(self.request.arguments, indent=1, ensure_ascii=False)
        return McpCall(self.tool.server, self.tool.remote_name, arguments)

    async def _perform(self, permits: list[Permit]) -> ToolOutput:
        if permits[0].state == "authorised":
            self.call.active.check()
        mutation = RunTool(self._action, self._run)
        permit = await self.call.perform(permits[0], mutation)
        return mutation.output or await output_of(self.call, self.request.name, permit)

    async def _run(self) -> ToolOutput:
        try:
            async with self.call.active.interrupt.during(repeatable=False):
                await self.tool.connection.connect()  # if this fails, the call is known not to have been made
                return await self.tool.run(self.request.arguments)
        except Interrupted:
            raise Unknowable("The run was stopped before the server answered.") from None
