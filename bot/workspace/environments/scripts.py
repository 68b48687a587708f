"""The host's side of `environment.sh`. What a sandbox answers affects only that sandbox."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import resources

from agent.errors import SandboxError
from agent.sandboxes import Sandbox

SCRIPT = resources.files(__package__).joinpath("environment.sh").read_text()
TIMEOUT = 1800.0


@dataclass(frozen=True)
class Found:
    key: str  # empty if nothing is
    home: str
    variables: dict[str, str]  # with them, commands find the tools that set-up installed


async def look(sandbox: Sandbox) -> Found:
    key, home, kind, *_ = [*(await _call(sandbox, "look")).splitlines(), "", "", ""]
    variables = {"PATH": f"{home}/.local/bin:$PATH"}
    if kind:
        venv = f"{sandbox.workdir}/.venv"
        variables = {"PATH": f"{venv}/bin:{variables['PATH']}", "VIRTUAL_ENV": venv}
    if kind == "uv":  # or `uv run` would take a new checkout for a change, and ask for the network
        variables["UV_NO_SYNC"] = "1"
    return Found(key, home, variables)


async def mark(sandbox: Sandbox, key: str) -> None:
    await _call(sandbox, "mark", key)


async def copy_from(sandbox: Sandbox, folder: str) -> None:
    await _call(sandbox, "copy_from", folder)


async def keep_ignored(sandbox: Sandbox) -> list[str]:
    """Gives what it dropped of set-up's work."""
    return list(dict.fromkeys((await _call(sandbox, "keep_ignored")).splitlines()))


async def toolchains(sandbox: Sandbox, programs: Iterable[str]) -> dict[str, str]:
    """The version, or an empty text, of each program that the sandbox has."""
    wanted = list(programs)
    lines = (line.partition(" ") for line in (await _call(sandbox, "toolchains", *wanted)).splitlines())
    versions = {name: re.search(r"\d{1,4}\.\d{1,4}", said) for name, _, said in lines if name in wanted}
    return {name: version[0] if version else "" for name, version in versions.items()}


async def _call(sandbox: Sandbox, *words: str) -> str:
    env = {"MARKER": f"{sandbox.tmpdir}/.sayso-environment"}
    done = await sandbox.exec(f"{SCRIPT}\n{shlex.join(words)}", env=env, timeout=TIMEOUT, max_output=20_000)
    if done.exit_code:
        cause = done.stderr.decode(errors="replace").strip()[-500:] or "it took too long"
        raise SandboxError(f"The environment's files could not be put in place: {cause}")
    return done.stdout.decode(errors="replace")
