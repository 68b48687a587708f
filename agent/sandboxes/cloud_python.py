"""Python packages for a sandbox on another machine, each in a folder that plain `python3` does not see."""

import asyncio
import io
import re
import shlex
import tarfile
from collections.abc import Sequence

from agent.errors import SandboxError
from agent.sandboxes.base import ExecResult, Sandbox
from agent.sandboxes.host_python import distributions, recorded_files

INSTALL_TIMEOUT = 600.0
IS_INSTALLED = "import sys, importlib.metadata as m; m.version(sys.argv[1])"


class CloudPython:
    """Uses what the image has, else pip. With no network, it uploads the host's copy, if that runs there."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._provided: set[str] = set()
        self._misfits: dict[str, str] = {}  # the host's copy failed, and would fail again
        self._lock = asyncio.Lock()

    async def command(self, packages: Sequence[str]) -> str:
        folders = []
        async with self._lock:
            for package in packages:
                if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", package, re.ASCII):
                    raise SandboxError(f"Not a Python package's name: {package!r}.")
                folders.append(f"{self._sandbox.tmpdir}/.sayso-python/{package}")
                if package not in self._provided:
                    await self._provide(package, folders[-1])
                    self._provided.add(package)
        return shlex.join(["env", f"PYTHONPATH={':'.join(folders)}", "python3"]) if folders else "python3"

    async def _provide(self, package: str, folder: str) -> None:
        if (
            await self._run(f'[ -d "$DONE" ] || python3 -c "{IS_INSTALLED}" {package}', folder)
        ).exit_code == 0:
            return
        if package in self._misfits:
            raise SandboxError(self._misfits[package])
        if self._sandbox.contained:
            archive, modules = await asyncio.to_thread(_pack, package)
            await self._sandbox.upload(f"{folder}.tgz", archive)
            install = f"""tar -xzf "$DONE.tgz" -C "$NEW" && rm "$DONE.tgz" &&
                PYTHONPATH="$NEW" python3 -c {shlex.quote("; ".join(f"import {name}" for name in modules))}"""
        else:
            install = f'python3 -m pip install --quiet --disable-pip-version-check --target "$NEW" {package}'
        result = await self._run(f'rm -rf "$NEW"; mkdir -p "$NEW" && {install} && mv "$NEW" "$DONE"', folder)
        if result.exit_code:
            cause = result.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it took too long"
            problem = f"Cannot provide {package} in the sandbox ({cause}). Add it to the image."
            if self._sandbox.contained and b"Traceback" in result.stderr:
                self._misfits[package] = problem
            raise SandboxError(problem)

    async def _run(self, script: str, folder: str) -> ExecResult:
        env = {"DONE": folder, "NEW": f"{folder}.partial"}
        return await self._sandbox.exec(script, cwd="/", env=env, timeout=INSTALL_TIMEOUT)


def _pack(package: str) -> tuple[bytes, list[str]]:
    """The host's files for it and its dependencies, and the modules whose import shows that they fit."""
    buffer, modules = io.BytesIO(), []
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1, dereference=True) as archive:
        for distribution in distributions([package]):
            for source, name in recorded_files(distribution):
                if source.is_file() and source.suffix != ".pyc":
                    archive.add(source, name)
                    if match := re.fullmatch(r"(\w+)/__init__\.py", name):
                        modules.append(match[1])
    return buffer.getvalue(), modules
