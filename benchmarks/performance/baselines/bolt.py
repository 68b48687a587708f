"""A Bolt bot that only replies."""

import asyncio
import os

from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient


async def main():
    app = AsyncApp(client=AsyncWebClient(os.environ["SLACK_BOT_TOKEN"], base_url=os.environ["SLACK_API_URL"]))

    @app.event("app_mention")
    async def reply(event, say):
        await say("Hello.", thread_ts=event["ts"])

    await AsyncSocketModeHandler(app).start_async()


asyncio.run(main())
