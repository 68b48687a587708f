"""The tools of an MCP server, through the official SDK. The server runs outside the sandbox."""

import asyncio
import hashlib
import json
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from agent.errors import MCPError, ToolError
from agent.messages import storable
from agent.tools.base import ToolOutput, ToolSpec
from agent.tools.text import clip, read_arguments

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult

MAX_TOOLS = 500
MAX_NAME = 64
MAX_DESCRIPTION = 4000


@dataclass(frozen=True)
class MCPServer:
    """A `command` to start and speak to over stdio, or the `url` of a Streamable HTTP server.

    A command gets `env` and a few basics such as PATH and HOME, not this process's other variables.
    """

    name: str
    command: str | None = None
    args: Sequence[str] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: float = 120.0  # seconds for each call
    connect_timeout: float = 60.0

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-zA-Z0-9_-]+", self.name):
            raise ValueError(f"{self.name!r} cannot name an MCP server. Use letters, digits, _ or -.")
        if bool(self.command) == bool(self.url):
            raise ValueError(f"The MCP server {self.name} needs either a `command` or a `url`.")
        if isinstance(self.args, str):
            raise ValueError(f"The `args` of the MCP server {self.name} must be a list of words.")


@dataclass(frozen=True)
class MCPTool:
    """The model knows it as `spec.name`, which is `SERVER__TOOL`; its server knows it as `remote_name`."""

    spec: ToolSpec
    server: str
    remote_name: str
    connection: "MCPConnection" = field(repr=False)

    def parse(self, arguments: str) -> dict[str, Any]:
        """Only the required names are checked here. The server checks the rest."""
        given = read_arguments(self.spec.name, arguments)
        if missing := [name for name in self.spec.parameters.get("required", ()) if name not in given]:
            raise ToolError(f"Not run: {self.spec.name} needs {', '.join(missing)}.")
        return given

    async def run(self, arguments: Mapping[str, Any]) -> ToolOutput:
        return await self.connection.call(self.remote_name, arguments)


class MCPConnection:
    """Any task may connect, call or close: the SDK's session lives in a task of its own.

    If the server goes away, the call in flight fails and is never repeated; the next call reconnects.
    """

    def __init__(self, server: MCPServer) -> None:
        if not isinstance(server, MCPServer):
            raise TypeError(
                f"Describe an MCP server as MCPServer(name, ...), not as {type(server).__name__}."
            )
        self.server = server
        self.tools: dict[str, MCPTool] = {}  # filled by `connect`
        self._client: Client | None = None
        self._owner: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._changing = asyncio.Lock()

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    async def connect(self) -> None:
        """Does nothing while connected. Raises `MCPError`."""
        await self._connected()

    async def close(self) -> None:
        async with self._changing:
            await self._hang_up()

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> ToolOutput:
        """Raises `ToolError`."""
        try:
            client = await self._connected()
        except MCPError as error:
            raise ToolError(f"Not run: {error}") from None
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

        where, unknown = f"The MCP server {self.server.name}", "The call may or may not have taken effect."
        try:
            async with asyncio.timeout(self.server.timeout):
                result = await client.call_tool(tool, dict(arguments))
        except TimeoutError:
            raise ToolError(f"{where} gave no answer in {self.server.timeout:g} s. {unknown}") from None
        except (ConnectionClosedError, SessionNotFoundError):
            if self._client is client:
                self._client = None
            raise ToolError(f"{where} went away. {unknown}") from None
        except Exception as error:
            raise ToolError(f"{where} failed: {self._cause(error)}") from None
        return ToolOutput(storable(clip(_text(result))), is_error=result.is_error)

    async def _connected(self) -> "Client":
        async with self._changing:
            if self._client and self._owner and not self._owner.done():
                return self._client
            await self._hang_up()
            await asyncio.to_thread(import_module, "mcp")
            ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
            self._closing.clear()
            owner = self._owner = asyncio.create_task(self._own(ready))
            either: list[asyncio.Future[Any]] = [ready, owner]
            try:
                await asyncio.wait(either, timeout=self.server.connect_timeout, return_when="FIRST_COMPLETED")
            finally:
                if not ready.done():
                    owner.cancel()
            if ready.done():
                self._client = ready.result()
                return self._client
            error = await self._hang_up()
            cause = self._cause(error) if error else f"no answer in {self.server.connect_timeout:g} s"
            fix = f"that `{self.server.command}` starts it" if self.server.command else "its URL and headers"
            raise MCPError(f"Cannot connect to the MCP server {self.server.name}: {cause}. Check {fix}.")

    async def _hang_up(self) -> BaseException | None:
        owner, self._owner, self._client = self._owner, None, None
        if owner is None:
            return None
        self._closing.set()
        await asyncio.wait([owner])
        return None if owner.cancelled() else owner.exception()

    async def _own(self, ready: "asyncio.Future[Client]") -> None:
        import httpx2
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        server = self.server
        async with AsyncExitStack() as stack:
            if server.url:
                timeout = httpx2.Timeout(server.connect_timeout, read=None)
                http = await asyncio.to_thread(
                    httpx2.AsyncClient, headers=dict(server.headers), timeout=timeout
                )
                transport = streamable_http_client(
                    server.url, http_client=await stack.enter_async_context(http)
                )
            else:
                program = StdioServerParameters(
                    command=server.command or "", args=list(server.args), env=dict(server.env), cwd=server.cwd
                )
                transport = stdio_client(program, errlog=sys.__stderr__ or sys.stderr)
            client = await stack.enter_async_context(Client(transport))
            self.tools = await self._list(client)
            ready.set_result(client)
            await self._closing.wait()

    async def _list(self, client: "Client") -> dict[str, MCPTool]:
        tools, cursor = {}, None
        while True:
            page = await client.list_tools(cursor=cursor)
            for tool in page.tools:
                name = _local_name(self.server.name, tool.name)
                description = storable(clip(tool.description or tool.name, MAX_DESCRIPTION))
                spec = ToolSpec(name, description, {"type": "object", "properties": {}, **tool.input_schema})
                tools[name] = MCPTool(spec, self.server.name, tool.name, self)
            if len(tools) > MAX_TOOLS:
                raise MCPError(f"it has more than {MAX_TOOLS} tools")
            if not (cursor := page.next_cursor):
                return tools

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause, server = str(error) or type(error).__name__, self.server
        tokens = [word for value in server.headers.values() for word in value.split()]
        for secret in (server.url or "", *tokens, *server.env.values()):
            if len(secret) >= 8:
                cause = cause.replace(secret, "[hidden]")
        return storable(clip(cause, 1000)).rstrip(".")


def _local_name(server: str, tool: str) -> str:
    """A name that providers accept. One that had to change gets a hash, so that no two become one."""
    name = f"{server}__{tool}"
    safe = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    if safe == name and len(name) <= MAX_NAME and "__" not in f"{server}_":
        return name
    digest = hashlib.sha256(f"{server}/{tool}".encode(errors="replace")).hexdigest()[:8]
    return f"{safe[: MAX_NAME - 9]}_{digest}"


def _text(result: "CallToolResult") -> str:
    parts = []
    for block in result.content:
        if block.type == "text":
            parts.append(block.text)
        elif block.type == "resource":
            parts.append(getattr(block.resource, "text", f"[Binary resource left out: {block.resource.uri}]"))
        elif block.type == "resource_link":
            parts.append(f"[Resource: {block.uri}]")
        else:
            parts.append(f"[{block.mime_type} content left out]")
    if not parts and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(parts) or "(no output)"
