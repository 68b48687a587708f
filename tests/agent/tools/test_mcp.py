import asyncio
import os
import socket
import sys

import pytest
import uvicorn

from agent import Agent
from agent.errors import MCPError, ToolError
from agent.tools.mcp import MCPConnection, MCPServer
from bot.demo.standins.model import ModelStandin, call, in_order
from tests.agent.scripted import model_at
from tests.agent.tools import mcp_server

TOKEN = "Bearer " + "t0ken" * 3


@pytest.fixture
async def url():
    inner = mcp_server.build().streamable_http_app()

    async def app(scope, receive, send):
        if scope["type"] == "http" and (b"authorization", TOKEN.encode()) not in scope["headers"]:
            await send({"type": "http.response.start", "status": 401})
            return await send({"type": "http.response.body"})
        return await inner(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server.should_exit = True
        await serving


@pytest.mark.thorough
async def test_a_stdio_server_is_shared_between_tasks_and_ended(monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "leaked")
    connection = MCPConnection(MCPServer("s", sys.executable, [mcp_server.__file__], env={"GIVEN": "yes"}))
    await asyncio.create_task(connection.connect())
    [variable] = [tool for tool in connection.tools.values() if tool.remote_name == "env.get"]
    assert variable.server == "s"
    assert variable.spec.name.startswith("s__env_get_")
    assert [(await variable.run({"name": name})).text for name in ("GIVEN", "HOST_ONLY")] == ["yes", "unset"]
    pid = int((await connection.tools["s__pid"].run({})).text)
    await asyncio.create_task(connection.close())
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.thorough
async def test_a_server_that_dies_fails_the_call_and_is_started_again():
    async with MCPConnection(MCPServer("s", sys.executable, [mcp_server.__file__])) as connection:
        with pytest.raises(ToolError, match="went away"):
            await connection.call("pid", {"then_exit": True})
        assert (await connection.call("add", {"a": 1, "b": 2})).text == "3"


async def test_an_agent_calls_an_http_server_behind_its_hook(url):
    asked = []
    steps = call("math__add", a=1), call("math__add", a="x", b=1), call("math__add", a=2, b=3), "Done"
    server = MCPServer("math", url=url, headers={"Authorization": TOKEN})
    async with (
        ModelStandin(in_order(*steps)) as s,
        Agent(model_at(s), tools=[], mcp=[server], approve=lambda r: not asked.append(r.name)) as agent,
    ):
        result = await agent.generate("Add")
    outputs = [step.results[0] for step in result.steps[:3]]
    assert [output.is_error for output in outputs] == [True, True, False]
    assert outputs[2].text == "5"
    assert asked == ["math__add"] * 2


async def test_a_slow_call_times_out_and_a_wrong_token_is_not_shown(url):
    async with MCPConnection(MCPServer("s", url=url, headers={"Authorization": TOKEN}, timeout=0.2)) as slow:
        with pytest.raises(ToolError, match=r"no answer in 0\.2 s"):
            await slow.call("hang", {})
    with pytest.raises(MCPError, match="its URL and headers") as caught:
        await MCPConnection(MCPServer("s", url=url, headers={"Authorization": TOKEN + "x"})).connect()
    assert "t0ken" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"command": "no-such-program"}, "No such file"),
        ({"command": "false"}, "that `false` starts it"),
        ({"command": "sh", "args": ["-c", "cat > /dev/null"], "connect_timeout": 0.2}, "no answer in 0.2 s"),
    ],
)
async def test_a_server_that_does_not_start_is_explained(options, cause):
    with pytest.raises(MCPError, match=cause):
        await MCPConnection(MCPServer("s", **options)).connect()
