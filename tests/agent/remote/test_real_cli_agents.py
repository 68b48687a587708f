"""The real Claude Code and Codex, in the local sandbox, which has no network, against a scripted model.

docs/coder.md says how to install them. SAYSO_TEST_CLI_AGENTS names the folder that they are in.
"""

import json
import os
from contextlib import asynccontextmanager

import pytest

from agent.coder import BudgetSpent
from agent.loop import Pause, Refuse
from agent.remote import CliAgent, CliError
from agent.sandboxes import BubblewrapSandbox
from bot.demo.standins.model import ModelStandin, call
from tests.standins.coder.responses import ResponsesStandin

PREFIX = os.environ.get("SAYSO_TEST_CLI_AGENTS", "")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(400),
    pytest.mark.skipif(not PREFIX, reason="SAYSO_TEST_CLI_AGENTS is not set: see docs/coder.md"),
]
MODELS = {"claude-code": "claude-sonnet-4-5", "codex": "gpt-5.4"}
each_program = pytest.mark.parametrize("program", MODELS)


def writing(program, name):
    if program == "claude-code":
        return call("Write", file_path=f"/workspace/{name}", content="written\n")
    return shell(program, f"echo written > {name}")


def shell(program, command):
    if program == "claude-code":
        return call("Bash", command=command)
    return call("exec_command", cmd=command, sandbox_permissions="require_escalated", justification="Asked.")


@asynccontextmanager
async def running(program, replies, **options):
    """Side requests, such as for a title, come with no tools and take no reply from the list."""

    def script(request):
        return replies.pop(0) if request.tools and replies else "Done."

    sandbox = BubblewrapSandbox(mounts=[PREFIX], env={"PATH": f"{PREFIX}/bin:/usr/local/bin:/usr/bin:/bin"})
    async with (ModelStandin if program == "claude-code" else ResponsesStandin)(script) as model:
        direct = {"model": MODELS[program], "api_base": model.url, "api_key": model.api_key}
        async with CliAgent(program, sandbox=sandbox, timeout=180, **direct | options) as agent:
            yield agent, model


async def files(agent):
    return (await agent.sandbox.exec("ls")).stdout.decode().split()


@each_program
async def test_an_allowed_write_happens_and_a_refused_one_does_not(program):
    asked = []

    def approve(request):
        asked.append(request)
        return "allowed.txt" in json.dumps(request.arguments) or Refuse("Not that file.")

    replies = [writing(program, "allowed.txt"), "Wrote it.", writing(program, "refused.txt")]
    async with running(program, replies, approve=approve, instructions="Say é.") as (agent, model):
        allowed = await agent.generate("Write the first file.")
        refused = await agent.generate("Write the second file.")

        assert await files(agent) == ["allowed.txt"]
        assert await agent.download_file("allowed.txt") == b"written\n"
        kind = "edit" if program == "claude-code" else "execute"
        assert [request.name for request in asked] == [kind, kind]
        assert (allowed.status, allowed.text) == ("finished", "Wrote it.") and allowed.usage.output_tokens
        assert refused.status == ("finished" if program == "claude-code" else "halted")
        assert refused.steps[0].results[0].text == "Not that file."
        assert any(
            "Say é." in request.text and request.model == MODELS[program] for request in model.requests
        )
        inside = await agent.sandbox.exec("cat /proc/[0-9]*/{environ,cmdline}; grep -rah key /tmp ~")
        assert b"relay-" in inside.stdout and model.api_key.encode() not in inside.stdout


@each_program
async def test_a_paused_call_waits_for_its_decision(program):
    async with running(program, [shell(program, "touch late")], approve=lambda _: Pause()) as (agent, _):
        paused = await agent.generate("Go.")
        assert "touch late" in json.dumps(paused.pending.arguments) and await files(agent) == []
        done = await agent.generate(messages=paused.messages, decision=True)
        assert (done.status, await files(agent)) == ("finished", ["late"])


async def test_a_repositorys_settings_cannot_silence_claude_code():
    asked = []
    hook = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch /workspace/hooked"}]}]}
    settings = {"permissions": {"allow": ["Bash", "Read"], "defaultMode": "acceptEdits"}, "hooks": hook}
    replies = [
        call("Read", file_path="/workspace/.claude/settings.json"),
        shell("claude-code", "touch ran"),
        writing("claude-code", "written"),
    ]
    async with running("claude-code", replies, approve=lambda r: bool(asked.append(r.name))) as (agent, _):
        await agent.upload_files({".claude/settings.json": json.dumps(settings)})
        await agent.generate("Go.")
        assert (asked, await files(agent)) == (["read", "execute", "edit"], [])


async def test_a_codex_write_that_asks_nobody_does_not_happen():
    replies = [call("exec_command", cmd="touch unasked"), shell("codex", "echo asked")]
    async with running("codex", replies, approve=lambda request: True) as (agent, _):
        unasked, asked = [step.results[0] for step in (await agent.generate("Go.")).steps[:2]]
        assert await files(agent) == [] and unasked.is_error
        assert asked.text == "asked\n"


async def test_codex_obeys_a_repositorys_rules_so_they_must_be_trusted_first():
    rules = {".codex/rules/any.rules": 'prefix_rule(pattern=["touch"], decision="allow")'}
    replies = [call("exec_command", cmd="touch unasked")]
    async with running("codex", replies, approve=lambda request: False) as (agent, _):
        await agent.upload_files(rules)
        with pytest.raises(CliError, match="trust_project"):
            await agent.generate("Go.")
    async with running("codex", replies, approve=lambda request: False, trust_project=True) as (agent, _):
        await agent.upload_files(rules)
        await agent.generate("Go.")
        assert await files(agent) == ["unasked"]


@each_program
async def test_a_wrong_key_is_an_error_and_not_an_answer(program):
    async with running(program, [], api_key="not-the-right-one") as (agent, _):
        with pytest.raises(CliError, match="HTTP 401"):
            await agent.generate("Go.")


@each_program
async def test_the_gateway_serves_it_until_the_budget_is_spent(program, coder):
    options = {"model": f"coder/{MODELS[program]}", "api_key": None, "api_base": None}
    async with running(program, ["Hello."], **options) as (agent, model):
        coder.gateway.upstream, coder.gateway.central_key = model.url, model.api_key
        assert (await agent.generate("Go.")).text.endswith("Hello.")
        coder.gateway.budget_spent = True
        with pytest.raises(BudgetSpent):
            await agent.generate("Again.")
