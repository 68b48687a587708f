"""One `sayso serve` process, which can be stopped, killed, frozen and started again."""

import asyncio
import os
import random
import signal
import socket
from contextlib import suppress

import aiohttp

from bot.demo.standins.clock import until


class Worker:
    def __init__(self, world, folder):
        self.world = world
        self.home = folder / "home"
        self.log_file = folder / "serve.log"
        self.port = _free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {"SAYSO_HOME": str(self.home), "SAYSO_PORT": str(self.port)}
        """Laid over the world's, from the next start."""
        self.process = None
        self.killed = False
        self._wanted = False
        folder.mkdir()
        self.log_file.touch()

    @property
    def running(self):
        return self.process is not None and self.process.returncode is None

    @property
    def crashed(self):
        """Whether it has ended without being told to."""
        return self._wanted and not self.running

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    async def start(self, *, wait=True):
        assert not self.running, "This worker is running already."
        world = self.world
        environment = world.environment(self.env)
        self.process = await world.spawn(
            ["serve"], environment, world.folder, os.devnull, self.log_file, self.log_file
        )
        self._wanted, self.killed = True, False
        if wait:
            await self.ready()

    async def ready(self):
        async with asyncio.timeout(self.world.timeout + 60):
            while not await self.healthy():
                assert self.running, f"sayso serve exited with {self.process.returncode}:\n{self.log[-4000:]}"
                await asyncio.sleep(0.05)
        courier = self.world.slack.courier
        await self.world.until(lambda: courier.request_urls or courier.sockets, "the bot to open its socket")

    async def healthy(self):
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"{self.url}/healthz") as response:
                return response.status == 200
        return False

    async def stop(self):
        """SIGTERM. Returns the exit code."""
        self._signal(signal.SIGCONT)
        return await self._end(signal.SIGTERM)

    async def kill(self):
        """SIGKILL, to the bot alone: its children must see to themselves."""
        if self.running:
            self.killed = True
            await self._end(signal.SIGKILL)
            self.world.excuse_live_tokens()

    def freeze(self):
        self._signal(signal.SIGSTOP)

    def thaw(self):
        self._signal(signal.SIGCONT)

    async def _end(self, number):
        self._wanted = False
        if self.running:
            self._signal(number)
            await until(lambda: not self.running, "sayso serve to exit", self.world.timeout)
        return self.process and self.process.returncode

    def _signal(self, number):
        if self.running:
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)


def _free_port():
    """From below the range that the kernel hands out, so that nothing takes it during a restart."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(10_000, 32_000)))
            return probe.getsockname()[1]
