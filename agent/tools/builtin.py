"""The built-in tools. Their docstrings are what the model reads."""

import json
from collections.abc import Iterable
from importlib.resources import files
from shlex import quote
from typing import Annotated

from pydantic import Field

from agent.errors import SandboxError, SandboxLost, ToolError
from agent.messages import storable
from agent.sandboxes.base import DEFAULT_TIMEOUT, ExecResult, Sandbox
from agent.tools.base import Tool, ToolOutput
from agent.tools.command import enter, run_command
from agent.tools.function import Signature, function_tool

TOOL_NAMES = ("bash", "read", "write", "edit", "glob", "grep", "python")
PYTHON_PACKAGES = ("openpyxl", "matplotlib", "formualizer")
MAX_TIMEOUT = 3600.0
FILE_TIMEOUT = 60.0
NOT_FOUND = 127
FILES_PROGRAM = (files("agent.tools") / "inside/files.py").read_text("utf-8")
SEARCH_PROGRAM = (files("agent.tools") / "inside/search.py").read_text("utf-8")

Text = Annotated[str, Field(min_length=1)]
FilePath = Annotated[Text, "Absolute, or relative to the working folder."]
Seconds = Annotated[float, Field(gt=0), "Seconds until it is killed."]


def sandbox_tools(
    sandbox: Sandbox,
    names: Iterable[str] | None = None,
    *,
    cwd: str | None = None,
    max_timeout: float = MAX_TIMEOUT,
) -> dict[str, Tool]:
    """The named tools, or all. The sandbox must be started before one runs, not before this call."""
    chosen = TOOL_NAMES if names is None else [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in chosen if name not in TOOL_NAMES]:
        raise ValueError(
            f"There is no built-in tool named {unknown[0]!r}. Choose from {', '.join(TOOL_NAMES)}."
        )
    tools = _Builtin(sandbox, cwd, max_timeout)
    return {name: function_tool(getattr(tools, name)) for name in chosen}


def builtin_signatures() -> list[Signature]:
    """How the model sees each built-in tool, for a caller that has no sandbox yet."""
    return [Signature(getattr(_Builtin, name), supplied=["self"]) for name in TOOL_NAMES]


async def python_with_packages(sandbox: Sandbox) -> tuple[str, dict[str, SandboxError]]:
    """The command, and why it lacks each package that the sandbox could not be given."""
    python, missing = "python3", {}
    provided: list[str] = []
    for package in PYTHON_PACKAGES:
        try:
            python = await sandbox.python_command([*provided, package])
            provided.append(package)
        except SandboxLost:
            raise
        except SandboxError as error:
            missing[package] = error
    return python, missing


class _Builtin:
    def __init__(self, sandbox: Sandbox, cwd: str | None, max_timeout: float) -> None:
        self._sandbox, self._enter, self._max_timeout = sandbox, enter(cwd), max_timeout

    async def bash(self, command: Text, timeout: Seconds = DEFAULT_TIMEOUT) -> ToolOutput:
        """Runs a bash command and returns its output, with standard error mixed in.

        Each call is a new shell in the working folder, with no input: `cd` and variables do not carry
        over, but files and background processes do. Long output is cut, and the whole is kept in a file.
        """
        return await self._command(f"eval -- {quote(command)}", timeout)

    async def python(self, code: Text, timeout: Seconds = DEFAULT_TIMEOUT) -> ToolOutput:
        """Runs Python code in the working folder and returns what it prints.

        Each call is a new process. It has openpyxl, matplotlib and formualizer, and not the project's
        own dependencies: use bash for those.
        """
        python, missing = await python_with_packages(self._sandbox)
        output = await self._command(f"export MPLBACKEND=Agg; {python} -u - <<< {quote(code)}", timeout)
        notes = [
            f"\n[This ran without {name}: {error}]" for name, error in missing.items() if output.is_error
        ]
        return ToolOutput(output.text + "".join(notes), output.is_error, output.facts)

    async def read(
        self,
        path: FilePath,
        offset: Annotated[int, Field(ge=0), "The first line to show, counting from 1."] = 1,
        limit: Annotated[int, Field(ge=1), "How many lines to show."] = 2000,
    ) -> ToolOutput:
        """Shows a text file. Each line comes after its number and a tab, which are not part of the file."""
        return await self._inside(FILES_PROGRAM, "read", path=path, offset=max(offset, 1), limit=limit)

    async def write(self, path: FilePath, content: str) -> ToolOutput:
        """Makes or replaces a file, and makes its folders. To change part of a file, use edit."""
        return await self._inside(FILES_PROGRAM, "write", path=path, content=content)

    async def edit(
        self,
        path: FilePath,
        old_string: Annotated[Text, "The exact text to replace, without line numbers."],
        new_string: str,
        replace_all: bool = False,
    ) -> ToolOutput:
        """Replaces text in a file. `old_string` must occur exactly once, unless `replace_all` is true."""
        return await self._inside(
            FILES_PROGRAM, "edit", path=path, old=old_string, new=new_string, every=replace_all
        )

    async def glob(
        self,
        pattern: Annotated[Text, "Such as src/**/*.{ts,tsx}. Only ** crosses folders."],
        path: Annotated[str, "The folder to look in."] = ".",
    ) -> ToolOutput:
        """Lists files by name. Skips .git and ignored folders, unless the path is inside one."""
        return await self._inside(SEARCH_PROGRAM, "glob", pattern=pattern, path=path or ".")

    async def grep(
        self,
        pattern: Annotated[Text, "A Python regular expression, matched within lines. (?i) ignores case."],
        path: Annotated[str, "The file or folder to search."] = ".",
        include: Annotated[str, "Only files that match this glob, such as *.py."] = "",
    ) -> ToolOutput:
        """Searches files, giving path:line:text. Skips .git, ignored folders, binary and secret files."""
        return await self._inside(SEARCH_PROGRAM, "grep", pattern=pattern, path=path or ".", include=include)

    async def _command(self, command: str, timeout: float) -> ToolOutput:
        return await run_command(self._sandbox, self._enter + command, min(timeout, self._max_timeout))

    async def _inside(self, program: str, job: str, **arguments: object) -> ToolOutput:
        timeout = min(FILE_TIMEOUT, self._max_timeout)

        async def run(python: str) -> ExecResult:
            # Isolated, so that no file in the workspace can stand in for a standard module.
            command = f"{self._enter}{python} -I -S -c {quote(program)} {job}"
            return await self._sandbox.exec(command, stdin=json.dumps(arguments).encode(), timeout=timeout)

        result = await run("python3")
        if result.exit_code == NOT_FOUND:
            result = await run(await self._sandbox.python_command())
        if result.timed_out:
            raise ToolError(f"{job} took more than {timeout:g} s. Narrow the path, or simplify the pattern.")
        if result.exit_code:
            said = storable(result.stderr.decode(errors="replace")).strip()
            raise ToolError(said[-2000:] or f"{job} was killed, with exit code {result.exit_code}.")
        return ToolOutput(storable(result.stdout.decode(errors="replace")))
