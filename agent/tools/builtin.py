"""The built-in tools. Their docstrings are what the model reads."""

from collections.abc import Awaitable, Callable, Iterable
from importlib.resources import files
from shlex import quote
from types import MethodType
from typing import Annotated

from pydantic import Field

from agent.errors import SandboxError, SandboxLost
from agent.messages import storable
from agent.sandboxes.base import DEFAULT_TIMEOUT, Sandbox
from agent.tools.base import Tool, ToolOutput
from agent.tools.command import enter, run_command
from agent.tools.files import DEFAULT_LINES, edit_file, read_file, write_file
from agent.tools.function import Signature, function_tool
from agent.tools.programs import Programs

PYTHON_PACKAGES = ("openpyxl", "matplotlib", "formualizer", "pandas")
MAX_TIMEOUT = 3600.0
FILE_TIMEOUT = 60.0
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
    return {name: function_tool(MethodType(_METHODS[name], tools)) for name in chosen}


def builtin_signatures() -> list[Signature]:
    """How the model sees each built-in tool, for a caller that has no sandbox yet."""
    return [Signature(method, supplied=["self"]) for method in _METHODS.values()]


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
        self._programs = Programs(sandbox, cwd, min(FILE_TIMEOUT, max_timeout))

    async def bash(self, command: Text, timeout: Seconds = DEFAULT_TIMEOUT) -> ToolOutput:
        """Runs a bash command and returns its output, with standard error mixed in.

        Each call is a new shell in the working folder, with no input: `cd` and variables do not carry
        over, but files and background processes do. Long output is cut, and kept in a file.
        """
        return await self._command(f"eval -- {quote(command)}", timeout)

    async def python(self, code: Text, timeout: Seconds = DEFAULT_TIMEOUT) -> ToolOutput:
        """Runs Python code in the working folder and returns what it prints.

        Each call is a new process. It has pandas, openpyxl, matplotlib and formualizer, and not the
        project's own dependencies: use bash for those.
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
        limit: Annotated[int, Field(ge=1), "How many lines to show, up to 2000."] = DEFAULT_LINES,
    ) -> ToolOutput:
        """Shows a text file, or an image such as a chart or a screenshot.

        Each line comes after its number and a tab, which are not part of the file.
        """
        return await read_file(self._programs, path, max(offset, 1), limit)

    async def write(self, path: FilePath, content: str) -> ToolOutput:
        """Makes or replaces a text file, and makes its folders. To change part of a file, use edit."""
        return await write_file(self._programs, path, content)

    async def edit(
        self,
        path: FilePath,
        old_string: Annotated[Text, "The exact text to replace, without line numbers."],
        new_string: str,
        replace_all: bool = False,
    ) -> ToolOutput:
        """Replaces text in a file. `old_string` must occur exactly once, unless `replace_all` is true."""
        return await edit_file(self._programs, path, old_string, new_string, every=replace_all)

    async def glob(
        self,
        pattern: Annotated[Text, "Such as src/**/*.{ts,tsx}. Only ** crosses folders."],
        path: Annotated[str, "The folder to look in."] = ".",
    ) -> ToolOutput:
        """Lists files by name. Skips .git and ignored folders, unless the path is inside one."""
        return await self._search("glob", path, pattern=pattern)

    async def grep(
        self,
        pattern: Annotated[Text, "A Python regular expression, matched within lines. (?i) ignores case."],
        path: Annotated[str, "The file or folder to search."] = ".",
        include: Annotated[str, "Only files that match this glob, such as *.py."] = "",
    ) -> ToolOutput:
        """Searches files, giving path:line:text. Skips .git, ignored folders, binary and secret files."""
        return await self._search("grep", path, pattern=pattern, include=include)

    async def _command(self, command: str, timeout: float) -> ToolOutput:
        return await run_command(self._sandbox, self._enter + command, min(timeout, self._max_timeout))

    async def _search(self, job: str, path: str, **arguments: str) -> ToolOutput:
        found = await self._programs.run(SEARCH_PROGRAM, job, path or ".", arguments)
        return ToolOutput(storable(found.decode(errors="replace")))


_METHODS: dict[str, Callable[..., Awaitable[ToolOutput]]] = {
    "bash": _Builtin.bash,
    "read": _Builtin.read,
    "write": _Builtin.write,
    "edit": _Builtin.edit,
    "glob": _Builtin.glob,
    "grep": _Builtin.grep,
    "python": _Builtin.python,
}
TOOL_NAMES = tuple(_METHODS)
