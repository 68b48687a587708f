"""What tools and callers need from a sandbox."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

DEFAULT_TIMEOUT = 120.0
MAX_OUTPUT = 1_000_000
MAX_DOWNLOAD = 256 * 1024 * 1024


@dataclass(frozen=True)
class ExecResult:
    """A finished command. Past `max_output`, a stream keeps its head and tail and `truncated` is set."""

    exit_code: int
    stdout: bytes
    stderr: bytes
    timed_out: bool = False
    truncated: bool = False


@dataclass(frozen=True)
class BackgroundProcess:
    """Something that a finished command left running. `pid` is as the sandbox sees it."""

    pid: int
    command: str


@runtime_checkable
class Supervised(Protocol):
    """What a sandbox with a command server adds to `Sandbox`. One that is not running has nothing to say."""

    async def background(self) -> list[BackgroundProcess]: ...

    async def end_background(self) -> list[BackgroundProcess]:
        """Ends them with their children, and gives what they were. Running commands are left alone."""

    async def limit_notices(self) -> list[str]:
        """The limits that were passed since it was last asked, if no command has reported them."""


class Process(Protocol):
    """A running command that is spoken to over its standard input and output."""

    async def write(self, data: bytes) -> None: ...

    async def close_stdin(self) -> None: ...

    async def read(self) -> bytes:
        """The next piece of standard output; empty at its end."""

    async def wait(self) -> ExecResult:
        """The exit code and standard error."""

    async def kill(self) -> None:
        """Ends the command and its children."""


class Sandbox(Protocol):
    """A place to run commands. Relative paths start at `workdir`. Failures raise `SandboxError`."""

    @property
    def workdir(self) -> str:
        """The working folder's absolute path as commands see it. Known once started."""

    @property
    def tmpdir(self) -> str:
        """A scratch folder outside `workdir` that is private to this sandbox and survives `stop`."""

    @property
    def contained(self) -> bool:
        """True only when, once started, it is known to have no network but the host's proxy."""

    async def exists(self) -> bool:
        """Whether its disk is there, running or not. Changes nothing."""

    async def start(self) -> None:
        """Makes it, or wakes it. Does nothing if it is running."""

    async def stop(self) -> None:
        """Ends its processes and keeps its disk."""

    async def destroy(self) -> None:
        """Ends its processes and deletes its disk, started or not, unless it is only borrowed."""

    async def exec(
        self,
        command: str,
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        timeout: float = DEFAULT_TIMEOUT,
        max_output: int = MAX_OUTPUT,
    ) -> ExecResult:
        """Runs bash text. A timeout or a cancellation kills the command and its children."""

    async def spawn(
        self, command: str, *, cwd: str | None = None, env: Mapping[str, str] | None = None
    ) -> Process: ...

    async def upload(self, path: str, data: bytes) -> None:
        """Writes a file, making its folders."""

    async def download(self, path: str, *, max_bytes: int = MAX_DOWNLOAD) -> bytes: ...

    async def python_command(self, packages: Sequence[str] = ()) -> str:
        """Shell words that run a Python in which `packages` import, until the sandbox next stops.

        They are provided on first use, and plain `python3` is left as it was.
        """
