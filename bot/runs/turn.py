"""The bot's side of the tool loop: limits and new mentions before each step, the gate before each call."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import func, select

from agent.compaction import compact, needs_compaction
from agent.errors import SandboxLost, ToolError
from agent.loop import Halted, Pause, Request
from agent.messages import Message, UserMessage
from agent.tools import Tool, ToolOutput, sandbox_tools
from agent.tools.mcp import MCPTool
from bot.gate.perform import EXPLAINED
from bot.runs.active import ActiveRun
from bot.runs.calls import Answer, Call
from bot.runs.intake import Intake
from bot.runs.model import RunModel
from bot.runs.requests import joined
from bot.runs.toolkit import Toolkit
from bot.runs.tools.attach import attach
from bot.runs.tools.declared import EVERYWHERE, WITH_REPOSITORY, BotTools
from bot.runs.tools.grants import Grants
from bot.runs.tools.mcp import McpToolCall
from bot.runs.tools.sandboxed import Execute, SandboxCall
from bot.slack.text import notice
from bot.slack.wording import count, money
from bot.store.tables import Run
from bot.store.threads import Change
from bot.workspace.pool import Box

DAY = 86400


class BotTurn:
    def __init__(
        self, active: ActiveRun, toolkit: Toolkit, tools: Mapping[str, Tool], grants: Grants
    ) -> None:
        self.model = RunModel(toolkit.model, active)
        self._active = active
        self._toolkit = toolkit
        self._tools = tools
        self._grants = grants
        self._bound: dict[tuple[str, str], Tool] = {}

    @property
    def messages(self) -> Sequence[Message]:
        return self._active.conversation.messages

    async def append(self, message: Message) -> None:
        self._active.conversation.append(message)

    async def listen(self) -> Halted | None:
        """Stores the conversation so far, and adds the news and the mentions that have come since."""
        active = self._active
        await active.box()
        async with active.change() as change:
            mentions = await joined(change.session, active.run)
            halted = await self._over_limit(change)
            if change.thread.notes:
                notices = "\n".join(map(notice, change.thread.notes))
                active.conversation.append(UserMessage(notices))
                change.thread.notes = []
        active.check()
        if mentions and not (halted and active.run.steps):  # otherwise they start the next run
            await Intake(active, self.model.takes_images, self.model.context_window).hear(mentions)
        return halted

    async def before_step(self) -> Halted | None:
        if halted := await self.listen():
            return halted
        if needs_compaction(self.model, self.messages):
            await self.shrink()
        return None

    async def shrink(self) -> bool:
        compacted = await compact(self.model, self.messages)
        if compacted.shrunk:
            self._active.conversation.replace(compacted.messages)
        return compacted.shrunk

    async def before_tool(self, request: Request) -> Answer:
        active, began = self._active, time.monotonic()
        call = Call.named(active, active.conversation.next_seq)
        if not call.resumed:
            active.check()
        active.reporter.calling(request)
        name = "mcp" if isinstance(self._tools[request.name], MCPTool) else request.name
        with active.services.telemetry.span("tool call", tool=name):
            try:
                answer = await self._answer(call, request)
            except EXPLAINED as error:
                if isinstance(error, SandboxLost):
                    active.workspace.doubt()
                if not isinstance(error, ToolError) or call.resumed:
                    await call.settle(str(error))
                answer = ToolOutput(str(error), is_error=True)
        if not isinstance(answer, Pause):
            status = "failed" if answer.is_error else "succeeded"
            active.services.telemetry.tool_call(name, status, time.monotonic() - began)
        return answer

    async def _answer(self, call: Call, request: Request) -> Answer:
        tool = self._tools[request.name]
        if isinstance(tool, MCPTool):
            return await McpToolCall(call, request, tool).answer()
        if request.name != "attach" and request.name in (*EVERYWHERE, *WITH_REPOSITORY):
            answer: Answer = await getattr(BotTools(call, self._grants), request.name)(**request.arguments)
            return answer
        box = await self._active.box()
        return await SandboxCall(
            call, request, self._executor(call, request.name, box), box, self._grants
        ).answer()

    def _executor(self, call: Call, name: str, box: Box) -> Execute:
        async def send(arguments: Mapping[str, Any]) -> ToolOutput:
            return await attach(call, arguments["path"])

        if name == "attach":
            return send
        if (box.name, name) not in self._bound:
            policy = self._active.policy
            self._bound[box.name, name] = (
                self._toolkit.skills(policy).tool(box.sandbox)
                if name == "use_skill"
                else sandbox_tools(
                    box.sandbox, [name], max_timeout=policy.limits.command_timeout.total_seconds()
                )[name]
            )
        return self._bound[box.name, name].run

    async def _over_limit(self, change: Change) -> Halted | None:
        run, limits = self._active.run, self._active.policy.limits
        if run.steps >= limits.max_steps:
            return Halted(f"I reached the limit of {count(limits.max_steps, 'step')} for one run.")
        if run.cost_usd >= limits.max_cost_usd:
            return Halted(f"I reached the cost limit of {money(limits.max_cost_usd)} for one run.")
        if limits.daily_cost_usd is not None:
            today = select(func.sum(Run.cost_usd)).where(
                Run.requester == run.requester, Run.due_at > time.time() - DAY
            )
            if (await change.session.scalar(today) or 0.0) >= limits.daily_cost_usd:
                return Halted(
                    f"You have reached your daily cost limit of {money(limits.daily_cost_usd)}, which counts "
                    "the last 24 hours. Ask again later, or ask an operator to raise `daily_cost_usd`."
                )
        return None
