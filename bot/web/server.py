"""The web listener: health, metrics, Slack's events over HTTP, the receipt viewer and shares."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.async_app import AsyncApp

from bot.chat.access import Access, NoAccess
from bot.chat.requests import Request
from bot.chat.service import Chat
from bot.config import PolicyFile, Settings
from bot.errors import ConfigError
from bot.receipts import Ledger
from bot.store import Database, mail
from bot.telemetry import Telemetry
from bot.web import share_routes, viewer_routes
from github_ops import NotInstalled
from policies import mask_whole


@dataclass(frozen=True)
class Site:
    settings: Settings
    policy: PolicyFile
    telemetry: Telemetry
    database: Database
    ledger: Ledger
    chat: Chat
    access: Access

    def app(self, events: AsyncApp | None, problem: Callable[[], str | None]) -> web.Application:
        """`events` is None in Socket Mode. `problem` says why a mention could not be taken just now."""

        async def health(request: web.Request) -> web.Response:
            cause = problem()
            return web.Response(status=503 if cause else 200, text=f"{cause or 'ok'}\n")

        async def slack_events(request: web.Request) -> web.Response:
            if events is None:
                raise web.HTTPNotFound
            return await to_aiohttp_response(await events.async_dispatch(await to_bolt_request(request)))

        app = web.Application()
        app.add_routes([web.get("/healthz", health), web.get("/metrics", self._metrics)])
        app.add_routes([web.post("/slack/events", slack_events)])
        app.add_routes(share_routes(self.database, lambda: self.policy.current.sharing.enabled))
        app.add_routes(
            viewer_routes(
                self.database,
                self.ledger,
                public_url=self.settings.public_url,
                may_read=self._may_read,
                is_auditor=self._is_auditor,
                name_of=self.chat.name,
                is_linked=self._is_linked,
                requests_of=self._requests_of,
            )
        )
        return app

    async def _metrics(self, request: web.Request) -> web.Response:
        return web.Response(body=self.telemetry.render(), headers={"Content-Type": Telemetry.CONTENT_TYPE})

    async def _may_read(self, user: str, repo: str) -> bool:
        try:
            await self.access.require(user, repo, "read")
        except (NoAccess, NotInstalled):
            return False
        return True

    async def _is_linked(self, user: str) -> bool:
        return await self.access.login(user) is not None

    async def _requests_of(self, thread: str, run: str) -> list[str]:
        async with self.database.read() as session:
            items = await mail.received(session, thread_id=thread, run_id=run, kind="mention")
        texts, secrets = [self.chat.plain(Request.of(item)) for item in items], self.settings.secrets()
        return await asyncio.to_thread(lambda: [mask_whole(text, secrets) for text in texts if text])

    async def _is_auditor(self, user: str) -> bool:
        if not (auditors := self.policy.current.slack.auditors):
            return False
        person = await self.chat.person(user, auditors)
        return not person.is_external and (user in auditors or bool(person.groups))


@asynccontextmanager
async def listening(app: web.Application, settings: Settings) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=3)  # addresses hold share and viewer tokens
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
        except OSError as error:
            raise ConfigError(
                f"Sayso cannot listen on {settings.host}:{settings.port}: {error.strerror}. "
                "Set SAYSO_PORT or SAYSO_HOST to one that is free."
            ) from error
        yield
    finally:
        await runner.cleanup()
