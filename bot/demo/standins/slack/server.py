"""Slack's HTTP surface: the Web API, files, response URLs and the socket."""

import json
import math
from collections import defaultdict, deque
from functools import partial

from aiohttp import web

from bot.demo.standins.faults import Call, Fault, Faults
from bot.demo.standins.slack.api import WebApi
from bot.demo.standins.slack.records import Json, Refusal
from bot.demo.standins.slack.workspace import Workspace

LOGIN_PAGE = (
    "<!DOCTYPE html><html><head><title>Slack</title></head><body>Sign in to your workspace</body></html>"
)
# Calls allowed in a window of seconds. Posts count per channel, and may come in a short burst.
RATES = {
    "chat.postMessage": (3, 3),
    **dict.fromkeys(("conversations.list", "reactions.remove", "users.list"), (20, 60)),
    **dict.fromkeys(("usergroups.list", "usergroups.users.list"), (20, 60)),
    **dict.fromkeys(("bots.info", "chat.delete", "chat.update", "reactions.add"), (50, 60)),
    **{f"conversations.{verb}": (50, 60) for verb in ("history", "info", "open", "replies")},
    **dict.fromkeys(("chat.postEphemeral", "conversations.members", "users.info"), (100, 60)),
    **{f"files.{verb}": (100, 60) for verb in ("completeUploadExternal", "getUploadURLExternal", "info")},
    **{f"views.{verb}": (100, 60) for verb in ("open", "publish", "update")},
}


class Server:
    def __init__(self, workspace: Workspace, faults: Faults) -> None:
        self.rate_limits = False
        self.brief_rate_limits = False
        """The same limits, but on a clock that skips the wait: the call is refused, and its repeat is not."""
        self.rate_limited: list[Call] = []
        self.client_url: str | None = None
        """Where a browser that follows a link to a message is sent, with the link's `path`."""
        self._workspace = workspace
        self._faults = faults
        self._api = WebApi(workspace)
        self._recent: defaultdict[tuple[str, str], deque[float]] = defaultdict(deque)
        self._responses: dict[str, tuple[Json, float, list[None]]] = {}

    def application(self) -> web.Application:
        app = web.Application(client_max_size=2**30)
        app.router.add_route("*", "/api/{method}", self._serve_method)
        app.router.add_get("/link", self._workspace.courier.serve_socket)
        app.router.add_get("/files-pri/{team}-{file}/download", self._serve_download)
        app.router.add_post("/upload/{file}", self._serve_upload)
        app.router.add_post("/respond/{key}", self._serve_response)
        app.router.add_get("/archives/{channel}/{message}", self._serve_permalink)
        return app

    def response_url(self, channel: str, user: str) -> str:
        """Good for five private answers within half an hour."""
        key = self._workspace.new_id("R")
        self._responses[key] = ({"channel": channel, "user": user}, self._workspace.clock.now() + 1800, [])
        return f"{self._workspace.url}/respond/{key}"

    async def _serve_method(self, request: web.Request) -> web.StreamResponse:
        arguments: Json = {**request.query, **await request.post()}
        if request.content_type == "application/json" and (body := await request.read()):
            try:
                arguments |= json.loads(body)
            except (ValueError, TypeError):
                return web.json_response({"ok": False, "error": "invalid_json"})
        token = _bearer(request) or arguments.pop("token", "")
        call = Call("slack", request.match_info["method"], arguments)
        # Before the fault injector, so that a planted fault meets the call that has the effect.
        if (wait := self._wait_for(call)) is not None:
            self.rate_limited.append(call)
            refusal = {"ok": False, "error": "ratelimited"}
            return web.json_response(refusal, status=429, headers={"Retry-After": str(wait)})
        return await self._faults.serve(request, call, partial(self._answer, call, token), _injected)

    async def _answer(self, call: Call, token: str) -> web.Response:
        try:
            answer = self._api.call(call.route, token, dict(call.arguments))
        except Refusal as refused:
            answer = refused.body
        except ValueError as error:
            answer = Refusal("invalid_arguments", str(error)).body
        if not answer["ok"]:
            self._workspace.refusals.append((call.route, answer))
        return web.json_response(answer, headers={"x-oauth-scopes": ",".join(sorted(self._workspace.scopes))})

    def _wait_for(self, call: Call) -> int | None:
        if not (self.rate_limits or self.brief_rate_limits) or call.route not in RATES:
            return None
        (allowed, window), now = RATES[call.route], self._workspace.clock.now()
        channel = call.arguments.get("channel", "") if call.route == "chat.postMessage" else ""
        recent = self._recent[call.route, channel]
        while recent and recent[0] <= now - window:
            recent.popleft()
        if len(recent) < allowed:
            recent.append(now)
            return None
        if self.rate_limits:
            return math.ceil(recent[0] + window - now)
        recent.clear()
        return 0

    async def _serve_download(self, request: web.Request) -> web.StreamResponse:
        workspace = self._workspace

        async def effect() -> web.Response:
            workspace.needed_scopes.add("files:read")
            if _bearer(request) != workspace.bot_token or "files:read" not in workspace.scopes:
                return web.Response(text=LOGIN_PAGE, content_type="text/html")
            if not (file := workspace.files.get(request.match_info["file"])):
                return web.Response(status=404)
            headers = {"Content-Disposition": "attachment"}
            return web.Response(body=file.content, content_type=file.mimetype, headers=headers)

        return await self._faults.serve(
            request, Call("slack", "file download", request.match_info), effect, _injected
        )

    async def _serve_upload(self, request: web.Request) -> web.StreamResponse:
        file_id, content = request.match_info["file"], await request.read()

        async def effect() -> web.Response:
            if file_id not in self._api.awaited_uploads:
                return web.Response(status=404)
            self._workspace.files[file_id].content = content
            return web.Response(text=f"OK - {len(content)}")

        return await self._faults.serve(
            request, Call("slack", "file upload", request.match_info), effect, _injected
        )

    async def _serve_permalink(self, request: web.Request) -> web.Response:
        raise (
            web.HTTPFound(f"{self.client_url}?path={request.path}") if self.client_url else web.HTTPNotFound()
        )

    async def _serve_response(self, request: web.Request) -> web.Response:
        place, expires_at, uses = self._responses.get(request.match_info["key"], ({}, 0, []))
        uses.append(None)
        if expires_at < self._workspace.clock.now() or len(uses) > 5:
            return web.Response(status=404, text="used_url" if len(uses) > 5 else "expired_url")
        try:
            self._api.post_ephemeral({**await request.json(), **place})
        except Refusal as refusal:
            return web.json_response(refusal.body, status=400)
        return web.json_response({"ok": True})


def _bearer(request: web.Request) -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


def _injected(fault: Fault) -> web.Response:
    usual = "service_unavailable" if fault.retry_after is None else "ratelimited"
    return web.json_response(
        {"ok": False, "error": fault.error or usual}, status=200 if fault.error else fault.status
    )
