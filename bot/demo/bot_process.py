"""The real `sayso serve`, as a child that sees none of the user's own Slack, GitHub or Sayso settings."""

import asyncio
import os
import socket
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, NoReturn, Self

import aiohttp

from bot.errors import ConfigError, SaysoError

PLAIN = ("PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ", "TMPDIR", "PYTHONPATH", "LD_LIBRARY_PATH")
REACHING_OUT = ("HTTP_PROXY", "HTTPS_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")
PROVIDER_ENDINGS = ("_API_KEY", "_API_BASE", "_BASE_URL", "_API_VERSION")
PROVIDER_FAMILIES = {
    "BEDROCK": ("AWS",),
    "SAGEMAKER": ("AWS",),
    "VERTEX": ("GOOGLE",),
    "HUGGINGFACE": ("HF_",),
}
NEVER = ("SLACK_", "GITHUB_", "SAYSO_")
START_SECONDS = 180
LINK_SECONDS = 1800  # half of a viewer link's life


def inherited(environ: Mapping[str, str]) -> dict[str, str]:
    """What the bot takes from the user: the basics, and what a model or sandbox that they named needs."""
    model, sandbox = (environ.get(name, "").strip() for name in ("SAYSO_MODEL", "SAYSO_SANDBOX"))
    kept = {name: environ[name] for name in PLAIN if name in environ}
    beginnings: list[str] = []
    if model:
        provider = model.partition("/")[0].partition("_")[0].upper()
        beginnings += [provider, *PROVIDER_FAMILIES.get(provider, ()), "LITELLM_"]
    if sandbox.lower() in ("daytona", "coder"):
        beginnings.append(f"{sandbox.upper()}_")
    elif sandbox.lower() == "container":
        beginnings += ["DOCKER_", "CONTAINER", "PODMAN_", "XDG_", "DBUS_SESSION_BUS_ADDRESS"]
    for name, value in environ.items() if beginnings else ():
        wanted = name.startswith(tuple(filter(None, beginnings))) or name.upper() in REACHING_OUT
        if (wanted or (model and name.endswith(PROVIDER_ENDINGS))) and not name.startswith(NEVER):
            kept[name] = value
    direct = ",".join(filter(None, ["127.0.0.1", environ.get("no_proxy"), environ.get("NO_PROXY")]))
    named = {"SAYSO_MODEL": model, "SAYSO_SANDBOX": sandbox, "NO_PROXY": direct, "no_proxy": direct}
    return kept | {name: value for name, value in named.items() if value}


class BotProcess:
    """It runs in `folder`, where there is no .env."""

    def __init__(self, folder: Path, policy: str, settings: Mapping[str, str]) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.home = folder / "home"
        self._folder = folder
        self._log = folder / "serve.log"
        self._link = ("", 0.0)
        self._environment = {
            **inherited(os.environ),
            **settings,
            "SAYSO_HOME": str(self.home),
            "SAYSO_PORT": str(port),
            "SAYSO_PUBLIC_URL": self.url,
            "SAYSO_DRAIN_TIMEOUT": "1s",
            "SAYSO_LOG_LEVEL": "warning",
            "SAYSO_LOG_FORMAT": "console",
        }
        self.sandbox = self._environment.get("SAYSO_SANDBOX", "bubblewrap").lower()
        (folder / "sayso.toml").write_text(policy)

    async def __aenter__(self) -> Self:
        with self._log.open("wb") as log:
            self._process = await self._sayso("serve", output=log)
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            self._process.terminate()
        try:
            async with asyncio.timeout(15):
                await self._process.wait()
        except TimeoutError:
            self._process.kill()
            await self._process.wait()

    async def ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self._process.returncode is None and time.monotonic() < deadline:
            with suppress(aiohttp.ClientError):
                async with aiohttp.request("GET", f"{self.url}/healthz") as response:
                    if response.status == 200:
                        return
            await asyncio.sleep(0.1)
        self._fail("The bot did not start")

    async def watch(self) -> NoReturn:
        """Raises, with the end of the bot's log, if it ends."""
        await self._process.wait()
        self._fail("The bot has stopped")

    async def viewer_link(self) -> str:
        """The operator's entry to the receipt viewer."""
        if time.time() > self._link[1]:
            command = await self._sayso("audit", "link", output=asyncio.subprocess.PIPE)
            said = (await command.communicate())[0].decode(errors="replace").strip()
            if command.returncode:
                raise SaysoError(f"`sayso audit link` failed: {said}")
            self._link = said.splitlines()[-1], time.time() + LINK_SECONDS
        return self._link[0]

    async def _sayso(self, *arguments: str, output: int | IO[bytes]) -> asyncio.subprocess.Process:
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "bot", *arguments),
            cwd=self._folder,
            env=self._environment,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=asyncio.subprocess.STDOUT,
        )

    def _fail(self, what: str) -> NoReturn:
        code, said = self._process.returncode, self._log.read_text(errors="replace").strip()[-3000:]
        ending = f"within {START_SECONDS} seconds" if code is None else f"(exit code {code})"
        if code == 2:
            raise ConfigError(f"{what}. {said}")
        raise SaysoError(f"{what} {ending}.\n{said}".strip())
