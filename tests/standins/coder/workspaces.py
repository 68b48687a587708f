"""Templates, workspaces and builds. Time passes as they are polled, so no test waits on a clock."""

import contextlib
import os
import re
import secrets
import shutil
import signal
import sys
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import web

from tests.changing import of_each_process
from tests.standins.coder.replies import fields, found, new_id, refusal

UNDER_WAY = {"start": "starting", "stop": "stopping", "delete": "deleting"}
DONE = {"start": "running", "stop": "stopped", "delete": "deleted"}
AGENT_STAGES = [("connecting", "created"), ("connected", "starting")]
PF_EXITING = 0x4


@dataclass
class Template:
    name: str
    parameters: dict = field(default_factory=dict)  # name -> default; None makes it required
    presets: dict = field(default_factory=dict)  # name -> parameters
    default_preset: str | None = None
    agents: tuple = ("main",)
    build_polls: int = 2
    build_error: str | None = None
    lifecycle: str = "ready"  # where the start-up script ends
    files: dict = field(default_factory=dict)
    path: str = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"
    network: bool = True
    version: str = field(default_factory=new_id)  # the active one
    older_versions: dict = field(default_factory=dict)  # name -> id
    requires_active_version: bool = False
    dynamic: object = (
        None  # from the values given so far to `parameters`; "invalid" is a value that it refuses
    )


@dataclass
class Build:
    transition: str
    polls_left: int
    error: str | None = None
    id: str = field(default_factory=new_id)
    agent_polls: int = 0

    @property
    def status(self):
        if self.polls_left:
            return UNDER_WAY[self.transition]
        return "failed" if self.error else DONE[self.transition]


def _is_running(pid):
    """An exiting process closes its terminal a moment before it becomes a zombie, and runs nothing more."""
    with contextlib.suppress(OSError):
        flags = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[6])
        return not flags & PF_EXITING
    return False


@dataclass
class Workspace:
    name: str
    template: Template
    home: Path
    parameters: dict = field(default_factory=dict)
    ttl_ms: int | None = None
    dormant: bool = False
    version: str = ""
    automatic_updates: str = "never"
    start_parameters: list = field(default_factory=list)
    builds: list = field(default_factory=list)
    terminals: list = field(default_factory=list)
    id: str = field(default_factory=new_id)
    agent_token: str = field(default_factory=lambda: secrets.token_hex(16))

    @property
    def status(self):
        return self.builds[-1].status

    @property
    def transitions(self):
        return [build.transition for build in self.builds]

    @property
    def agents(self):
        """Each start has new agent ids, and the build is running before its agents are ready."""
        build = self.builds[-1]
        stages = [*AGENT_STAGES, ("connected", self.template.lifecycle)]
        status, lifecycle = stages[min(build.agent_polls, len(stages) - 1)]
        return [
            {"id": f"{build.id[:-1]}{index}", "name": name, "status": status, "lifecycle_state": lifecycle}
            for index, name in enumerate(self.template.agents if self.status == "running" else ())
        ]

    def processes(self):
        """Those under its terminals, as only root can read the command server's environment, and strays."""
        found = [terminal.pid for terminal in self.terminals if terminal.returncode is None]
        for pid in found:
            with contextlib.suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        marks = {f"CODER_AGENT_TOKEN={self.agent_token}".encode(), f"HOME={self.home}".encode()}
        found += [pid for pid, env in of_each_process("environ").items() if marks & set(env.split(b"\0"))]
        return [pid for pid in dict.fromkeys(found) if _is_running(pid)]

    def power_off(self):
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def begin(self, transition, polls=None):
        error = self.template.build_error if transition == "start" else None
        self.builds.append(Build(transition, self.template.build_polls if polls is None else polls, error))
        if transition != "start":
            self.power_off()
        if transition == "delete":
            shutil.rmtree(self.home, ignore_errors=True)
        return self.builds[-1]


