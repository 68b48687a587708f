"""The listener, and the token check in front of every route."""

import secrets
from pathlib import Path

from aiohttp import web

from tests.standins.coder.chats import Chats
from tests.standins.coder.gateway import Gateway
from tests.standins.coder.replies import found, new_id, refusal
from tests.standins.coder.terminal import Terminals
from tests.standins.coder.workspaces import Workspaces


class CoderStandin:
    """Use as `async with CoderStandin(folder)`. Each workspace's home is a folder below `root`."""

    def __init__(self, root):
        self.token = f"{secrets.token_hex(5)}-{secrets.token_hex(11)}"
        self.organization = new_id()
        self.url = ""
        self.requests = []  # (method, path)
        self.outages = 0  # how many of the next requests get a 503
        self.redirect_to = None
        self.before_effect = None  # awaited with a request that is about to take effect
        self.before_response = None  # awaited with a request that has taken effect
        self.workspaces = Workspaces(Path(root), self.organization)
        self.terminals = Terminals(self.workspaces)
        self.chats = Chats(self.organization, self.workspaces)
        self.gateway = Gateway(self.token)

    @property
    def env(self):
        return {"CODER_URL": self.url, "CODER_SESSION_TOKEN": self.token}

    async def __aenter__(self):
        app = web.Application(middlewares=[self._guard], client_max_size=32 * 1024 * 1024)
        app.router.add_get("/api/v2/users/me", self._me)
        app.router.add_get("/api/v2/organizations/{name}", self._organization)
        for part in (self.workspaces, self.terminals, self.chats, self.gateway):
            app.add_routes(part.routes())
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exception):
        await self.chats.close()
        await self.terminals.close()
        await self._runner.cleanup()

    @web.middleware
    async def _guard(self, request, handler):
        self.requests.append((request.method, request.path))
        if self.redirect_to:
            raise web.HTTPTemporaryRedirect(self.redirect_to + request.path_qs)
        if self.outages:
            self.outages -= 1
            raise refusal(503, "The deployment is restarting.")
        if request.match_info.http_exception:
            raise refusal(404, "Route not found.")
        if "provider" not in request.match_info and request.headers.get("Coder-Session-Token") != self.token:
            raise refusal(401, "You are signed out or your session has expired.")
        if self.before_effect:
            await self.before_effect(request)
        response = await handler(request)
        if self.before_response:
            await self.before_response(request)
        return response

    async def _me(self, request):
        return web.json_response({"username": "sample", "organization_ids": [self.organization]})

    async def _organization(self, request):
        found(request.match_info["name"] in ("acme", self.organization))
        return web.json_response({"id": self.organization, "name": "acme"})
