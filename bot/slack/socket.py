"""Socket Mode. The SDK keeps the connection alive; this only opens it, and explains a refusal."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import aiohttp
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.errors import SlackApiError
from yarl import URL

from agent.proxies import EnvironmentProxy
from bot.errors import ConfigError

OPENING_SECONDS = 25  # the SDK tries every 10
BLOCKED = "Let this machine open WebSockets to it, or unset SLACK_APP_TOKEN to take events over HTTP."


@asynccontextmanager
async def socket_mode(app: AsyncApp, app_token: str) -> AsyncIterator[Callable[[], bool]]:
    """Gives a test of whether the socket is open. The SDK alone would try a bad token or host for ever."""
    handler = AsyncSocketModeHandler(app, app_token)
    client = handler.client
    try:
        # The SDK's own use of a proxy ignores NO_PROXY, and logs the password.
        await client.aiohttp_client_session.close()
        client.aiohttp_client_session = aiohttp.ClientSession(middlewares=[EnvironmentProxy()])
        client.proxy = None
        try:
            address = client.wss_uri = await client.issue_new_wss_url()
        except (SlackApiError, aiohttp.ClientError, TimeoutError) as error:
            cause = error.response.get("error") if isinstance(error, SlackApiError) else "unreachable"
            raise ConfigError(
                f"Slack did not open a Socket Mode connection ({cause}). Set SLACK_APP_TOKEN to an app-level "
                "token with the connections:write scope, and turn Socket Mode on in the app's settings."
            ) from error
        try:
            async with asyncio.timeout(OPENING_SECONDS):
                await handler.connect_async()  # type: ignore[no-untyped-call]
        except TimeoutError:
            raise ConfigError(f"Slack's socket at {URL(address).host} did not open. {BLOCKED}") from None
        yield lambda: not (client.stale or client.current_session is None or client.current_session.closed)
    finally:
        await handler.close_async()  # type: ignore[no-untyped-call]