class Workspaces:
    def __init__(self, root, organization):
        self.root, self.organization = root, organization
        self.templates = [Template("python")]
        self.all = []

    def routes(self):
        return [
            web.get("/api/v2/templates", self._templates),
            web.get("/api/v2/templateversions/{id}/presets", self._presets),
            web.get("/api/v2/templateversions/{id}/rich-parameters", self._parameters),
            web.post("/api/v2/templateversions/{id}/dynamic-parameters/evaluate", self._evaluate),
            web.get("/api/v2/templates/id-{template}/versions/{name}", self._named_version),
            web.get("/api/v2/users/{owner:me|sample}/workspace/{name}", self._show),
            web.post("/api/v2/users/{owner:me|sample}/workspaces", self._create),
            web.post("/api/v2/workspaces/{id}/builds", self._start_build),
            web.put("/api/v2/workspaces/{id}/dormant", self._set_dormant),
            web.get("/api/v2/workspacebuilds/{id}", self._show_build),
        ]

    @property
    def live(self):
        return [workspace for workspace in self.all if workspace.status != "deleted"]

    def named(self, name):
        return next((w for w in self.live if w.name.lower() == name.lower()), None)

    def with_id(self, id):
        return next((w for w in self.live if w.id == id), None)

    def add(self, name, template=None, transition="start", polls=0):
        """A workspace that was there before the test."""
        workspace = Workspace(name, template or self.templates[0], self.root / f"{name}-{len(self.all)}")
        workspace.version = workspace.template.version
        workspace.home.mkdir(parents=True)
        for path, text in workspace.template.files.items():
            (workspace.home / path).write_text(text)
        workspace.begin(transition, polls)
        self.all.append(workspace)
        return workspace

    def _version(self, id):
        return found(next((t for t in self.templates if id in (t.version, *t.older_versions.values())), None))

    async def _named_version(self, request):
        template = found(next((t for t in self.templates if t.name == request.match_info["template"]), None))
        return web.json_response({"id": found(template.older_versions.get(request.match_info["name"]))})

    async def _evaluate(self, request):
        inputs = (await fields(request, optional=("id", "inputs", "owner_id")))["inputs"]
        refused = [{"severity": "error", "summary": "Value must be a valid option", "detail": ""}]
        parameters = [
            {
                "name": name,
                "required": default is None,
                "diagnostics": refused * (inputs.get(name) == "invalid"),
            }
            for name, default in self._version(request.match_info["id"]).dynamic(inputs).items()
        ]
        return web.json_response({"id": 0, "diagnostics": [], "parameters": parameters})

    async def _templates(self, request):
        query = re.fullmatch(r'(?:exact_name:"([^"]*)")?', request.query.get("q", ""))
        if not query:
            raise refusal(400, "Invalid template search query.")
        return web.json_response(
            [
                {
                    "id": f"id-{t.name}",
                    "name": t.name,
                    "organization_name": "acme",
                    "active_version_id": t.version,
                    "use_classic_parameter_flow": not t.dynamic,
                }
                for t in self.templates
                if not query[1] or t.name == query[1].lower()
            ]
        )

    async def _presets(self, request):
        template = self._version(request.match_info["id"])
        presets = [
            {
                "ID": f"preset-{name}",
                "Name": name,
                "Default": name == template.default_preset,
                "Parameters": [{"Name": key, "Value": value} for key, value in values.items()],
            }
            for name, values in template.presets.items()
        ]
        return web.json_response(presets or None)

    async def _parameters(self, request):
        declared = self._version(request.match_info["id"]).parameters
        return web.json_response(
            [{"name": n, "required": d is None, "default_value": d or ""} for n, d in declared.items()]
        )

    async def _create(self, request):
        optional = ("rich_parameter_values", "template_version_preset_id", "ttl_ms", "automatic_updates")
        body = await fields(request, ("name", "template_version_id"), optional)
        template = self._version(body["template_version_id"])
        if not re.fullmatch(r"[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*", body["name"]) or len(body["name"]) > 32:
            raise refusal(400, "Validation failed.", name="not a workspace name")
        if self.named(body["name"]):
            raise refusal(409, f"Workspace {body['name']!r} already exists.")
        if not isinstance(ttl := body.get("ttl_ms", 60_000), int) or not 60_000 <= ttl <= 30 * 86_400_000:
            raise refusal(400, "Invalid Workspace Time to Shutdown.", ttl_ms="from one minute to 30 days")
        values = template.parameters | {p["name"]: p["value"] for p in body.get("rich_parameter_values", ())}
        if preset := body.get("template_version_preset_id"):
            values |= template.presets[preset.removeprefix("preset-")]
        if wrong := [name for name, value in values.items() if not isinstance(value, str)]:
            raise refusal(400, "Unable to validate parameters.", **dict.fromkeys(wrong, "needs a string"))
        workspace = self.add(body["name"], template, polls=None)
        workspace.parameters, workspace.ttl_ms = values, body.get("ttl_ms")
        workspace.version = body["template_version_id"]
        workspace.automatic_updates = body.get("automatic_updates", "never")
        return web.json_response(_workspace_json(workspace), status=201)

    async def _show(self, request):
        workspace = found(self.named(request.match_info["name"]))
        answer, build = _workspace_json(workspace), workspace.builds[-1]
        build.agent_polls += build.status == "running"
        build.polls_left = max(build.polls_left - 1, 0)
        return web.json_response(answer)

    async def _start_build(self, request):
        workspace = found(self.with_id(request.match_info["id"]))
        body = await fields(request, ("transition",), ("template_version_id", "rich_parameter_values"))
        transition, version = body["transition"], body.get("template_version_id", workspace.version)
        last, template = workspace.builds[-1], workspace.template
        if transition == "start" and template.requires_active_version and version != template.version:
            raise refusal(403, "This template requires the active version.")
        if last.polls_left:
            raise refusal(409, "A workspace build is already active.")
        if transition == "start" and workspace.dormant:
            raise refusal(400, "A dormant workspace cannot be started.")
        if transition == "start" and last.transition == "start":
            raise refusal(400, "Stop the workspace before starting it again.")
        workspace.version, workspace.start_parameters = version, body.get("rich_parameter_values", [])
        return web.json_response(_build_json(workspace, workspace.begin(transition)), status=201)

    async def _set_dormant(self, request):
        workspace = found(self.with_id(request.match_info["id"]))
        workspace.dormant = (await fields(request, optional=("dormant",)))["dormant"]
        return web.json_response(_workspace_json(workspace))

    async def _show_build(self, request):
        builds = {build.id: (workspace, build) for workspace in self.all for build in workspace.builds}
        workspace, build = found(builds.get(request.match_info["id"]))
        build.polls_left = max(build.polls_left - 1, 0)
        return web.json_response(_build_json(workspace, build))


def _build_json(workspace, build):
    job = {"status": "running" if build.polls_left else "failed" if build.error else "succeeded"}
    return {
        "id": build.id,
        "status": build.status,
        "transition": build.transition,
        "template_version_id": workspace.version,
        "job": job | ({"error": build.error} if build.status == "failed" else {}),
        "resources": [{"name": "volume"}, {"name": "container", "agents": workspace.agents}],
    }


def _workspace_json(workspace):
    return {
        "id": workspace.id,
        "name": workspace.name,
        "automatic_updates": workspace.automatic_updates,
        "template_active_version_id": workspace.template.version,
        "template_require_active_version": workspace.template.requires_active_version,
        "dormant_at": "2026-01-01T00:00:00Z" if workspace.dormant else None,
        "latest_build": _build_json(workspace, workspace.builds[-1]),
    }
