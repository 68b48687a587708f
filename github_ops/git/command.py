"""Runs git with nothing inherited from the user, the system or a repository's contents."""

import asyncio
import os
import re
import shutil
import signal
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from github_ops.errors import GitError, TooLarge

MINIMUM_VERSION = (2, 38)  # for `merge-tree --write-tree`
MAX_OUTPUT = 256 * 1024 * 1024
TIMEOUT = 300.0

_INHERITED = (
    *("PATH", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO"),
    *("http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"),
)
_ENVIRONMENT = {
    "HOME": os.devnull,
    "LC_ALL": "C",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ALLOW_PROTOCOL": "http:https",
}
_CONFIG = {
    "core.hooksPath": os.devnull,
    "core.attributesFile": os.devnull,
    "core.quotePath": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "merge.directoryRenames": "false",
    "http.followRedirects": "false",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
}


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: bytes
    stderr: str


class Git:
    """Git, bound to one bare repository."""

    def __init__(self, path: Path) -> None:
        self.path = path

    async def text(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return (await self.run(*args, stdin=stdin, env=env)).stdout.decode(errors="replace").strip()

    async def run(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        config: Mapping[str, str] | None = None,
        ok: Container[int] | None = (0,),
        max_output: int = MAX_OUTPUT,
        timeout: float = TIMEOUT,
        keep_open: Sequence[int] = (),
    ) -> Finished:
        """`ok` are the exit codes that are no error; None takes any. `config` stays out of argv."""
        try:
            process = await asyncio.create_subprocess_exec(
                *_launcher(),
                *args,
                env={**_environment(config or {}), "GIT_DIR": str(self.path), **(env or {})},
                cwd="/",
                stdin=asyncio.subprocess.PIPE if stdin else asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                start_new_session=True,
                pass_fds=keep_open,
            )
        except OSError as error:
            raise GitError(
                f"Git could not be started ({error.strerror}). Check that it is installed."
            ) from None
        try:
            async with asyncio.timeout(timeout):
                finished = await _converse(process, stdin, max_output)
        except TimeoutError:
            raise GitError(f"`git {args[0]}` did not end within {timeout:.0f} seconds. Try again.") from None
        if ok is not None and finished.code not in ok:
            raise GitError(f"`git {args[0]}` failed on the host: {finished.stderr.strip()[-500:]}")
        return finished


async def check_git() -> str:
    """Git's version. Raises `GitError` if it is missing or older than `MINIMUM_VERSION`."""
    found = re.search(r"(\d+)\.(\d+)\S*", await Git(Path(os.devnull)).text("version"))
    if not found or (int(found[1]), int(found[2])) < MINIMUM_VERSION:
        needed = ".".join(map(str, MINIMUM_VERSION))
        raise GitError(f"Git {needed} or newer is needed to merge, and this one is older. Upgrade git.")
    return found[0]


def make_bare(path: Path) -> None:
    """An empty repository, with none of the template files of `git init`."""
    for folder in ("objects/info", "objects/pack", "refs", "info"):
        (path / folder).mkdir(parents=True, exist_ok=True)
    (path / "config").write_text("[core]\n\trepositoryformatversion = 0\n\tbare = true\n")
    # This file outranks every .gitattributes, so none can hide a diff or choose a merge driver.
    (path / "info/attributes").write_text("* !diff !merge !conflict-marker-size\n")
    (path / "HEAD").write_text("ref: refs/heads/unborn\n")


def _launcher() -> list[str]:
    setpriv = shutil.which("setpriv")  # on Linux, it has git killed when this process dies
    return [setpriv, "--pdeathsig", "KILL", "git"] if setpriv else ["git"]


def _environment(config: Mapping[str, str]) -> dict[str, str]:
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ} | _ENVIRONMENT
    settings = {**_CONFIG, **config}
    if authorities := os.environ.get("SSL_CERT_FILE"):  # so that git trusts what the API's client trusts
        settings["http.sslCAInfo"] = settings["http.proxySSLCAInfo"] = authorities
    environment["GIT_CONFIG_COUNT"] = str(len(settings))
    for index, (key, value) in enumerate(settings.items()):
        environment[f"GIT_CONFIG_KEY_{index}"] = key
        environment[f"GIT_CONFIG_VALUE_{index}"] = value
    return environment


async def _converse(process: asyncio.subprocess.Process, stdin: bytes, max_output: int) -> Finished:
    assert process.stdout and process.stderr
    if process.stdin:
        process.stdin.write(stdin)
        process.stdin.close()
    errors = asyncio.create_task(_tail(process.stderr))
    try:
        output = bytearray()
        while piece := await process.stdout.read(1 << 20):
            output += piece
            if len(output) > max_output:
                raise TooLarge(f"Git's output is over the limit of {max_output:,} bytes.")
        return Finished(await process.wait(), bytes(output), await asyncio.shield(errors))
    except BaseException:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await _tail(process.stdout)
        await asyncio.gather(errors, process.wait())
        raise


async def _tail(stream: asyncio.StreamReader) -> str:
    kept = b""
    while piece := await stream.read(1 << 16):
        kept = (kept + piece)[-(1 << 16) :]
    return kept.decode(errors="replace")
