"""`CliAgent` with a small ACP program in place of Claude Code. test_real_cli_agents.py runs the real ones."""

import asyncio
import shlex
from pathlib import Path

import pytest
from pydantic import RootModel

from agent import Pause, Refuse, Replied, TextDelta, ToolFinished, ToolStarted
from agent.coder import BadToken, BudgetSpent, Coder
from agent.remote import CliAgent, CliError, TurnTimeout
from agent.sandboxes import BubblewrapSandbox, CoderSandbox
from bot.demo.standins.model import ModelStandin, call, in_order

PROGRAM = f"python3 -c {shlex.quote(Path(__file__).with_name('sample_program.py').read_text())}"


@pytest.fixture
async def model():
    async with ModelStandin(in_order()) as model:
        yield model


@pytest.fixture
def make(model):
    def make(*steps, program="claude-code", **options):
        model.script = in_order(*steps)
        defaults = {"model": "claude-x", "api_base": model.url, "api_key": model.api_key, "command": PROGRAM}
        return CliAgent(program, **{"sandbox": BubblewrapSandbox(), **defaults, **options})

    return make


def bash(command):
    return call("Bash", command=command)


def echo(request):
    return request.last.text


async def files(agent):
    return (await agent.sandbox.exec("ls")).stdout.decode().split()


async def test_the_hook_decides_each_call_once_and_events_tell_the_story(make):
    def approve(request):
        assert request.name == "execute"
        return request.arguments["command"] == "touch yes" or Refuse("Not that.")

    async with make(bash("touch yes"), bash("touch no"), echo, approve=approve) as agent:
        *events, done = [event async for event in agent.stream("Go")]
        assert await files(agent) == ["yes"]
    kinds = [Replied, ToolStarted, ToolFinished, Replied, ToolFinished, TextDelta, Replied]
    assert list(map(type, events)) == kinds
    assert (done.result.text, done.result.steps[1].results[0].text) == ("reject_once", "Not that.")
    assert (done.result.usage.input_tokens, done.result.usage.cost_usd) == (7, None)
    assert not await agent.sandbox.exists()


async def test_a_paused_call_is_resumed_once_or_superseded_by_a_prompt(make):
    async with make(bash("touch a"), "One.", bash("touch b"), "Two.", approve=lambda _: Pause()) as agent:
        paused = await agent.generate("Go")
        assert (paused.status, await files(agent)) == ("paused", [])
        assert (await agent.generate(messages=paused.messages, decision=True)).text == "One."
        assert (await agent.generate("More")).status == "paused"
        with pytest.raises(CliError, match="not waiting"):
            await agent.generate(messages=paused.messages, decision=True)
        assert (await agent.generate("Never mind")).text == "Two."
        assert await files(agent) == ["a"]


async def test_a_hook_that_fails_denies_the_call(make):
    async with make(bash("touch a"), approve=lambda request: 1 / 0) as agent:
        with pytest.raises(ZeroDivisionError):
            await agent.generate("Go")
        assert await files(agent) == []


async def test_structured_output_gets_a_second_chance(make):
    async with make("One and two.", "[1, 2]", cwd="new folder") as agent:
        assert (await agent.generate("Count", output=RootModel[list[int]])).output.root == [1, 2]


async def test_the_relay_holds_the_key_and_passes_on_only_this_agents_model_calls(make, model):
    script = """
import http.client, os
for path, key in ("/v1/files", os.environ["ANTHROPIC_AUTH_TOKEN"]), ("/v1/messages", "guess"):
    relay = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"][7:])
    relay.request("POST", path, "{}", {"x-api-key": key})
    print(relay.getresponse().status)
"""
    looks = bash(f"python3 -c {shlex.quote(script)}"), bash("env"), "Done."
    async with make(*looks) as agent:
        statuses, variables = [step.results[0].text for step in (await agent.generate("Go")).steps[:2]]
    assert statuses.split() == ["404", "401"]
    assert "ANTHROPIC_AUTH_TOKEN=relay-" in variables and model.api_key not in variables
    assert (len(model.requests), model.rejected) == (3, [])


