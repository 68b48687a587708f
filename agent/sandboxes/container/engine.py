"""The container engine's command line: finding one that works, and getting an image."""

import asyncio
import contextlib
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from agent.errors import SandboxError

ENGINES = ("podman", "docker")
PULL_TIMEOUT = 1800.0
# What the engine's command needs to find its service, settings and storage. None of it enters a container.
_PASSED = re.compile(
    r"PATH|HOME|USER|TMPDIR|SSH_AUTH_SOCK|DBUS_SESSION_BUS_ADDRESS|REGISTRY_AUTH_FILE|STORAGE_DRIVER"
    r"|(XDG|DOCKER|CONTAINERS?|PODMAN|SSL_CERT)_\w+"
)
_IMAGE = re.compile(r"\w[\w.:/@-]*", re.ASCII)


@dataclass(frozen=True)
class Engine:
    path: str

    @classmethod
    async def find(cls, name: str | None = None) -> Self:
        """The named engine, else the first of Podman and Docker that answers."""
        causes = []
        for path in filter(None, map(shutil.which, [name] if name else ENGINES)):
            code, said = await cls(path).run("version")
            if code == 0:
                return cls(path)
            causes.append(f"`{Path(path).name} version` failed: {last_line(said)}.")
        found = " ".join(causes) or f"There is no `{name or '` or `'.join(ENGINES)}` on PATH."
        raise SandboxError(f"No container engine works here. {found} Install or start Podman or Docker.")

    @property
    def is_podman(self) -> bool:
        return "podman" in Path(self.path).name

    def environment(self, *, proxies: bool = False) -> dict[str, str]:
        return {
            name: value
            for name, value in os.environ.items()
            if _PASSED.fullmatch(name) or (proxies and name.upper().endswith("_PROXY"))
        }

    async def image_id(self, image: str) -> str:
        """Pulls the image if this machine lacks it."""
        if not _IMAGE.fullmatch(image):
            raise SandboxError(f'{image!r} is not an image\'s name. Write one such as "node:22".')
        inspect = ("image", "inspect", "--format", "{{.Id}}", image)
        code, said = await self.run(*inspect)
        if code:
            code, said = await self.run("pull", "--quiet", _qualified(image), timeout=PULL_TIMEOUT)
            code, said = (code, said) if code else await self.run(*inspect)
        if code or not (found := re.search("[0-9a-f]{64}", said)):
            raise SandboxError(
                f"Cannot get the image {image}: {last_line(said)}. "
                f"Check its name, or pull it yourself with `{Path(self.path).name} pull`."
            )
        return found[0]

    async def run(self, *arguments: str, timeout: float = 60) -> tuple[int, str]:
        """The exit code, and what it printed."""
        try:
            process = await asyncio.create_subprocess_exec(
                self.path,
                *arguments,
                env=self.environment(proxies=True),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
            )
        except OSError as error:
            return 127, str(error)
        try:
            async with asyncio.timeout(timeout):
                output, _ = await process.communicate()
            return await process.wait(), output.decode(errors="replace")
        except TimeoutError:
            return 124, "it did not answer in time"
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await process.wait()


def last_line(text: str) -> str:
    line = text.strip().rpartition("\n")[2].rstrip(".")[-400:]
    return re.sub(r"//[^/@\s]+@", "//", line)  # a proxy's login


def _qualified(image: str) -> str:
    """Podman does not assume Docker Hub for a name without a registry."""
    first, slash, _ = image.partition("/")
    if slash and (first == "localhost" or "." in first or ":" in first):
        return image
    return f"docker.io/{'' if slash else 'library/'}{image}"
