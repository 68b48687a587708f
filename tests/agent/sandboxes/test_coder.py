import asyncio

import pytest

from agent.coder import WorkspaceError
from agent.errors import SandboxError, SandboxLost
from agent.sandboxes import CoderSandbox
from tests.agent.sandboxes.contract import SandboxContract, Sleeper, sh
from tests.standins.coder import Template
from tests.standins.coder.fixtures import coder as coder


@pytest.fixture
async def sandbox(coder):
    coder.workspaces.templates = [Template("python", build_polls=0)]
    async with CoderSandbox(template="python") as sandbox:
        yield sandbox


@pytest.mark.thorough
class TestCoder(SandboxContract):
    pass


async def test_the_session_token_never_enters_the_workspace(coder, sandbox):
    assert "CODER_WORKSPACE_NAME" in (variables := await sh(sandbox, "env"))
    assert coder.token not in variables
    assert coder.workspaces.all[0].agent_token not in variables
    assert b"TERM=dumb" in (entered := coder.terminals.decoded()) and coder.token.encode() not in entered
    with pytest.raises(SandboxError, match="AUTH holds the Coder token"):
        CoderSandbox(template="python", env={"AUTH": f"Bearer {coder.token}"})


async def test_a_borrowed_workspace_keeps_running_without_our_processes(coder):
    theirs, sleeper = coder.workspaces.add("theirs"), Sleeper()
    async with CoderSandbox("theirs", workdir="~/my project", env={"A": "b"}) as sandbox:
        await sh(sandbox, f"echo $A > note; setsid {sleeper.command} &")
        await sleeper.reach(sandbox, 1)
        assert len(theirs.processes()) > 0
    assert (theirs.transitions, theirs.processes()) == (["start"], [])
    assert (theirs.home / "my project/note").read_text() == "b\n"


@pytest.mark.thorough
async def test_a_later_process_manages_the_workspace_that_it_owns(coder):
    def later():
        return CoderSandbox(name="sayso-1", template="python", owned=True)

    assert not await later().exists()
    made = coder.workspaces.add("sayso-1")
    assert await later().exists()
    await later().stop()
    await (woken := later()).start()
    await woken.stop()
    await later().destroy()
    await later().destroy()
    assert made.transitions == ["start", "stop", "start", "stop", "delete"]


@pytest.mark.thorough
async def test_a_dropped_socket_is_reported_and_its_commands_are_ended_on_restart(coder, sandbox):
    sleeper = Sleeper()
    running = asyncio.create_task(sandbox.exec(sleeper.command))
    await sleeper.reach(sandbox, 1)
    await coder.terminals.drop_connections()
    with pytest.raises(SandboxLost):
        await running
    await sandbox.start()
    await sleeper.reach(sandbox, 0)
    assert coder.workspaces.all[0].transitions == ["start"]


@pytest.mark.thorough
async def test_a_workspace_that_coder_stopped_is_started_again(coder, sandbox):
    await sandbox.upload("kept", b"yes")
    coder.workspaces.all[0].begin("stop")
    with pytest.raises(SandboxLost):
        await sandbox.exec("sleep 60")
    await sandbox.start()
    assert await sandbox.download("kept") == b"yes"


async def test_a_template_without_python_is_named_and_nothing_is_left_behind(coder):
    coder.workspaces.templates = [Template("bare", path="/nowhere", build_polls=0)]
    with pytest.raises(WorkspaceError, match="must provide python3"):
        async with CoderSandbox(template="bare"):
            pass
    assert coder.workspaces.live == []


@pytest.mark.parametrize(
    ("network", "probed", "env", "contained"),
    [
        (False, True, {}, True),
        (True, True, {}, False),
        (False, False, {}, False),
        (False, True, {"HTTPS_PROXY": "http://127.0.0.1:1"}, False),
    ],
)
@pytest.mark.thorough
async def test_only_a_probe_that_fails_to_get_out_makes_it_contained(coder, network, probed, env, contained):
    coder.workspaces.templates = [Template("python", network=network, build_polls=0)]
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as listener:
        target = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}" if probed else None
        sandbox = CoderSandbox(template="python", probe=target, env=env)
        assert not sandbox.contained
        async with sandbox:
            assert sandbox.contained is contained


def test_a_malformed_probe_names_its_setting(coder, monkeypatch):
    monkeypatch.setenv("CODER_NETWORK_PROBE", "no port")
    with pytest.raises(SandboxError, match="CODER_NETWORK_PROBE"):
        CoderSandbox(template="python")


async def test_a_forwarded_port_carries_any_bytes_both_ways_until_the_block_ends(sandbox):
    reverse = (
        "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], flush=True); "
        "c = s.accept()[0]; s.close(); c.sendall(c.makefile('rb').read()[::-1])"
    )
    server, sent = await sandbox.spawn(f'python3 -c "{reverse}"'), bytes(range(256)) * 1000
    async with sandbox.forward_port(int(await server.read())) as port:
        for expected in (sent[::-1], b""):  # the second time, nothing listens there
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(expected[::-1])
            writer.write_eof()
            assert await reader.read() == expected
            writer.close()
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection("127.0.0.1", port)
