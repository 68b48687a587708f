"""Coder Agents: chats whose turns follow a script, with server tools that run unasked."""

import asyncio
import itertools
import json
import re
from dataclasses import dataclass, field

from aiohttp import web

from tests.standins.coder.replies import fields, found, new_id, refusal

ACTIVE = ("running", "interrupting", "requires_action")
FILE_TYPES = re.compile(r"image/(png|jpeg|gif|webp)|application/(pdf|json)|text/(csv|markdown|plain)")
USAGE = {"input_tokens": 10, "cache_read_tokens": 100, "cache_creation_tokens": 20, "output_tokens": 5}
SETTINGS = (
    *("system_prompt", "workspace_id", "model_config_id", "mcp_server_ids"),
    *("labels", "plan_mode", "client_type", "unsafe_dynamic_tools"),
)


@dataclass
class Step:
    """One reply of the server's model. A script may also hold functions from the chat to a step."""

    text: str = ""
    calls: list = field(default_factory=list)  # (tool, arguments)
    thinking: str = ""
    previews: bool = True
    false_start: str = ""  # previewed, then taken back by a retry
    midway: object = None  # awaited with the chat after the first word
    error: dict | None = None


class Chat:
    def __init__(self, chats, settings):
        self.chats, self.settings = chats, settings
        self.id, self.status, self.archived = new_id(), "waiting", False
        self.messages, self.queued, self.previewed = [], [], []
        self.detail = None  # the event that explains the status
        self.listeners = {}  # queue -> transport
        self.turn = self.answers = None
        self.pending = []

    def parts(self, type):
        return [part for message in self.messages for part in message["content"] if part["type"] == type]

    @property
    def results(self):
        return [part["result"] for part in self.parts("tool-result")]

    @property
    def prompts(self):
        return [m["content"][0]["text"] for m in self.messages if m["role"] == "user"]

    def json(self):
        return {
            "id": self.id,
            "status": self.status,
            "archived": self.archived,
            "organization_id": self.settings["organization_id"],
        }

    def emit(self, type, payload=None):
        for queue in self.listeners:
            queue.put_nowait([self.event(type, payload)])

    def event(self, type, payload=None):
        return {"type": type, "chat_id": self.id} | ({type: payload} if payload else {})

    async def drop_connections(self):
        while not self.listeners or not all(queue.empty() for queue in self.listeners):
            await asyncio.sleep(0.01)
        for transport in self.listeners.values():
            transport.close()
        self.listeners.clear()

    async def reset_history(self):
        self.emit("history_reset")
        for message in self.messages:
            self.emit("message", message)

    def set_status(self, status, detail=None):
        self.status, self.detail = status, detail
        self.emit("status", {"status": status})
        if detail:
            self.emit(*detail)

    def commit(self, role, content, **extra):
        self.messages.append({"id": next(self.chats.ids), "role": role, "content": content, **extra})
        self.emit("message", self.messages[-1])
        self.previewed = []
        self.emit("preview_reset")
        return self.messages[-1]

    def begin(self, content):
        message = self.commit("user", content)
        self.set_status("running")
        self.turn = asyncio.create_task(self._run())
        return message

    async def _run(self):
        while True:
            step = self.chats.script.pop(0) if self.chats.script else Step(error={"message": "No script."})
            step = step(self) if callable(step) else step
            if step.error:
                return self.set_status("error", ("error", {"kind": "generic", **step.error}))
            calls = await self._reply(step)
            if not calls:
                return self.begin(self.queued.pop(0)) if self.queued else self.set_status("waiting")
            custom = {tool["name"] for tool in self.settings.get("unsafe_dynamic_tools", ())}
            for call in calls:
                if call["tool_name"] not in custom:
                    self._commit_result(call, *await self._server_tool(call))
            if pending := [call for call in calls if call["tool_name"] in custom]:
                await self._await_client(pending)

    async def _reply(self, step):
        while step.previews and not self.listeners:  # as a model takes longer than a client to connect
            await asyncio.sleep(0.005)
        if step.false_start:
            self._preview("text", step.false_start)
            self.previewed = []
            self.emit("retry", {"attempt": 1, "delay_ms": 250, "error": "overloaded"})
        if step.previews and step.thinking:
            self._preview("reasoning", step.thinking)
        for index, word in enumerate(re.findall(r"\s*\S+\s*", step.text) if step.previews else ()):
            self._preview("text", word)
            if index == 0 and step.midway:
                await step.midway(self)
        calls = [
            {"type": "tool-call", "tool_call_id": f"call_{next(self.chats.ids)}", "tool_name": n, "args": a}
            for n, a in step.calls
        ]
        said = [{"type": t, "text": s} for t, s in (("reasoning", step.thinking), ("text", step.text)) if s]
        self.commit("assistant", [*said, {"type": "of-a-later-version"}, *calls], usage=USAGE)
        return calls

    def _preview(self, type, text):
        payload = {"role": "assistant", "part": {"type": type, "text": text}, "seq": len(self.previewed) + 1}
        self.previewed.append(payload)
        self.emit("message_part", payload)

    async def _server_tool(self, call):
        workspace = self.chats.workspaces.with_id(self.settings.get("workspace_id"))
        if call["tool_name"] != "execute" or not workspace or workspace.status != "running":
            return {"error": f"{call['tool_name']} is not available"}, True
        process = await asyncio.create_subprocess_shell(
            call["args"]["command"], cwd=workspace.home, stdout=-1, env={"PATH": workspace.template.path}
        )
        output, _ = await process.communicate()
        return {"output": output.decode(), "exit_code": process.returncode}, False

    async def _await_client(self, calls):
        self.pending, self.answers = calls, asyncio.get_running_loop().create_future()
        asked = [
            {"tool_call_id": c["tool_call_id"], "tool_name": c["tool_name"], "args": json.dumps(c["args"])}
            for c in calls
        ]
        self.set_status("requires_action", ("action_required", {"tool_calls": asked}))
        if not (await asyncio.wait([self.answers], timeout=self.chats.tool_deadline))[0]:
            self.settle({})

    def give_up(self):
        """Brings the deadline for custom tools forward to now."""
        self.settle({})
        self.answers.set_result(None)

    def settle(self, results, status="running"):
        for call in self.pending:
            result = results.get(call["tool_call_id"], {"output": "canceled", "is_error": True})
            self._commit_result(call, result["output"], result.get("is_error", False))
        self.pending = []
        self.set_status(status)

    def _commit_result(self, call, result, is_error):
        named = {key: call[key] for key in ("tool_call_id", "tool_name")}
        self.commit("tool", [{"type": "tool-result", **named, "result": result, "is_error": is_error}])

    def interrupt(self):
        self.turn.cancel()
        said = "".join(p["part"]["text"] for p in self.previewed if p["part"]["type"] == "text")
        self.settle({}, "interrupting")
        if said:
            self.commit("assistant", [{"type": "text", "text": said}])
        asyncio.get_running_loop().call_later(0.05, self.set_status, "waiting")


