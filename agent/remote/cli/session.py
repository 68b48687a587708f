"""One ACP session with a program in a sandbox. All that the program says arrives in order, in one inbox."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

import acp
from acp import schema

from agent.messages import UserMessage
from agent.remote.cli.lines import JsonLines
from agent.remote.cli.programs import Launch
from agent.remote.cli.transcript import Transcript

CANCEL_GRACE = 10.0
INTERNAL_ERROR = -32603


@dataclass
class Question:
    """The program's request for permission."""

    call: schema.ToolCallUpdate
    options: Sequence[schema.PermissionOption]
    choice: asyncio.Future[str | None] = field(default_factory=asyncio.Future)

    def answer(self, kind: str | None) -> bool:
        """Chooses by kind, as ids differ. With no such option the request is cancelled, which denies it."""
        option = next((option.option_id for option in self.options if option.kind == kind), None)
        if not self.choice.done():
            self.choice.set_result(option)
        return option is not None


class Session:
    """Raises `acp.RequestError` for what the program refuses, and `ConnectionError` once it has gone."""

    def __init__(self, lines: JsonLines) -> None:
        self.lines = lines
        self.transcript = Transcript()
        self.question: Question | None = None  # taken from the inbox, and not yet answered
        self._inbox: asyncio.Queue[object] = asyncio.Queue()
        self._turn: asyncio.Task[schema.PromptResponse] | None = None
        self._id = ""
        client = cast(acp.Client, _Client(self._inbox))
        # Codex sends a notification that the SDK counts as unstable, and would log as an error.
        self._connection = acp.connect_to_agent(client, lines, use_unstable_protocol=True)

    @property
    def in_turn(self) -> bool:
        return self._turn is not None

    async def open(self, cwd: str, launch: Launch) -> None:
        # No file or terminal capability is offered: the program uses the sandbox's, never the host's.
        await self._connection.initialize(acp.PROTOCOL_VERSION)
        self._id = (await self._connection.new_session(cwd, **launch.meta)).session_id
        await self._connection.set_session_mode(session_id=self._id, mode_id=launch.mode)

    def prompt(self, message: UserMessage) -> None:
        blocks: list[Any] = [schema.TextContentBlock(type="text", text=message.text)] if message.text else []
        for image in message.images:
            blocks.append(
                schema.ImageContentBlock(type="image", data=image.base64, mime_type=image.media_type)
            )
        self.transcript.begin_turn(message)
        self._turn = asyncio.create_task(self._connection.prompt(session_id=self._id, prompt=blocks))
        self._turn.add_done_callback(self._inbox.put_nowait)

    async def listen(self) -> Question | str:
        """Goes on until the program has a question, or a reason for stopping."""
        while self.question is None or self.question.choice.done():
            item = await self._inbox.get()
            if isinstance(item, Question):
                self.question = item
            elif self._turn is not None and item is self._turn:
                turn, self._turn = self._turn, None
                self.transcript.end_turn(None if turn.exception() else turn.result().usage)
                stop_reason = turn.result().stop_reason
                if self.transcript.failed:
                    raise acp.RequestError(INTERNAL_ERROR, self.transcript.messages[-1].text.strip())
                return stop_reason
            else:
                self.transcript.take(item)
        return self.question

    async def cancel(self) -> bool:
        """Stops the turn, denying whatever it still asks. False if the program does not obey."""
        with suppress(TimeoutError, ConnectionError, acp.RequestError):
            async with asyncio.timeout(CANCEL_GRACE):
                if self.in_turn:
                    await self._connection.cancel(self._id)
                while self.in_turn and isinstance(heard := await self.listen(), Question):
                    heard.answer(None)
        return not self.in_turn

    async def close(self) -> None:
        await self._connection.close()
        if self._turn:
            await asyncio.gather(self._turn, return_exceptions=True)


class _Client:
    def __init__(self, inbox: asyncio.Queue[object]) -> None:
        self._inbox = inbox

    async def session_update(self, session_id: str, update: object, **meta: Any) -> None:
        self._inbox.put_nowait(update)

    async def auth_status_update(self, **status: Any) -> None:
        """The relay adds the credentials, so there is nothing to do."""

    async def ext_notification(self, method: str, params: dict[str, Any]) -> None:
        """A program's own extensions are of no use here."""

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **meta: Any,
    ) -> schema.RequestPermissionResponse:
        self._inbox.put_nowait(question := Question(tool_call, options))
        if (option := await question.choice) is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=option)
        )
