"""`CoderAgent`: one chat on the Coder server, behind `generate` and `stream`."""

import asyncio
import base64
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import BaseModel

from agent.base import Approve, BaseAgent, Job, listed
from agent.cancelling import run_to_completion
from agent.coder.chats import ACTIVE, Chat, Json, Organization, media_type
from agent.coder.client import Coder
from agent.coder.errors import ChatError, CoderError, Unreachable
from agent.coder.workspace import Workspace
from agent.events import Listener
from agent.loop import Decision
from agent.messages import Message, UserMessage, unanswered
from agent.remote.coder.calls import LATE, OUTPUT_TOOL, Calls
from agent.remote.coder.run import ChatRun
from agent.remote.coder.stop import Stop
from agent.remote.coder.transcript import Transcript
from agent.remote.turns import Deadline, WantedOutput, halted, prompt_of
from agent.result import Result
from agent.sandboxed import as_bytes
from agent.tools.base import Tool
from agent.tools.chosen import OwnTool, by_name

Begin = Callable[[], Awaitable[Chat]]
STOP_WAIT = 15.0


class CoderAgent(BaseAgent):
    """Each prompt continues the same chat. `approve` sees only `tools`: Coder's own tools run unasked."""

    def __init__(
        self,
        model: str | None = None,
        *,
        workspace: Workspace | str | None = None,
        instructions: str = "",
        tools: Sequence[OwnTool] = (),
        mcp_servers: Sequence[str] = (),
        approve: Approve | None = None,
        chat_id: str | None = None,
        organization: str | None = None,
        timeout: float = 900.0,
        tool_patience: float = 240.0,
        reconnect_for: float = 60.0,
        coder: Coder | None = None,
    ) -> None:
        if not isinstance(workspace, Workspace | str | None):
            raise TypeError("`workspace` takes a name or a Workspace, such as a CoderSandbox's `.workspace`.")
        self._coder = coder or (workspace.coder if isinstance(workspace, Workspace) else Coder())
        self._workspace = Workspace(workspace, coder=self._coder) if isinstance(workspace, str) else workspace
        self._chat = None if chat_id is None else Chat(self._coder, chat_id)
        self._tools = _own_tools(listed(tools))
        self._mcp_servers: list[str] = listed(mcp_servers)
        self._model, self._instructions, self._approve = model, instructions, approve
        self._organization, self._timeout = organization, timeout
        self._tool_patience, self._reconnect_for = tool_patience, reconnect_for
        self._files: dict[str, bytes] = {}
        self._turn = asyncio.Lock()
        self._stop = Stop(asyncio.Lock())

    @property
    def chat_id(self) -> str | None:
        """Known from the first event on. It is all that another process needs to `resume`."""
        return self._chat.id if self._chat else None

    def attach(self, files: Mapping[str, bytes | str | os.PathLike[str]]) -> None:
        """Sends these files, by name, with the next prompt. Content is bytes, text, or a `Path` to read."""
        encoded = {name: as_bytes(name, content) for name, content in files.items()}
        for name, data in encoded.items():
            media_type(name, data)
        self._files |= encoded

    async def resume(
        self, *, output: type[BaseModel] | None = None, listener: Listener = lambda event: None
    ) -> Result[Any]:
        """Follows the chat's latest turn from its start to its end, whether or not it is still running."""
        return await self._converse((), output, {}, listener)

    async def interrupt(self) -> None:
        """Stops the running turn. Its `generate` returns what there is, with the status `halted`."""
        await self._halt(Chat.interrupt)

    async def archive(self) -> None:
        """Ends any turn and archives the chat. The workspace stays."""
        await self._halt(Chat.archive)

    async def destroy(self) -> None:
        """Stops a turn that this agent is following. The chat and the workspace stay."""
        self._stop.request()
        if self._turn.locked():
            await self.interrupt()

    async def _halt(self, tell_coder: Callable[[Chat], Awaitable[object]]) -> None:
        async def tell() -> None:
            async with self._stop.sending:
                if self._chat:
                    await tell_coder(self._chat)

        self._stop.request()
        await run_to_completion(tell())  # the caller may be a tool, which the request has just cancelled

    async def _run(self, job: Job, listener: Listener) -> Result[Any]:
        decided = {unanswered(job.messages)[0].id: job.decision} if job.decision else {}
        return await self._converse(job.messages, job.output, decided, listener)

    async def _converse(
        self,
        given: Sequence[Message],
        output: type[BaseModel] | None,
        decided: Mapping[str, Decision],
        listener: Listener,
    ) -> Result[Any]:
        async with self._only_run() as stop:
            deadline = Deadline(self._timeout, "The Coder Agent")
            prompt = prompt_of(given, fresh=not self._chat)
            # A chat's tools are fixed when it is made, so later turns give their answer as JSON text.
            wanted = WantedOutput(output, None if self._chat else OUTPUT_TOOL) if output else None
            if not (ready := await stop.unless_requested(self._prepare(prompt, wanted, deadline))):
                return halted(given, len(given))
            history, begin = ready
            transcript = Transcript(history, listener, {*self._tools, OUTPUT_TOOL})
            calls = Calls(self._tools, self._approve, decided, output, listener, stop)
            cost_before = await self._cost_before(history, resuming=not prompt)
            opening = asyncio.create_task(self._open(begin, stop))
            try:
                # We need the id of a turn that has begun, in order to stop it.
                if not (chat := await run_to_completion(opening)):
                    return halted(given, len(given))
                patience, reconnect_for = self._tool_patience, self._reconnect_for
                run = ChatRun(chat, transcript, calls, wanted, deadline, patience, reconnect_for, stop)
                result = await run.finish()
            except (Unreachable, ChatError):
                raise  # the turn is over, or out of reach, or someone else's
            except BaseException:
                stop.request()
                with suppress(CoderError):
                    if chat := opening.result():
                        await run_to_completion(chat.interrupt())
                raise
            finally:
                stop.request()
                await calls.ended()
            if cost_before is None or (cost := await chat.cost()) is None:
                return result
            return replace(result, usage=replace(result.usage, cost_usd=max(cost - cost_before, 0.0)))

    async def _cost_before(self, history: list[Json], *, resuming: bool) -> float | None:
        """Coder gives only a chat's total, so the cost of a later turn that is resumed cannot be known."""
        if not (self._chat and any(message["role"] == "assistant" for message in history)):
            return 0.0
        return None if resuming else await self._chat.cost()

    @asynccontextmanager
    async def _only_run(self) -> AsyncIterator[Stop]:
        """A run that is being stopped is waited for, a while. Any other makes this one fail."""
        busy = ChatError("A chat takes one turn at a time. Await the running one, or use another agent.")
        if self._turn.locked() and not self._stop.requested:
            raise busy
        self._stop = stop = Stop(self._stop.sending)
        async with AsyncExitStack() as stack:
            stack.callback(stop.request)
            try:
                async with asyncio.timeout(STOP_WAIT):
                    await stack.enter_async_context(self._turn)
            except TimeoutError:
                raise busy from None
            yield stop

    async def _prepare(
        self, prompt: UserMessage | None, wanted: WantedOutput | None, deadline: Deadline
    ) -> tuple[list[Json], Begin]:
        """Everything short of starting the turn: the messages that precede it, and the way to start it."""
        if self._workspace and prompt:
            await self._workspace.ensure()
        history = await self._history(prompt, deadline)
        if chat := self._chat:
            content = None
            if prompt:
                organization = Organization(self._coder, (await chat.describe())["organization_id"])
                content = await self._content(organization, prompt, wanted)
            return history, partial(self._continue, chat, content)
        if not prompt:
            raise ChatError("There is no chat to resume. Give the agent a `chat_id`, or a prompt.")
        home = self._workspace.organization_id if self._workspace else None
        organization = await Organization.find(self._coder, self._organization or home)
        settings = await self._settings(organization, wanted)
        content = await self._content(organization, prompt, wanted)
        return history, partial(self._create, organization, content, settings)

    async def _history(self, prompt: UserMessage | None, deadline: Deadline) -> list[Json]:
        """Raises if the chat cannot take the prompt."""
        if not self._chat:
            return []
        if not prompt:
            await self._chat.describe()
            history = await self._chat.history()
            prompts = [index for index, message in enumerate(history) if _is_prompt(message)]
            return history[: prompts[-1] + 1] if prompts else []
        async with deadline.ticking():
            while (state := await self._chat.describe())["status"] == "interrupting":
                await asyncio.sleep(0.1)
        if state["archived"]:
            raise ChatError(f"The chat {self._chat.id} is archived. Unarchive it in Coder, or start another.")
        if state["status"] in ACTIVE:
            raise ChatError(f"The chat {self._chat.id} is in a turn. Call `resume()` or `interrupt()` first.")
        return await self._chat.history()

    async def _open(self, begin: Begin, stop: Stop) -> Chat | None:
        async with stop.sending:
            return None if stop.requested else await begin()

    async def _create(self, organization: Organization, content: list[Json], settings: Json) -> Chat:
        self._chat, self._files = await organization.create_chat(content, settings), {}
        return self._chat

    async def _continue(self, chat: Chat, content: list[Json] | None) -> Chat:
        if content is not None:
            await chat.post(content)
            self._files = {}
        return chat

    async def _content(
        self, organization: Organization, prompt: UserMessage, wanted: WantedOutput | None
    ) -> list[Json]:
        text = f"{prompt.text}\n\n{wanted.request}" if wanted else prompt.text
        images = {
            f"image-{number}.{image.media_type.rpartition('/')[2]}": base64.b64decode(image.base64)
            for number, image in enumerate(prompt.images, 1)
        }
        files = [await organization.upload(name, data) for name, data in (self._files | images).items()]
        return [{"type": "text", "text": text}, *files] if text.strip() else files

    async def _settings(self, organization: Organization, wanted: WantedOutput | None) -> Json:
        specs = [(t.spec.name, t.spec.description, t.spec.parameters) for t in self._tools.values()]
        if wanted and wanted.tool:
            specs.append((wanted.tool, "Gives the final answer.", wanted.schema))
        settings = {
            "system_prompt": self._instructions,
            "workspace_id": self._workspace and self._workspace.id,
            "model_config_id": self._model and await organization.model_id(self._model),
            "mcp_server_ids": self._mcp_servers and await organization.mcp_server_ids(self._mcp_servers),
            "unsafe_dynamic_tools": [{"name": n, "description": d, "input_schema": s} for n, d, s in specs],
        }
        return {name: value for name, value in settings.items() if value}


def _is_prompt(message: Json) -> bool:
    parts = message.get("content") or ()
    return message["role"] == "user" and not any(part.get("text", "").startswith(LATE) for part in parts)


def _own_tools(tools: Sequence[OwnTool]) -> dict[str, Tool]:
    if names := [tool for tool in tools if isinstance(tool, str)]:
        raise TypeError(f"`tools` takes functions, not {names[0]!r}: Coder supplies the built-in tools.")
    if OUTPUT_TOOL in (named := by_name(tools)):
        raise ValueError(f"The tool name {OUTPUT_TOOL!r} is taken. Rename that tool.")
    return named
