"""Runs the file tools' small Python programs inside a sandbox."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from shlex import quote

from agent.errors import ToolError
from agent.messages import storable
from agent.sandboxes.base import MAX_OUTPUT, ExecResult, Sandbox
from agent.tools.command import enter

NOT_FOUND = 127
VARIABLE = re.compile(r"\$\{?[A-Z_][A-Z0-9_]*\}?(?=/|$)")


@dataclass(frozen=True)
class Programs:
    sandbox: Sandbox
    cwd: str | None
    timeout: float

    async def run(
        self, program: str, job: str, path: str, arguments: Mapping[str, object], max_output: int = MAX_OUTPUT
    ) -> bytes:
        """What the program printed. It expands a leading `~` in `path`. Raises `ToolError`."""
        # An approval hook judges the path as written, so expanding a variable would get past it.
        if variable := VARIABLE.match(path):
            raise ToolError(
                f"{variable[0]} is not expanded here. Give the real path, start it with ~/ for the home "
                "folder, or start it with ./ if that is really the name."
            )
        stdin = json.dumps({"path": path, **arguments}).encode()

        async def run(python: str) -> ExecResult:
            # Isolated, so that no file in the workspace can stand in for a standard module.
            command = f"{enter(self.cwd)}{python} -I -S -c {quote(program)} {job}"
            return await self.sandbox.exec(command, stdin=stdin, timeout=self.timeout, max_output=max_output)

        result = await run("python3")
        if result.exit_code == NOT_FOUND:
            result = await run(await self.sandbox.python_command())
        if result.timed_out:
            raise ToolError(
                f"{job} took more than {self.timeout:g} s. Narrow the path, or simplify the pattern."
            )
        if result.exit_code:
            said = storable(result.stderr.decode(errors="replace")).strip()
            raise ToolError(said[-2000:] or f"{job} was killed, with exit code {result.exit_code}.")
        return result.stdout
