"""The tool loop. All of its state is the conversation, so it resumes wherever that was left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from agent.errors import ContextOverflow, ModelRejected, ToolError
from agent.events import Listener, Replied, ToolFinished, ToolStarted
from agent.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage, unanswered
from agent.models.base import Model
from agent.tools.base import Tool, ToolOutput

ASK_FOR_ANSWER = UserMessage("[Your last reply was empty. Carry on, or give your whole answer now.]")


@dataclass(frozen=True)
class Allow:
    """Run the call."""


@dataclass(frozen=True)
class Refuse:
    """Do not run the call; tell the model why."""

    reason: str = "The user did not allow this call."


@dataclass(frozen=True)
class Pause:
    """End the loop here. The call is offered again when the loop resumes."""


@dataclass(frozen=True)
class Request:
    """A well-formed tool call that is about to run."""

    id: str
    name: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Finished:
    text: str


@dataclass(frozen=True)
class Paused:
    request: Request


@dataclass(frozen=True)
class Halted:
    reason: str


Decision = Allow | Refuse | Pause
Ending = Finished | Paused | Halted


class Turn(Protocol):
    """The caller's side of the loop: it keeps the conversation and has the last word on each move."""

    @property
    def messages(self) -> Sequence[Message]: ...

    async def append(self, message: Message) -> None: ...

    async def before_step(self) -> Halted | None:
        """Called before each model call: the place for limits, new messages and compaction."""

    async def before_tool(self, request: Request) -> Decision | ToolOutput:
        """A `ToolOutput` means that the caller has dealt with the call itself."""

    async def shrink(self) -> bool:
        """The model refused the conversation as too long. False if it cannot be made shorter."""


@dataclass(frozen=True)
class Loop:
    model: Model
    tools: Mapping[str, Tool]
    instructions: str = ""
    listener: Listener = lambda event: None

    async def run(self, turn: Turn) -> Ending:
        while True:
            for call in unanswered(turn.messages):
                output = await self._answer(turn, call)
                if isinstance(output, Paused):
                    return output
                result = ToolResult(call.id, output.text, output.is_error, images=output.images)
                await turn.append(result)
                self.listener(ToolFinished(call, result))
            if isinstance(last := turn.messages[-1], AssistantMessage):
                if ending := self._ending(last, turn.messages[:-1]):
                    return ending
                await turn.append(ASK_FOR_ANSWER)
            if halted := await turn.before_step():
                return halted
            try:
                reply = await self._ask(turn)
            except ModelRejected:
                if turn.messages[-1] != ASK_FOR_ANSWER:
                    raise
                reply = AssistantMessage()  # the run had ended, and asking again was only worth a try
            await turn.append(reply)
            self.listener(Replied(reply))

    def _ending(self, reply: AssistantMessage, earlier: Sequence[Message]) -> Ending | None:
        """None if the model did some work and then said nothing. It is asked for its answer once."""
        if reply.refused:
            return Halted(
                f"The model {reply.model or self.model.name} declined to answer, or its provider's content "
                "policy withheld the reply. Reword the request."
            )
        if reply.text.strip() or reply.cut_off or not earlier:
            return Finished(reply.text)
        if earlier[-1] != ASK_FOR_ANSWER:
            return None if _last_reply(earlier).tool_calls else Finished(reply.text)
        # Its findings may be beside its last call, but they are no answer to what a person said after that.
        before = earlier[:-2]
        return Finished(_last_reply(before).text if before and before[-1].role == "tool" else "")

    async def _ask(self, turn: Turn) -> AssistantMessage:
        specs = [tool.spec for tool in self.tools.values()]
        while True:
            try:
                return await self.model.reply(
                    turn.messages, instructions=self.instructions, tools=specs, listener=self.listener
                )
            except ContextOverflow:
                if not await turn.shrink():
                    raise

    async def _answer(self, turn: Turn, call: ToolCall) -> ToolOutput | Paused:
        try:
            request = self._parse(turn, call)
            match await turn.before_tool(request):
                case Pause():
                    return Paused(request)
                case Refuse(reason):
                    return ToolOutput(reason, is_error=True)
                case ToolOutput() as output:
                    return output
                case Allow():
                    self.listener(ToolStarted(call))
                    return await self.tools[call.name].run(request.arguments)
                case other:
                    raise TypeError(f"The approval hook must give Allow, Refuse or Pause, not {other!r}.")
        except ToolError as error:
            return ToolOutput(str(error), is_error=True)

    def _parse(self, turn: Turn, call: ToolCall) -> Request:
        reply = _last_reply(turn.messages)
        if reply.cut_off and call is reply.tool_calls[-1]:
            raise ToolError("Not run: your reply hit the output limit during this call. Send a smaller one.")
        if call.name not in self.tools:
            raise ToolError(f"There is no tool named {call.name!r}. The tools are: {', '.join(self.tools)}.")
        return Request(call.id, call.name, self.tools[call.name].parse(call.arguments))


def _last_reply(messages: Sequence[Message]) -> AssistantMessage:
    return next((m for m in reversed(messages) if isinstance(m, AssistantMessage)), AssistantMessage())
