"""A run that is cancelled or destroyed at an awkward instant runs nothing more and leaves nothing behind."""

import asyncio
import subprocess
import sys
from contextlib import suppress

import pytest

from agent import Agent
from agent.sandboxes import BubblewrapSandbox, HostSandbox
from agent.sandboxes.server.child import ChildChannel
from agent.sandboxes.server.client import BOOTSTRAP, CommandClient
from bot.demo.standins.model import ModelStandin, call, in_order
from tests.agent.scripted import model_at


@pytest.fixture
async def make():
    async with ModelStandin(in_order()) as standin:

        def make(*steps, **options):
            standin.script = in_order(*steps)
            return Agent(model_at(standin), **options)

        yield make


@pytest.mark.parametrize("caller", ["another task", "the hook", "a tool", "a tool that carries on"])
async def test_destroy_halts_the_run_and_no_new_sandbox_is_made(make, caller):
    waiting = asyncio.Event()

    async def approve(request):
        if request.name == "leave" and caller == "the hook":
            await agent.destroy()
        return True

    async def leave() -> str:
        """Ends the work."""
        waiting.set()
        with suppress(asyncio.CancelledError if caller == "a tool that carries on" else ()):
            await (asyncio.Event().wait() if caller == "another task" else agent.destroy())
        return "left"

    agent = make(call("bash", command="true"), call("leave"), "Done.", tools=["bash", leave], approve=approve)
    running = asyncio.create_task(agent.generate("Go"))
    if caller == "another task":
        await waiting.wait()
        await agent.destroy()
    result = await running
    assert (result.status, result.reason) == ("halted", "The agent was destroyed.")
    assert not result.steps[0].results[0].is_error and not await agent.sandbox.exists()


async def test_a_run_that_is_cancelled_as_well_as_destroyed_counts_as_cancelled(make):
    asked = asyncio.Event()
    agent = make(call("bash", command="true"), approve=lambda request: asked.set() or asyncio.Event().wait())
    running = asyncio.create_task(agent.generate("Go"))
    await asked.wait()
    running.cancel()
    await agent.destroy()
    await asyncio.wait([running])
    assert running.cancelled()


async def test_a_hook_that_cancels_its_run_stops_the_call_that_it_allowed(make):
    ran = []

    async def note() -> str:
        """Takes a note."""
        ran.append("note")
        return "noted"

    agent = make(call("note"), tools=[note], approve=lambda request: running.cancel())
    running = asyncio.create_task(agent.generate("Go"))
    await asyncio.wait([running])
    assert running.cancelled() and ran == []


@pytest.mark.parametrize("cancelled_first", [False, True])
async def test_destroy_lets_a_tool_clean_up_in_the_sandbox_first(make, cancelled_first):
    began, saved = asyncio.Event(), []

    async def work() -> str:
        """Works."""
        try:
            began.set()
            await asyncio.Event().wait()
        finally:
            saved.append(await agent.download_file("draft"))

    async with make(call("work"), tools=[work]) as agent:
        await agent.upload_files({"draft": "half"})
        running = asyncio.create_task(agent.generate("Go"))
        await began.wait()
        if cancelled_first:
            running.cancel()
            await asyncio.sleep(0)
    await asyncio.wait([running])
    assert saved == [b"half"] and not await agent.sandbox.exists()


@pytest.mark.parametrize("form", ["generate_sync", "stream_sync"])
def test_a_hook_that_exits_a_script_still_has_its_sandbox_destroyed(tmp_path, form):
    script = """if True:
        import sys
        from agent import Agent
        from agent.messages import AssistantMessage, ToolCall
        from agent.sandboxes import HostSandbox

        class NeverAsked:
            name, context_window, reply = "none", 1000, None

            async def warm(self):
                pass

        unanswered = [AssistantMessage("", (ToolCall("1", "bash", '{"command": "true"}'),))]
        with Agent(NeverAsked(), sandbox=HostSandbox(sys.argv[1]), approve=lambda _: sys.exit(3)) as agent:
            agent.wait(agent.upload_files({"file": "text"}))
            list(getattr(agent, sys.argv[2])(messages=unanswered))
    """
    ended = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "box", form], capture_output=True, text=True
    )
    assert (ended.returncode, ended.stderr, list(tmp_path.iterdir())) == (3, "", [])


@pytest.mark.parametrize("kind", [BubblewrapSandbox, HostSandbox])
@pytest.mark.thorough
async def test_cancelling_again_and_again_cannot_leave_a_sandbox_behind(make, kind, tmp_path):
    async def work(sandbox):
        async with make(sandbox=sandbox) as agent:
            await agent.upload_files({"file": "text"})
            await asyncio.Event().wait()

    for passes in range(1, 20):
        running = asyncio.create_task(work(kind(tmp_path / str(passes))))
        for _ in range(passes):
            await asyncio.sleep(0)
        while running.cancel():
            await asyncio.sleep(0)
        assert running.cancelled()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("passes", range(4))
async def test_a_cancellation_just_as_the_command_server_answers_is_not_lost(passes):
    channel, answered = await ChildChannel.launch([sys.executable, *BOOTSTRAP]), asyncio.Event()
    receive = channel.receive

    async def receive_and_tell():
        data = await receive()
        if data.endswith(b"\n") and b"@boot" not in data:
            answered.set()
        return data

    channel.receive = receive_and_tell
    connecting = asyncio.create_task(CommandClient.connect(channel))
    await answered.wait()
    for _ in range(passes):
        await asyncio.sleep(0)
    in_time = connecting.cancel()
    await asyncio.wait([connecting])
    await (channel if connecting.cancelled() else connecting.result()).close()
    assert connecting.cancelled() == in_time


async def test_a_cancelled_launch_or_close_lets_the_child_end_by_itself(tmp_path, monkeypatch):
    """Killed while it sets up, bubblewrap leaves a process that waits for ever."""
    children, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: children.append(popen(*a, **k)) or children[-1])

    async def work():
        channel = await ChildChannel.launch(
            ["/bin/sh", "-c", 'read -r line; echo >>"$0"', str(tmp_path / "ends")]
        )
        await channel.close()

    for passes in range(1, 20):
        running = asyncio.create_task(work())
        for _ in range(passes):
            await asyncio.sleep(0)
        while running.cancel():
            await asyncio.sleep(0)
    assert (tmp_path / "ends").read_text() == "\n" * len(children)