async def test_a_refused_key_is_reported_but_not_repeated(make):
    async with make(api_key="a-mistaken-key") as agent:
        with pytest.raises(CliError, match=r"HTTP 401.*provided: \[hidden\]"):
            await agent.generate("Go")


@pytest.mark.thorough
async def test_in_a_coder_workspace_it_uses_the_gateway_and_the_token_stays_out(make, model, coder):
    coder.gateway.upstream, coder.gateway.central_key = model.url, model.api_key
    options = {"model": "coder/claude-x", "api_key": None, "api_base": None}
    async with make(bash("env"), echo, sandbox=CoderSandbox(template="python"), **options) as agent:
        variables = (await agent.generate("Go")).text
        assert "CODER_WORKSPACE_NAME" in variables and coder.token not in variables
        assert coder.token.encode() not in coder.terminals.decoded()
        coder.gateway.budget_spent = True
        with pytest.raises(BudgetSpent):
            await agent.generate("Again")
    async with make(coder=Coder(token="wrong"), **options) as agent:
        with pytest.raises(BadToken):
            await agent.generate("Go")


@pytest.mark.thorough
async def test_a_program_that_dies_is_reported_and_the_next_prompt_starts_another(make):
    async with make(bash("kill -9 $PPID"), "Back.") as agent:
        with pytest.raises(CliError, match=r"ended unexpectedly \(exit code 137"):
            await agent.generate("Go")
        assert (await agent.generate("Again")).text == "Back."


@pytest.mark.thorough
async def test_a_relay_that_was_killed_is_replaced_at_the_next_prompt(make):
    async with make("One.", "Two.") as agent:
        await agent.generate("Go")
        await agent.sandbox.exec("kill -9 $(grep -la 'class Doorwa[y]' /proc/[0-9]*/cmdline | cut -d/ -f3)")
        try:
            result = await agent.generate("Again")
        except CliError as error:  # its end had not been noticed yet
            assert "the relay's process in the sandbox has ended" in str(error)
            result = await agent.generate("Again")
        assert result.text == "Two."


@pytest.mark.thorough
async def test_a_program_that_is_missing_or_silent_says_what_to_do(make):
    async with make(command="no-such-adapter") as agent:
        with pytest.raises(CliError, match=r"command not found.*@agentclientprotocol/claude-agent-acp"):
            await agent.generate("Go")
    async with make(command="sleep 600", timeout=0.5) as agent:
        with pytest.raises(TurnTimeout):
            await agent.generate("Go")
        assert (await agent.sandbox.exec("grep -a '^slee[p]' /proc/[0-9]*/cmdline")).stdout == b""


@pytest.mark.thorough
async def test_codex_is_not_started_where_a_repository_could_bypass_the_hook(make):
    async with make(program="codex", cwd="src", approve=lambda request: True) as agent:
        await agent.upload_files({"../.git/HEAD": "", "../.codex/config.toml": ""})
        with pytest.raises(CliError, match=r"would obey /workspace/\.codex"):
            await agent.generate("Go")


def test_a_wrong_program_or_a_missing_key_is_refused_at_once(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(CliError, match="claude-code, codex"):
        CliAgent("claude", sandbox=BubblewrapSandbox())
    with pytest.raises(CliError, match="OPENAI_API_KEY"):
        CliAgent("Codex", sandbox=BubblewrapSandbox())


@pytest.mark.parametrize("during", ["the start", "the hook"])
async def test_destroy_halts_the_run(make, during):
    asked = asyncio.Event()
    agent = make(bash("true"), approve=lambda request: asked.set() or asyncio.Event().wait())
    running = asyncio.create_task(agent.generate("Go"))
    await (asked.wait() if during == "the hook" else asyncio.sleep(0))
    await agent.destroy()
    result = await running
    assert (result.status, result.reason) == ("halted", "The agent was destroyed.")
    calls = [call.name for step in result.steps for call in step.reply.tool_calls]
    assert calls == (["execute"] if during == "the hook" else []) and not await agent.sandbox.exists()
