"""Finding, making, waking, stopping and deleting one sandbox through Daytona's SDK."""

import asyncio
import contextlib
import secrets
from collections.abc import Mapping
from typing import Any

import daytona
from daytona import AsyncSandbox
from daytona_api_client_async import SandboxState

from agent.cancelling import run_to_completion
from agent.errors import SandboxError, SandboxLost
from agent.sandboxes.daytona.errors import FAILURES
from agent.sandboxes.daytona.session import SessionChannel
from agent.sandboxes.daytona.settings import Settings

LABEL, OURS = "made-by", "sayso"
REQUEST_TIMEOUT = 60
GONE = (SandboxState.DESTROYED, SandboxState.DESTROYING)
ASLEEP = (SandboxState.STOPPED, SandboxState.ARCHIVED, SandboxState.PAUSED)
BROKEN = (SandboxState.ERROR, SandboxState.BUILD_FAILED)


class Service:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._clients = contextlib.AsyncExitStack()
        self._client: daytona.AsyncDaytona | None = None

    async def aclose(self) -> None:
        await self._clients.aclose()

    @property
    def _api(self) -> daytona.AsyncDaytona:
        if self._client is None:
            s = self._settings
            config = daytona.DaytonaConfig(api_key=s.api_key, api_url=s.api_url, target=s.target)
            self._client = daytona.AsyncDaytona(config)
            self._clients.push_async_callback(self._client.close)
        return self._client

    async def find(self) -> AsyncSandbox | None:
        settings = self._settings
        try:
            if isinstance(found := settings.instance, AsyncSandbox):
                await found.refresh_data()
            else:
                found = await self._api.get(settings.reference, REQUEST_TIMEOUT)
        except daytona.DaytonaNotFoundError:
            return None
        if found.state in GONE:
            return None
        if settings.instance is None and found.labels.get(LABEL) != OURS:
            raise SandboxError(
                f"The Daytona sandbox {settings.name} was not made by this library, which leaves it alone. "
                "Choose another name, or borrow it with instance=."
            )
        return found

    async def open_session(self) -> SessionChannel:
        """The session takes over the SDK's connections, and closes them at its end."""
        instance = await self._settled() or await self._create()
        if instance.state in BROKEN:
            raise SandboxError(
                f"The Daytona sandbox {instance.name} is broken: {instance.error_reason}. Destroy it."
            )
        if instance.state in ASLEEP:
            await instance.start(self._settings.start_timeout)
        elif self._settings.instance is None:  # a borrowed sandbox may have other users
            await _end_earlier_sessions(instance)
        name = f"{OURS}-{secrets.token_hex(8)}"
        command = await SessionChannel.start_server(instance, name)
        return SessionChannel(instance, name, command, self._clients.pop_all())

    async def stop(self) -> None:
        instance = await self._settled()
        if instance and instance.state == SandboxState.STARTED:
            await instance.stop(self._settings.start_timeout)

    async def delete(self) -> None:
        if instance := await self._settled():
            with contextlib.suppress(daytona.DaytonaNotFoundError):
                await instance.delete(self._settings.start_timeout, wait=True)

    async def _settled(self) -> AsyncSandbox | None:
        """Daytona refuses to change a sandbox that is between two states."""
        deadline = asyncio.get_running_loop().time() + self._settings.start_timeout
        while (found := await self.find()) and found.state not in (SandboxState.STARTED, *ASLEEP, *BROKEN):
            if asyncio.get_running_loop().time() > deadline:
                raise daytona.DaytonaTimeoutError(f"it is still in the state {found.state}")
            await asyncio.sleep(0.5)
        return found

    async def _create(self) -> AsyncSandbox:
        settings = self._settings
        if settings.instance is not None:
            raise SandboxLost(f"Daytona has no sandbox {settings.reference}. Check the id and the API key.")
        request = asyncio.create_task(self._request_one())
        try:
            return await asyncio.shield(request)
        except asyncio.CancelledError:
            await run_to_completion(self._abandon(request))
            raise
        except (daytona.DaytonaConflictError, daytona.DaytonaConnectionError):
            # Another process made it first, or the answer was lost.
            if found := await self._settled():
                return found
            raise
        except daytona.DaytonaError:
            # A failed build would keep the name, and fail every later start.
            with contextlib.suppress(*FAILURES):
                if (found := await self.find()) and found.state in BROKEN:
                    await found.delete()
            raise

    async def _abandon(self, request: asyncio.Task[AsyncSandbox]) -> None:
        """Hangs up only once Daytona has a record of the sandbox, so that a delete will find it."""
        with contextlib.suppress(*FAILURES, SandboxError, TimeoutError):
            async with asyncio.timeout(REQUEST_TIMEOUT):
                while not request.done() and not await self.find():
                    await asyncio.wait([request], timeout=0.25)
        request.cancel()
        await asyncio.gather(request, return_exceptions=True)

    async def _request_one(self) -> AsyncSandbox:
        settings = self._settings
        shared: dict[str, Any] = {
            "name": settings.name,
            "language": settings.language,
            "labels": {**settings.labels, LABEL: OURS},
            "network_block_all": settings.block_network,
            "auto_archive_interval": settings.archive_after,
        }
        if not settings.image:
            params = daytona.CreateSandboxFromSnapshotParams(snapshot=settings.snapshot, **shared)
            return await self._api.create(params, timeout=settings.start_timeout)
        resources = settings.resources
        if isinstance(resources, Mapping):
            if unknown := set(resources) - {"cpu", "memory", "disk", "gpu"}:
                raise SandboxError(f"Daytona has no resource {min(unknown)!r}. Use cpu, memory, disk or gpu.")
            resources = daytona.Resources(**dict[str, Any](resources))
        return await self._api.create(
            daytona.CreateSandboxFromImageParams(image=settings.image, resources=resources, **shared),
            timeout=settings.start_timeout,
            on_snapshot_create_logs=settings.on_build_log,
        )


async def _end_earlier_sessions(instance: AsyncSandbox) -> None:
    """A session outlives the process that opened it, and so would its commands."""
    for session in await instance.process.list_sessions(REQUEST_TIMEOUT):
        if session.session_id.startswith(f"{OURS}-"):
            with contextlib.suppress(daytona.DaytonaNotFoundError):
                await instance.process.delete_session(session.session_id, REQUEST_TIMEOUT)
