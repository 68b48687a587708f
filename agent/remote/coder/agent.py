"""`CoderAgent`: one chat on the Coder server, behind `generate` and `stream`."""

import asyncio
import base64
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from agent.base import Approve, BaseAgent, Job, listed
from agent.coder.chats import ACTIVE, Chat, Json, Organization, media_type
from agent.coder.client import Coder
from agent.coder.errors import ChatError, CoderError, Unreachable
from agent.coder.workspace import Workspace
from agent.events import Listener
from agent.loop import Decision
from agent.messages import UserMessage, unanswered
from agent.remote.coder.calls import LATE, OUTPUT_TOOL, Calls
from agent.remote.coder.run import ChatRun, halted
from agent.remote.coder.stop import Stop
from agent.remote.coder.transcript import Transcript
from agent.remote.turns import Deadline, WantedOutput, prompt_of
from agent.result import Result
from agent.sandboxed import as_bytes
from agent.tools.base import Tool
from agent.tools.chosen import OwnTool, by_name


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
        self._calls: Calls | None = None
        self._stop = Stop()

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
        return await self._converse(None, output, {}, listener)

    async def interrupt(self) -> None:
        """Stops the running turn. Its `generate` returns what there is, with the status `halted`."""
        await self._halt(Chat.interrupt)

    async def archive(self) -> None:
        """Ends any turn and archives the chat. The workspace stays."""
        await self._halt(Chat.archive)

    async def destroy(self) -> None:
        """Stops a turn that this agent is following. The chat and the workspace stay."""
        if self._turn.locked():
            await self.interrupt()

    async def _halt(self, tell_coder: Callable[[Chat], Awaitable[object]]) -> None:
        self._stop.requested, calls = True, self._calls
        try:
            async with self._stop.sending:
                if self._chat:
                    await tell_coder(self._chat)
        finally:
            if calls:
                await calls.cancel()  # last, because the caller may be one of them

    async def _run(self, job: Job, listener: Listener) -> Result[Any]:
        decided = {unanswered(job.messages)[0].id: job.decision} if job.decision else {}
        return await self._converse(prompt_of(job, fresh=not self._chat), job.output, decided, listener)

    async def _converse(
        self,
        prompt: UserMessage | None,
        output: type[BaseModel] | None,
        decided: Mapping[str, Decision],
        listener: Listener,
    ) -> Result[Any]:
        if self._turn.locked():
            raise ChatError("A chat takes one turn at a time. Await the running one, or use another agent.")
        async with self._turn:
            self._stop.requested = False
            deadline = Deadline(self._timeout, "The Coder Agent")
            # A chat's tools are fixed when it is made, so later turns give their answer as JSON text.
            wanted = WantedOutput(output, None if self._chat else OUTPUT_TOOL) if output else None
            history = await self._prepare(prompt, deadline)
            transcript = Transcript(history, listener, {*self._tools, OUTPUT_TOOL})
            self._calls = calls = Calls(self._tools, self._approve, decided, output, listener, self._stop)
            opening = asyncio.create_task(self._open(prompt, wanted))
            try:
                chat = await asyncio.shield(opening)  # a turn that has begun must be known, to be stopped
                if not chat:
                    unsent = [*transcript.messages, *([prompt] if prompt else [])]
                    return halted(unsent, len(unsent))
                patience, reconnect_for = self._tool_patience, self._reconnect_for
                run = ChatRun(chat, transcript, calls, wanted, deadline, patience, reconnect_for, self._stop)
                return await run.finish()
            except (Unreachable, ChatError):
                raise  # the turn is over, or out of reach, or someone else's
            except BaseException:
                with suppress(CoderError):
                    if chat := await opening:
                        await chat.interrupt()
                raise
            finally:
                self._calls = None
                await calls.cancel()

    async def _prepare(self, prompt: UserMessage | None, deadline: Deadline) -> list[Json]:
        """Makes sure that the run can go ahead, and gives the messages that precede it."""
        if self._workspace and prompt:
            await self._workspace.ensure()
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

    async def _open(self, prompt: UserMessage | None, wanted: WantedOutput | None) -> Chat | None:
        """The chat to follow. None if a stop came before the prompt was sent."""
        if not prompt:
            if not self._chat:
                raise ChatError("There is no chat to resume. Give the agent a `chat_id`, or a prompt.")
            return self._chat
        async with self._stop.sending:
            return None if self._stop.requested else await self._send(prompt, wanted)

    async def _send(self, prompt: UserMessage, wanted: WantedOutput | None) -> Chat:
        if self._chat:
            organization = Organization(self._coder, (await self._chat.describe())["organization_id"])
            await self._chat.post(await self._content(organization, prompt, wanted))
        else:
            home = self._workspace.organization_id if self._workspace else None
            organization = await Organization.find(self._coder, self._organization or home)
            settings = await self._settings(organization, wanted)
            content = await self._content(organization, prompt, wanted)
            self._chat = await organization.create_chat(content, settings)
        self._files = {}
        return self._chat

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
