"""Daytona's control API, with its states and refusals."""

import asyncio
import secrets
import socket
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from agent.errors import SandboxError
from agent.sandboxes import BubblewrapSandbox
from tests.standins.daytona.toolbox import Refusal, Toolbox

SESSION = "/process/session/{session}"
TOOLBOX_ROUTES = (
    ("GET", "/process/session", Toolbox.list_sessions),
    ("POST", "/process/session", Toolbox.create_session),
    ("DELETE", SESSION, Toolbox.delete_session),
    ("POST", SESSION + "/exec", Toolbox.execute),
    ("POST", SESSION + "/command/{command}/input", Toolbox.send_input),
    ("GET", SESSION + "/command/{command}/logs", Toolbox.follow),
    ("POST", "/files/bulk-upload", Toolbox.upload),
    ("POST", "/files/bulk-download", Toolbox.download),
)


@dataclass(frozen=True)
class Call:
    """A change that Daytona carried out: create, start, stop or delete."""

    action: str
    name: str
    body: dict | None = None


@dataclass
class Machine:
    record: dict
    toolbox: Toolbox
    dockerfile: str | None


class DaytonaStandIn:
    """With `honours_block_all=False` it is a tier that accepts networkBlockAll and ignores it.

    Its own port plays the internet: a sandbox with an open network reaches it, and nothing else.
    """

    def __init__(self, *, honours_block_all=True, snapshots=("sample-snapshot",)):
        self.honours_block_all = honours_block_all
        self.snapshots = snapshots
        self.api_key = "dtn_" + secrets.token_hex(16)
        self.ledger: list[Call] = []
        self.machines: dict[str, Machine] = {}
        self.lose_next_create_response = False

    @property
    def options(self):
        """Arguments for `DaytonaSandbox`."""
        return {"api_key": self.api_key, "api_url": f"{self.url}/api", "probe": f"127.0.0.1:{self.port}"}

    @property
    def env(self):
        names = ("DAYTONA_API_KEY", "DAYTONA_API_URL", "DAYTONA_NETWORK_PROBE")
        return dict(zip(names, self.options.values(), strict=True))

    @property
    def states(self):
        """The state of each sandbox, by name."""
        return {machine.record["name"]: machine.record["state"] for machine in self.machines.values()}

    async def __aenter__(self):
        app = web.Application(middlewares=[self._guard], client_max_size=512 * 1024**2)
        app.router.add_post("/api/sandbox", self._create)
        app.router.add_get("/api/sandbox/{id}", self._get)
        app.router.add_delete("/api/sandbox/{id}", self._delete)
        app.router.add_post("/api/sandbox/{id}/start", self._start)
        app.router.add_post("/api/sandbox/{id}/stop", self._stop)
        app.router.add_post("/api/sandbox/{id}/last-activity", self._touch)
        app.router.add_get("/api/sandbox/{id}/build-logs-url", self._build_logs_url)
        app.router.add_get("/builds/{id}", self._build_logs)
        for method, path, handler in TOOLBOX_ROUTES:
            app.router.add_route(method, "/toolbox/{id}" + path, self._to_toolbox(handler))
        self._folder = tempfile.TemporaryDirectory(prefix="daytona-")
        self._internet = Path(self._folder.name, "internet")
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        listener = socket.create_server(("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        await web.SockSite(self._runner, listener).start()
        await web.UnixSite(self._runner, self._internet).start()
        return self

    async def __aexit__(self, *_):
        await asyncio.gather(*(machine.toolbox.box.destroy() for machine in self.machines.values()))
        await self._runner.cleanup()
        self._folder.cleanup()

    async def auto_stop(self, name):
        """What Daytona does to an idle sandbox."""
        machine = self._find(name)
        machine.record["state"] = "stopping"
        await machine.toolbox.box.stop()
        machine.toolbox.sessions.clear()
        machine.record["state"] = "stopped"

    async def remove(self, name):
        """Someone deletes it in the dashboard."""
        await self.machines.pop(self._find(name).record["id"]).toolbox.box.destroy()

    def cut_log_streams(self):
        for machine in self.machines.values():
            while machine.toolbox.followers:
                machine.toolbox.followers.pop().abort()

    @web.middleware
    async def _guard(self, request, handler):
        try:
            if request.headers.get("Authorization") != f"Bearer {self.api_key}":
                raise Refusal(401, "Invalid credentials")
            return await handler(request)
        except Refusal as refusal:
            status, message = refusal.status, refusal.message
        except SandboxError as error:
            status, message = 502, str(error)
        return web.json_response({"statusCode": status, "message": message}, status=status)

    def _find(self, reference, *states):
        for machine in self.machines.values():
            if reference in (machine.record["id"], machine.record["name"]):
                if states and machine.record["state"] not in states:
                    raise Refusal(400, f"Sandbox is {machine.record['state']}, not {states[0]}")
                return machine
        raise Refusal(404, f"Sandbox with ID or name {reference} not found")

    def _to_toolbox(self, handler):
        async def handle(request):
            return await handler(self._find(request.match_info["id"], "started").toolbox, request)

        return handle

    async def _create(self, request):
        body, identifier = await request.json(), str(uuid.uuid4())
        name, dockerfile = body.get("name") or identifier, body.get("buildInfo", {}).get("dockerfileContent")
        if name in self.states:
            raise Refusal(409, f"Sandbox with name {name} already exists")
        if body.get("snapshot") not in (None, *self.snapshots):
            raise Refusal(400, f"Snapshot {body['snapshot']} not found")
        if not dockerfile and any(body.get(resource) for resource in ("cpu", "memory", "disk")):
            raise Refusal(400, "Cannot specify Sandbox resources when using a snapshot")
        blocked = body.get("networkBlockAll") and self.honours_block_all
        forwards = {} if blocked else {self.port: self._internet}
        box = BubblewrapSandbox(Path(self._folder.name, identifier), forwards=forwards)
        record = {
            "target": "us",
            "cpu": 1,
            "gpu": 0,
            "memory": 1,
            "disk": 3,
            "networkBlockAll": False,
            "user": "daytona",
            "env": {},
            "labels": {},
            "public": False,
            "kvm": False,
            **{key: value for key, value in body.items() if key != "buildInfo" and value is not None},
            "id": identifier,
            "name": name,
            "organizationId": "sample-organization",
            "toolboxProxyUrl": f"{self.url}/toolbox",
            "state": "creating",
        }
        self.machines[identifier] = Machine(record, Toolbox(box, record["env"]), dockerfile)
        self.ledger.append(Call("create", name, body))
        await box.start()
        record["state"] = "started"
        if dockerfile and "RUN false" in dockerfile:
            record.update(state="build_failed", errorReason="RUN false: exit code 1")
        if self.lose_next_create_response:
            self.lose_next_create_response = False
            request.transport.abort()
        return web.json_response({**record, "state": "pending_build" if dockerfile else "started"})

    async def _get(self, request):
        return web.json_response(self._find(request.match_info["id"]).record)

    async def _touch(self, request):
        self._find(request.match_info["id"])
        return web.Response(status=201)

    async def _start(self, request):
        machine = self._find(request.match_info["id"], "stopped", "archived")
        self.ledger.append(Call("start", machine.record["name"]))
        machine.record["state"] = "starting"
        await machine.toolbox.box.start()
        machine.record["state"] = "started"
        return web.json_response(machine.record)

    async def _stop(self, request):
        record = self._find(request.match_info["id"], "started").record
        self.ledger.append(Call("stop", record["name"]))
        await self.auto_stop(record["id"])
        return web.json_response(record)

    async def _delete(self, request):
        record = self._find(request.match_info["id"], "started", "stopped", "archived", "build_failed").record
        self.ledger.append(Call("delete", record["name"]))
        await self.remove(record["id"])
        return web.json_response({**record, "state": "destroying"})

    async def _build_logs_url(self, request):
        return web.json_response({"url": f"{self.url}/builds/{request.match_info['id']}"})

    async def _build_logs(self, request):
        steps = self._find(request.match_info["id"]).dockerfile.splitlines()
        return web.Response(text="".join(f"#{number} {step}\n" for number, step in enumerate(steps, 1)))
