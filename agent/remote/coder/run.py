"""Following a chat from a message to the end of its turn, across dropped sockets and tool calls."""

import asyncio
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from tenacity import AsyncRetrying, retry_if_exception_type, wait_exponential

from agent.coder.chats import Chat, Json
from agent.coder.client import budget_spent, is_about_budget
from agent.coder.errors import ChatError, CoderError, Unreachable
from agent.messages import ToolCall
from agent.remote.coder.calls import OUTPUT_TOOL, Calls, pending_calls
from agent.remote.coder.stop import Stop
from agent.remote.coder.transcript import Transcript, calls_in
from agent.remote.turns import Deadline, WantedOutput, halted, paused, result_of
from agent.result import Result

FIRST_DELAY, LONGEST_DELAY = 0.05, 5.0
DETAIL_WAIT = 5.0  # an `error` status comes before the event that explains it


@dataclass
class ChatRun:
    chat: Chat
    transcript: Transcript
    calls: Calls
    output: WantedOutput | None
    deadline: Deadline
    tool_patience: float
    reconnect_for: float
    stop: Stop
    _timed_out_calls: list[ToolCall] = field(default_factory=list)  # Coder gave up on them before we answered

    async def finish(self) -> Result[Any]:
        first = len(self.transcript.messages)
        while True:
            await self._follow_turn()
            if self.stop.requested:
                return halted(self.transcript.messages, first)
            waiting, self._timed_out_calls = (
                [*self._timed_out_calls, *pending_calls(self.transcript.messages)],
                [],
            )
            ending = await self.calls.finish(waiting) or self._conclude(first, waiting)
            async with self.stop.sending:
                if self.stop.requested:
                    return halted(self.transcript.messages, first)
                if isinstance(ending, Result):
                    return ending
                await self.chat.post([{"type": "text", "text": ending}])

    def _conclude(self, first: int, waiting: list[ToolCall]) -> Result[Any] | str:
        """The result, or the message that asks again for a structured answer."""
        messages = self.transcript.messages
        result = result_of(messages, first)
        if self.calls.paused:
            return paused(result, self.calls.paused, [call.id for call in waiting])
        if not self.output or self.stop.requested:
            return result
        given = [call.arguments for call in calls_in(messages[first:]).values() if call.name == OUTPUT_TOOL]
        answer = self.output.read([*reversed(given), result.text])
        return answer if isinstance(answer, str) else result_of(messages, first, output=answer)

    async def _follow_turn(self) -> None:
        reconnecting = AsyncRetrying(
            retry=retry_if_exception_type(Unreachable),
            wait=wait_exponential(multiplier=FIRST_DELAY, max=LONGEST_DELAY),
            stop=lambda state: state.idle_for >= self.reconnect_for,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            while await reconnecting(self._follow_connection):
                pass
        except Unreachable as error:
            raise Unreachable(
                f"{error} The turn may still be running: pick it up with "
                f"`CoderAgent(chat_id={self.chat.id!r}).resume()`."
            ) from error

    async def _follow_connection(self) -> bool:
        """Whether the turn goes on. A connection that broke after bringing news is not a failed attempt."""
        before = self.transcript.progress
        try:
            async with self.deadline.ticking():
                asked = await self._listen()
            if asked:
                await self._answer(asked)
        except Unreachable:
            if self.transcript.progress == before or not self.reconnect_for:
                raise
            return True
        return bool(asked)

    async def _sleep(self, seconds: float) -> None:
        async with self.deadline.ticking():
            await asyncio.sleep(seconds)

    async def _listen(self) -> list[ToolCall]:
        """One connection, until the turn ends or needs these calls answered."""
        self.transcript.restart_preview()
        try:
            async with (
                aclosing(self.chat.events(self.transcript.last_id)) as events,
                asyncio.timeout(None) as detail,
            ):
                async for event in events:
                    self.transcript.take(event)
                    match event:
                        case {"type": "action_required", "action_required": {"tool_calls": [_, *_] as asked}}:
                            return [ToolCall(c["tool_call_id"], c["tool_name"], c["args"]) for c in asked]
                        case {"type": "status", "status": {"status": "waiting" | "completed"}}:
                            break
                        case {"type": "status", "status": {"status": "error"}}:
                            detail.reschedule(asyncio.get_running_loop().time() + DETAIL_WAIT)
                        case {"type": "error", "error": error}:
                            raise self._failure(error)
        except TimeoutError:
            raise self._failure({}) from None
        return []

    async def _answer(self, asked: list[ToolCall]) -> None:
        results = await self.calls.answer(asked, self.tool_patience)
        wire = [{"tool_call_id": r.call_id, "output": r.text, "is_error": r.is_error} for r in results]
        if self.stop.requested:
            await self.chat.interrupt()  # Coder would wait for these results if the first interrupt was lost
        elif not await self.chat.answer(wire):
            self._timed_out_calls += [call for call in asked if call not in self._timed_out_calls]

    def _failure(self, error: Json) -> CoderError:
        said = str(error.get("message") or "Coder gave no reason").rstrip(".")
        if is_about_budget(f"{error.get('kind')} {said}"):
            return budget_spent(said, error.get("status_code"))
        fix = "Send the prompt again." if error.get("retryable") else "Open the chat in Coder to see more."
        return ChatError(
            f"The turn in the chat {self.chat.id} failed: {said}. {fix}", status=error.get("status_code")
        )
