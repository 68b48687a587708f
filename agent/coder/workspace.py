"""One workspace: found or made, started, and stopped or deleted only if it is ours."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any, Literal

from agent.cancelling import run_to_completion
from agent.coder.client import Coder
from agent.coder.errors import BuildFailed, CoderError, WorkspaceError, WorkspaceTimeout
from agent.coder.templates import Parameter, as_values, creation_fields
from agent.errors import SandboxError

REFERENCE = re.compile(
    r"(?:(?P<owner>[\w-]+)/)?(?P<name>[a-z0-9]+(?:-[a-z0-9]+)*)(?:\.(?P<agent>[\w-]+))?", re.I | re.A
)
BUILDING = ("pending", "starting", "stopping", "deleting", "canceling")
FIRST_POLL, SLOWEST_POLL = 0.02, 2.0


class Workspace:
    """`name` is `[owner/]name[.agent]`; without one, a name is made up.

    A workspace is ours once this object has made it. `owned=True` claims one that an earlier process made.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        template: str | None = None,
        preset: str | None = None,
        parameters: Mapping[str, Parameter] | None = None,
        template_version: str | None = None,
        ephemeral_parameters: Mapping[str, Parameter] | None = None,
        automatic_updates: Literal["always", "never"] | None = None,
        ttl: timedelta | None = None,
        owned: bool = False,
        on_progress: Callable[[str], None] | None = None,
        timeout: float = 300.0,
        coder: Coder | None = None,
    ) -> None:
        if name is None and not template:
            raise WorkspaceError("Give the `name` of a Coder workspace, or a `template` to make one from.")
        parts = REFERENCE.fullmatch(f"agent-{secrets.token_hex(6)}" if name is None else name.strip())
        if not parts or len(parts["name"]) > 32:
            raise WorkspaceError(
                f"{name!r} cannot name a Coder workspace. Write [owner/]name[.agent], where the name is "
                "up to 32 letters, digits and single hyphens."
            )
        if not isinstance(ttl, timedelta | None):
            raise WorkspaceError(f"`ttl` takes a timedelta, such as timedelta(hours=2), not {ttl!r}.")
        if ttl is not None and ttl < timedelta(minutes=1):
            raise WorkspaceError(f"A `ttl` of {ttl} is too short for Coder. Give a minute or more, or None.")
        if automatic_updates not in (None, "always", "never"):
            raise WorkspaceError(f"`automatic_updates` takes 'always' or 'never', not {automatic_updates!r}.")
        self.coder = coder or Coder()
        self.name: str = parts["name"]
        self.owner: str = parts["owner"] or "me"
        self.owned = self._claimed = owned or name is None  # nobody else can have a made-up name
        self.id = self.agent_id = self.organization_id = ""  # known after `ensure`
        self._agent_name: str | None = parts["agent"]
        self._template, self._preset, self._parameters = template, preset, dict(parameters or {})
        self._version, self._updates = template_version, automatic_updates
        self._ephemeral = dict(ephemeral_parameters or {})
        self._ttl, self._timeout, self._on_progress = ttl, timeout, on_progress
        self._state = ""
        self._poll = FIRST_POLL

    async def exists(self) -> bool:
        async with self._deadline("looked up"):
            found = await self._find()
        return found is not None and found["latest_build"]["status"] != "deleting"

    async def ensure(self) -> None:
        """Makes it if it is absent, starts it if it is stopped, and waits until its agent is ready."""
        async with self._deadline("ready"):
            found = await self._settled() or await self._create()
            if found.get("dormant_at"):
                await self.coder.send("PUT", f"/workspaces/{self.id}/dormant", {"dormant": False})
            build = found["latest_build"]
            if build["status"] in ("failed", "canceled") and build["transition"] == "start":
                await self._build("stop")  # clears away what the broken start left
            if build["status"] != "running":
                await self._build("start", self._start_fields(found))
            while not await self._ready():
                await self._pause()

    async def stop(self) -> None:
        """Stops it, if it is ours."""
        async with self._deadline("stopped"):
            found = await self._settled() if self.owned else None
            if found and self.owned and found["latest_build"]["status"] != "stopped":
                await self._build("stop")

    async def delete(self) -> None:
        """Deletes it, if it is ours."""
        async with self._deadline("deleted"):
            if self.owned and await self._settled() and self.owned:
                await self._build("delete")

    async def _find(self) -> dict[str, Any] | None:
        try:
            found: dict[str, Any] = await self.coder.get(f"/users/{self.owner}/workspace/{self.name}")
        except CoderError as error:
            if error.status in (404, 410):
                return None
            raise
        if self.id and found["id"] != self.id:  # ours is gone, and someone else has used its name
            self.owned = self._claimed
        self.id, self.organization_id = found["id"], found.get("organization_id", "")
        return found

    async def _settled(self) -> dict[str, Any] | None:
        while (found := await self._find()) and found["latest_build"]["status"] in BUILDING:
            self._report(found["latest_build"]["status"])
            await self._pause()
        return found

    async def _create(self) -> dict[str, Any]:
        if not self._template:
            raise WorkspaceError(
                f"Coder has no workspace {self.owner}/{self.name} that this user can see. "
                "Check the name, or give a `template` to make it from."
            )
        values = self._parameters | self._ephemeral
        fields = await creation_fields(
            self.coder, self.owner, self._template, self._version, self._preset, values
        )
        if self._updates:
            fields["automatic_updates"] = self._updates
        if self._ttl is not None:
            fields["ttl_ms"] = self._ttl // timedelta(milliseconds=1)
        self._report(f"being made from the template {self._template}")
        try:
            # If this were cancelled halfway, we would not know that the workspace is ours to delete.
            build = await run_to_completion(self._request_one(fields))
        except CoderError as error:
            if error.status == 409 and (found := await self._settled()):  # someone else was quicker
                return found
            raise
        await self._finish(build)
        return await self._settled() or self._vanished()

    async def _request_one(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        made = await self.coder.send("POST", f"/users/{self.owner}/workspaces", {"name": self.name, **fields})
        self.id, self.owned = made["id"], True
        return dict(made["latest_build"])

    def _start_fields(self, found: Mapping[str, Any]) -> dict[str, Any]:
        """Coder leaves it to the client to move a workspace to the active version, and forgets ephemerals."""
        fields: dict[str, Any] = (
            {"rich_parameter_values": as_values(self._ephemeral)} if self._ephemeral else {}
        )
        if found.get("template_require_active_version") or found.get("automatic_updates") == "always":
            fields["template_version_id"] = found["template_active_version_id"]
        return fields

    async def _build(self, transition: str, fields: Mapping[str, Any] | None = None) -> None:
        body = {"transition": transition, **(fields or {})}
        try:
            build = await self.coder.send("POST", f"/workspaces/{self.id}/builds", body)
        except CoderError as error:
            found = await self._find() if error.status == 409 else None
            if not found or found["latest_build"]["transition"] != transition:
                raise
            build = found["latest_build"]  # someone else has just asked for the same
        await self._finish(build)

    async def _finish(self, build: dict[str, Any]) -> None:
        while build["job"]["status"] not in ("succeeded", "failed", "canceled"):
            self._report(build["status"])
            await self._pause()
            build = await self.coder.get(f"/workspacebuilds/{build['id']}")
        if build["job"]["status"] != "succeeded":
            raise BuildFailed(
                f"Coder could not {build['transition']} the workspace {self.name}: "
                f"{(build['job'].get('error') or 'the build was canceled').rstrip('.')}. "
                f"Read the build's log at {self._page}, and fix the template or its parameters."
            )

    async def _ready(self) -> bool:
        build = (await self._find() or self._vanished())["latest_build"]
        if build["status"] != "running":
            raise WorkspaceError(
                f"The workspace {self.name} became {build['status']} while it was starting. "
                f"See who changed it at {self._page}, and try again."
            )
        agent = self._agent([a for part in build["resources"] or () for a in part.get("agents") or ()])
        lifecycle = agent["lifecycle_state"]
        if lifecycle in ("start_error", "start_timeout"):
            raise BuildFailed(
                f"The start-up script of the workspace {self.name} ended in {lifecycle}. "
                f"Read its log at {self._page}, fix the template, and restart the workspace."
            )
        self.agent_id = agent["id"]
        ready: bool = agent["status"] == "connected" and lifecycle == "ready"
        self._report("ready" if ready else f"waiting for its agent ({agent['status']}, {lifecycle})")
        return ready

    def _agent(self, agents: list[dict[str, Any]]) -> dict[str, Any]:
        matching = [agent for agent in agents if self._agent_name in (None, agent["name"])]
        if len(matching) == 1:
            return matching[0]
        if not agents:
            raise WorkspaceError(f"The workspace {self.name} has no agent. Use a template that has one.")
        choices = " or ".join(f"{self.name}.{agent['name']}" for agent in agents)
        cause = "several agents" if matching else f"no agent {self._agent_name!r}"
        raise WorkspaceError(f"The workspace {self.name} has {cause}. Name it as {choices}.")

    def _vanished(self) -> dict[str, Any]:
        raise WorkspaceError(f"The workspace {self.name} was deleted while it was starting. Try again.")

    @property
    def _page(self) -> str:
        return f"{self.coder.url}/@{self.owner}/{self.name}"

    def _report(self, state: str) -> None:
        if state != self._state:
            self._state = state
            if self._on_progress:
                self._on_progress(f"Workspace {self.name}: {state}")

    async def _pause(self) -> None:
        await asyncio.sleep(self._poll)
        self._poll = min(self._poll * 1.5, SLOWEST_POLL)

    @asynccontextmanager
    async def _deadline(self, goal: str) -> AsyncIterator[None]:
        self._poll = FIRST_POLL
        try:
            async with asyncio.timeout(self._timeout):
                yield
        except TimeoutError:
            raise WorkspaceTimeout(
                f"The workspace {self.name} was not {goal} after {self._timeout:g} s; it was last "
                f"{self._state or 'not seen'}. Look at {self._page}, check that a provisioner is "
                "running, or raise `timeout`."
            ) from None
        except CoderError as error:
            if isinstance(error, SandboxError):
                raise
            raise WorkspaceError(f"Workspace {self.name}: {error}", status=error.status) from error
