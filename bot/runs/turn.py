"""The bot's side of the tool loop: limits and new requests before each step, the gate before each call."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agent.compaction import compact, needs_compaction, without_images
from agent.errors import ImageRejected, ModelError, SandboxLost, ToolError
from agent.loop import Decision, Finished, Halted, Loop, Paused, Refuse, Request
from agent.messages import AssistantMessage, Message, UserMessage, unanswered
from agent.models import Model
from agent.tools import ToolOutput
from bot.chat.markup import escape
from bot.chat.quoting import notice
from bot.chat.service import Chat
from bot.gate import EXPLAINED
from bot.gate.outages import is_passing
from bot.runs.direct import DIRECT_CALL, run_tool_directly
from bot.runs.ending import CARRY_ON, Ending, halted
from bot.runs.intake import Intake
from bot.runs.limits import over_limit
from bot.runs.links import Links
from bot.runs.model import RunModel
from bot.runs.start import Starts
from bot.runs.toolkit import Toolkit
from bot.store import mail
from bot.telemetry import Telemetry
from bot.tools.active import ActiveRun
from bot.tools.call import SUPERSEDED, Call, Calls
from bot.tools.kind import Arguments, Tool
from bot.tools.publish import Publish

CUT_OFF = ":warning: The answer stops at the model's output limit. Mention me for the rest."
IMAGES_REFUSED = "The model could not take the images, so I am going on without them."
IMAGES_LEFT_OUT = "\n" + notice("Your provider refused the images here. Their files are still there.")
MOVED = Halted("The thread has moved, so it needs other tools and instructions.")


@dataclass(frozen=True)
class TurnTaker:
    model: Model
    toolkit: Toolkit
    publish: Publish
    calls: Calls
    chat: Chat
    telemetry: Telemetry
    links: Links
    starts: Starts

    async def take(self, active: ActiveRun) -> Ending | None:
        """Takes a run as far as it can go: to its ending, or to a card, and then it gives None."""
        if active.run.purpose != "task":
            call = self.calls(active, DIRECT_CALL)
            return await run_tool_directly(call, self.toolkit.kinds[active.run.purpose])
        tools, problems = await self.toolkit.offered(active.policy, has_repository=bool(active.thread.repo))
        instructions = await self.starts.prompt_of(active)
        model = RunModel(self.model, active, self.telemetry)
        runnable = {name: _LoopTool(tool, self.telemetry) for name, tool in tools.items()}
        intake = Intake(active, self.chat, model, self.links)
        turn = BotTurn(active, model, runnable, self.calls, intake, _place(active))
        if problems and not active.run.heard:
            await active.say(f":warning: {escape(' '.join(problems))}")
        await turn.begin()
        while True:
            try:
                result = await Loop(model, runnable, instructions, active.reporter.listen).run(turn)
                break
            except ModelError as error:
                if not (isinstance(error, ImageRejected) and await _leave_out_images(active)):
                    return Ending("failed", remark=f"{escape(str(error))} {CARRY_ON}")
        match result:
            case Paused():
                return None
            case Halted() if result is MOVED:
                return await self.take(active)
            case Halted(reason) if isinstance(last := turn.messages[-1], AssistantMessage) and last.refused:
                return Ending("failed", remark=f"{escape(reason)} The work so far is kept.")
            case Halted(reason):
                return halted(active, reason)
            case Finished(text):
                await active.box()  # if it was lost meanwhile, the thread must hear of that
                last = next(m for m in reversed(turn.messages) if isinstance(m, AssistantMessage))
                published = await self._act_on_preferences(active)
                remark = "\n".join(filter(None, [CUT_OFF if last.cut_off else "", published]))
                return Ending("succeeded", text, remark, tells_of_publish=bool(published))

    async def _act_on_preferences(self, active: ActiveRun) -> str:
        if not (active.thread.repo and active.policy.standing_preferences):
            return ""
        output = await self.publish.by_preference(self.calls(active, "preference"))
        if not (text := escape(output.text)):
            return ""
        await active.note(f"After your last run, by the requester's standing preference: {output.text}")
        linked = text if output.is_error else re.sub(r"https?://\S+$", r"<\g<0>>", text, count=1, flags=re.M)
        return f"By the standing preference of <@{active.run.requester}>: {linked}"


class _LoopTool:
    """A tool as the loop runs it: `decide` gives it the call that `run` then carries out."""

    _call: Call

    def __init__(self, tool: Tool, telemetry: Telemetry) -> None:
        self.spec, self._tool, self._telemetry = tool.signature.spec, tool, telemetry

    def parse(self, arguments: str) -> dict[str, Any]:
        return self._tool.signature.parse(arguments)

    async def decide(self, call: Call, arguments: Arguments) -> Decision:
        self._call, self._began = call, time.monotonic()
        with self._telemetry.span("authorisation", tool=self._tool.name):
            try:
                decision = await self._tool.decide(call, arguments)
            except EXPLAINED as error:
                decision = Refuse(await self._failed(error))
        if isinstance(decision, Refuse):
            self._count("failed")
        return decision

    async def run(self, arguments: Arguments) -> ToolOutput:
        with self._telemetry.span("tool call", tool=self._tool.name):
            try:
                output = await self._tool.run(self._call, arguments)
            except EXPLAINED as error:
                output = ToolOutput(await self._failed(error), is_error=True)
        self._count("failed" if output.is_error else "succeeded")
        return output

    async def _failed(self, error: Exception) -> str:
        if isinstance(error, SandboxLost):
            self._call.active.workspace.recheck()
        if is_passing(error):  # it has outlasted the wait, and the model's account of that may differ
            await self._call.active.say(f":warning: {escape(str(error))} The work is kept.")
        if not isinstance(error, ToolError) or self._call.resumed:
            await self._call.settle(str(error))
        return str(error)

    def _count(self, status: str) -> None:
        self._telemetry.tool_call(self._tool.name, status, time.monotonic() - self._began)


@dataclass(frozen=True)
class BotTurn:
    active: ActiveRun
    model: RunModel
    tools: Mapping[str, _LoopTool]
    calls: Calls
    intake: Intake
    place: tuple[str | None, str | None]

    @property
    def messages(self) -> Sequence[Message]:
        return self.active.conversation.messages

    async def append(self, message: Message) -> None:
        self.active.conversation.append(message)

    async def begin(self) -> None:
        """A new run hears its request. One whose card was withdrawn drops the calls that waited behind it."""
        if not self.active.run.heard:
            await self._listen()
        elif unanswered(self.messages) and await (call := self._next_call()).card_state() == "superseded":
            await call.settle()
            self.active.conversation.answer_the_rest(SUPERSEDED)

    async def before_step(self) -> Halted | None:
        if _place(self.active) != self.place:
            return MOVED
        if halt := await self._listen():
            return halt
        if needs_compaction(self.model, self.messages):
            await self.shrink()
        return None

    async def before_tool(self, request: Request) -> Decision:
        if not (call := self._next_call()).resumed:
            self.active.check()
        self.active.reporter.calling(request)
        return await self.tools[request.name].decide(call, request.arguments)

    async def shrink(self) -> bool:
        compacted = await compact(self.model, self.messages)
        if compacted.shrunk:
            self.active.conversation.replace(compacted.messages)
        return compacted.shrunk

    def _next_call(self) -> Call:
        return self.calls(self.active, self.active.conversation.next_seq)

    async def _listen(self) -> Halted | None:
        """Stores the conversation so far, and adds the notes and the requests that have come since."""
        active = self.active
        await active.box()
        async with active.change() as change:
            requests = await mail.unheard(change.session, active.run)
            halt = await over_limit(change.session, active.run, active.policy)
            if change.thread.notes:
                active.conversation.append(UserMessage("\n".join(map(notice, change.thread.notes))))
                change.thread.notes = []
        active.check()
        if requests and not (halt and active.run.steps):  # otherwise they start the next run
            await self.intake.hear(requests)
        return halt


def _place(active: ActiveRun) -> tuple[str | None, str | None]:
    """The repository and the base, on which a turn's tools and instructions depend."""
    return active.thread.repo, (active.thread.lineage or {}).get("base")


async def _leave_out_images(active: ActiveRun) -> bool:
    """A refused image would fail every later request. Those that the model has already seen go last."""
    messages = active.conversation.messages
    seen = max((n for n, message in enumerate(messages) if message.role == "assistant"), default=0)
    for start in (seen, 0):
        if (kept := without_images(messages[start:], IMAGES_LEFT_OUT)) != messages[start:]:
            active.conversation.replace([*messages[:start], *kept])
            await active.say(f":warning: {IMAGES_REFUSED}")
            return True
    return False
