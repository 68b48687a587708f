"""`sayso serve`."""

import asyncio
import gc
import signal

from bot.config import Settings, load_for_network
from bot.telemetry import configure_logging


def serve() -> None:
    """Run the bot: Socket Mode if SLACK_APP_TOKEN is set, else HTTP events. Migrates the database first."""
    gc.set_threshold(50_000)  # at the default, collections take a fifth of the time that imports do
    settings = load_for_network()
    settings.require_for_serving()
    configure_logging(settings)
    asyncio.run(_until_signalled(settings))


async def _until_signalled(settings: Settings) -> None:
    from bot import app  # slow to import, so a wrong setting is reported first

    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await app.serve(settings, stop)
