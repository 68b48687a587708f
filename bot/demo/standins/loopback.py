"""Serving an aiohttp application on the loopback interface."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web


@asynccontextmanager
async def serving(app: web.Application, listener: socket.socket | None = None) -> AsyncIterator[str]:
    """Yield the application's origin. With no `listener` it takes any free port."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await web.SockSite(runner, listener or socket.create_server(("127.0.0.1", 0)), backlog=1024).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
