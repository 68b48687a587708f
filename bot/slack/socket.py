"""Socket Mode. The SDK keeps the connection alive; this only opens it, and explains a refusal."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.errors import SlackApiError
from yarl import URL

from agent.proxies import proxy_for
from bot.errors import ConfigError


@asynccontextmanager
async def socket_mode(app: AsyncApp, app_token: str) -> AsyncIterator[None]:
    handler = AsyncSocketModeHandler(app, app_token)
    try:
        try:
            # Left to itself, the SDK would try a bad token for ever.
            handler.client.wss_uri = await handler.client.issue_new_wss_url()
        except (SlackApiError, aiohttp.ClientError, TimeoutError) as error:
            cause = error.response.get("error") if isinstance(error, SlackApiError) else "unreachable"
            raise ConfigError(
                f"Slack did not open a Socket Mode connection ({cause}). Set SLACK_APP_TOKEN to an app-level "
                "token with the connections:write scope, and turn Socket Mode on in the app's settings."
            ) from error
        handler.client.proxy = proxy_for(URL(handler.client.wss_uri))  # the SDK's choice ignores NO_PROXY
        await handler.connect_async()  # type: ignore[no-untyped-call]
        yield
    finally:
        await handler.close_async()  # type: ignore[no-untyped-call]
