"""Starting the demo, and ending it cleanly."""

import asyncio
import os
import signal
import socket
import tempfile
import threading
import webbrowser
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from bot.demo.bot_process import BotProcess
from bot.demo.page import Page
from bot.demo.playground import Playground
from bot.demo.scripted import answer
from bot.demo.standins.github import GitHubStandin
from bot.demo.standins.loopback import serving
from bot.demo.standins.model import ModelStandin
from bot.demo.standins.slack import SlackStandin
from bot.errors import ConfigError

USUAL_PORT = 8700
SCRIPTED_MODEL = "openai/scripted"


async def run_demo(port: int | None, source: Path | None, *, open_browser: bool) -> None:
    """Runs until interrupted."""
    demo = asyncio.create_task(_run(port, source, open_browser))

    def interrupt() -> None:
        if not demo.cancelling():  # a second Ctrl-C must not cut the clean-up short
            demo.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, interrupt)
    with suppress(asyncio.CancelledError):
        await demo
    _say("\nThe demo has ended, and its files are removed.")


async def _run(port: int | None, source: Path | None, open_browser: bool) -> None:
    with _listen(port) as listener:
        while True:  # Start over: the page's requests wait on the listener meanwhile
            await _session(listener, source, open_browser)
            open_browser = False


async def _session(listener: socket.socket, source: Path | None, open_browser: bool) -> None:
    """Returns when someone presses Start over."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sayso-demo-")))
        slack = await stack.enter_async_context(SlackStandin())
        github = await stack.enter_async_context(GitHubStandin())
        model = os.environ.get("SAYSO_MODEL", "").strip() or None
        playground = await Playground.create(slack, github, source, model)

        settings = slack.environment | github.environment
        if model is None:
            scripted = await stack.enter_async_context(ModelStandin(answer, keep_requests=False))
            settings |= {"SAYSO_MODEL": SCRIPTED_MODEL, **scripted.env}
        _say("Starting the bot among stand-ins for Slack and GitHub...")
        bot = await stack.enter_async_context(BotProcess(folder, playground.policy, settings))
        await bot.ready()

        page = Page(playground, bot)
        url = await stack.enter_async_context(serving(page.application(), listener.dup()))
        slack.server.client_url = github.client_url = f"{url}/open"
        _say(f"The playground is at {url}/\nModel: {model or 'scripted (set SAYSO_MODEL for a real one)'}")
        if bot.sandbox == "host":
            _say("SAYSO_SANDBOX is host: commands run on this machine with no isolation.")
        elif bot.sandbox == "container":
            _say("Commands run in containers, on Podman or Docker.")
        elif bot.sandbox != "bubblewrap":
            _say(f"Each thread makes a {bot.sandbox} sandbox. They outlive the demo: delete them afterwards.")
        _say("Press Ctrl-C to end it.")
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        endings = [asyncio.create_task(each) for each in (bot.watch(), page.wants_reset.wait())]
        for ending in endings:
            stack.callback(ending.cancel)
        await next(asyncio.as_completed(endings))


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        cause = os.strerror(error.errno or 0).lower()
        raise ConfigError(
            f"--port {port} cannot be used: {cause}. Choose another, or leave it out."
        ) from None


def _say(text: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        print(text, flush=True)