class Chats:
    def __init__(self, organization, workspaces):
        self.organization, self.workspaces = organization, workspaces
        self.script, self.all, self.files = [], [], {}
        self.ids = itertools.count(1)
        self.tool_deadline = 300.0
        self.envelopes = False  # frames as older servers send them
        self.allow_custom_tools = True
        self.priced = True
        self.models = [
            {"id": new_id(), "model": model, "display_name": name, "enabled": enabled}
            for model, name, enabled in (
                ("claude-sonnet-4-5", "Claude Sonnet", True),
                ("claude-haiku-4-5", "Claude Haiku", True),
                ("gpt-5", "GPT-5", False),
            )
        ]
        self.mcp_servers = [{"id": new_id(), "slug": "tracker", "display_name": "Issue Tracker"}]

    def routes(self):
        return [
            web.get(f"/api/v2/organizations/{self.organization}/chats/models", self._models),
            web.get(f"/api/v2/organizations/{self.organization}/mcp-servers", self._mcp_servers),
            web.post("/api/v2/chats", self._create),
            web.post("/api/v2/chats/files", self._upload),
            web.get("/api/v2/chats/{id}", self._show),
            web.get("/api/v2/chats/{id}/cost", self._cost),
            web.patch("/api/v2/chats/{id}", self._archive),
            web.get("/api/v2/chats/{id}/messages", self._messages),
            web.post("/api/v2/chats/{id}/messages", self._post),
            web.post("/api/v2/chats/{id}/tool-results", self._tool_results),
            web.post("/api/v2/chats/{id}/interrupt", self._interrupt),
            web.get("/api/v2/chats/{id}/stream", self._stream),
        ]

    async def close(self):
        for chat in self.all:
            chat.turn.cancel()
            await asyncio.wait([chat.turn])

    def _chat(self, request):
        return found(next((chat for chat in self.all if chat.id == request.match_info["id"]), None))

    def _checked(self, content):
        for part in content:
            if not (part.get("text") if part["type"] == "text" else part.get("file_id") in self.files):
                raise refusal(400, "Invalid input part.")
        return content

    async def _models(self, request):
        return web.json_response({"models": self.models, "providers": []})

    async def _mcp_servers(self, request):
        return web.json_response(self.mcp_servers)

    async def _upload(self, request):
        found(request.query.get("organization") == self.organization)
        data, disposition = await request.read(), request.headers.get("Content-Disposition")
        if not FILE_TYPES.fullmatch(request.content_type) or len(data) > 10 * 1024 * 1024 or not disposition:
            raise refusal(400, "Unsupported file.")
        self.files[id := new_id()] = (request.content_type, disposition, data)
        return web.json_response({"id": id}, status=201)

    async def _create(self, request):
        body = await fields(request, ("organization_id", "content"), SETTINGS)
        known = {self.organization, *(x["id"] for x in self.models + self.mcp_servers)}
        known |= {workspace.id for workspace in self.workspaces.live}
        ids = [body[key] for key in ("organization_id", "workspace_id", "model_config_id") if key in body]
        if not known.issuperset([*ids, *body.get("mcp_server_ids", ())]):
            raise refusal(400, "An id in the request is unknown.")
        for tool in body.get("unsafe_dynamic_tools", ()):
            if not self.allow_custom_tools:
                raise refusal(403, "Dynamic tools are disabled on this deployment.")
            if tool.keys() != {"name", "description", "input_schema"}:
                raise refusal(400, "Invalid dynamic tool.")
        content = self._checked(body["content"])
        self.all.append(chat := Chat(self, body))
        chat.begin(content)
        return web.json_response(chat.json(), status=201)

    async def _show(self, request):
        return web.json_response(self._chat(request).json())

    async def _cost(self, request):
        """A cent for each reply."""
        replies = sum(message["role"] == "assistant" for message in self._chat(request).messages)
        counts = {"request_count": replies, "unpriced_request_count": 0 if self.priced else replies}
        return web.json_response(counts | {"total_cost_micros": 10_000 * replies * self.priced})

    async def _archive(self, request):
        chat, body = self._chat(request), await fields(request, ("archived",))
        if chat.status in ACTIVE:
            raise refusal(409, "Cannot archive an active chat.")
        chat.archived = body["archived"]
        return web.Response(status=204)

    async def _messages(self, request):
        chat, query = self._chat(request), {key: int(value) for key, value in request.query.items()}
        if not 1 <= (limit := query.get("limit", 50)) <= 200:
            raise refusal(400, "Invalid limit parameter (1-200).")
        after, before = query.get("after_id", 0), query.get("before_id")
        messages = [m for m in chat.messages if m["id"] > after and (not before or m["id"] < before)]
        if before or not after:
            messages.reverse()
        return web.json_response(
            {"messages": messages[:limit], "queued_messages": [], "has_more": len(messages) > limit}
        )

    async def _post(self, request):
        chat, body = self._chat(request), await fields(request, ("content", "busy_behavior"))
        content = self._checked(body["content"])
        if chat.archived:
            raise refusal(400, "Cannot send messages to an archived chat.")
        if chat.status in ACTIVE:
            chat.queued.append(content)
            return web.json_response({"queued": True, "queued_message": {"id": 1, "content": content}})
        return web.json_response({"queued": False, "message": chat.begin(content)})

    async def _tool_results(self, request):
        chat, results = self._chat(request), (await fields(request, ("results",)))["results"]
        if chat.status != "requires_action":
            raise refusal(409, "Chat is not waiting for tool results.")
        if sorted(r["tool_call_id"] for r in results) != sorted(c["tool_call_id"] for c in chat.pending):
            raise refusal(400, "The results do not answer exactly the pending calls.")
        chat.settle({result["tool_call_id"]: result for result in results})
        chat.answers.set_result(None)
        return web.Response(status=204)

    async def _interrupt(self, request):
        chat = self._chat(request)
        if chat.status not in ("running", "requires_action"):
            raise refusal(409, "Chat is not running.")
        chat.interrupt()
        return web.json_response(chat.json())

    async def _stream(self, request):
        chat, after = self._chat(request), int(request.query.get("after_id", 0))
        socket, queue = web.WebSocketResponse(), asyncio.Queue()
        await socket.prepare(request)
        replay = [chat.event("message", message) for message in chat.messages if message["id"] > after]
        queue.put_nowait([*replay, chat.event("status", {"status": chat.status})])
        queue.put_nowait([chat.event(*chat.detail)] if chat.detail else [])
        queue.put_nowait([chat.event("message_part", payload) for payload in chat.previewed])
        chat.listeners[queue] = request.transport
        sending = asyncio.create_task(self._send(queue, socket))
        try:
            async for _ in socket:
                await socket.close(code=1008)  # the stream is read only
        finally:
            chat.listeners.pop(queue, None)
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)
        return socket

    async def _send(self, queue, socket):
        while True:
            events = await queue.get()
            if self.envelopes:
                await socket.send_json({"type": "ping"})
            await socket.send_json({"type": "data", "data": events} if self.envelopes else events)
