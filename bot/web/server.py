"""The web listener: health, metrics, Slack's events over HTTP, the receipt viewer and shares."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.async_app import AsyncApp

from bot.access import NoAccess
from bot.config import Settings
from bot.errors import ConfigError
from bot.receipts import Ledger
from bot.services import Services
from bot.web import share_routes, viewer_routes
from github_ops import NotInstalled


def web_app(
    services: Services, ledger: Ledger, events: AsyncApp | None, problem: Callable[[], str | None]
) -> web.Application:
    """`events` is None in Socket Mode. `problem` says why a mention could not be taken just now."""

    async def health(request: web.Request) -> web.Response:
        cause = problem()
        return web.Response(status=503 if cause else 200, text=f"{cause or 'ok'}\n")

    async def metrics(request: web.Request) -> web.Response:
        return web.Response(
            body=services.telemetry.render(), headers={"Content-Type": services.telemetry.CONTENT_TYPE}
        )

    async def slack_events(request: web.Request) -> web.Response:
        if events is None:
            raise web.HTTPNotFound
        return await to_aiohttp_response(await events.async_dispatch(await to_bolt_request(request)))

    async def may_read(user: str, repo: str) -> bool:
        try:
            await services.access.require(user, repo, "read")
        except (NoAccess, NotInstalled):
            return False
        return True

    async def is_auditor(user: str) -> bool:
        auditors = services.policy.current.slack.auditors
        if not auditors:
            return False
        person = await services.slack.person(user, auditors)
        return not person.is_external and (user in auditors or bool(person.groups))

    app = web.Application()
    app.add_routes(
        [web.get("/healthz", health), web.get("/metrics", metrics), web.post("/slack/events", slack_events)]
    )
    app.add_routes(share_routes(services.database, lambda: services.policy.current.sharing.enabled))
    app.add_routes(
        viewer_routes(
            services.database,
            ledger,
            public_url=services.settings.public_url,
            may_read=may_read,
            is_auditor=is_auditor,
            name_of=services.slack.name,
        )
    )
    return app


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
