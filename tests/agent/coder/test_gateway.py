import asyncio
import runpy
from pathlib import Path

import pytest
from pydantic import BaseModel

from agent import Agent, ModelError, TextDelta, UserMessage
from agent.coder import BadToken, BudgetSpent, Coder, NotConfigured
from agent.coder.gateway import route
from agent.errors import ModelRejected
from agent.models import resolve_model
from bot.demo.standins.model import ModelStandin, call, in_order
from tests.standins.coder import Step, Template

HELLO = [UserMessage("Hello")]
each_wire = pytest.mark.parametrize("name", ["coder/gpt-4o", "coder/claude-sonnet-4-5"])


class Total(BaseModel):
    value: int


def add(a: int, b: int) -> int:
    """Adds."""
    return a + b


@pytest.fixture
async def model(coder):
    async with ModelStandin(lambda request: "Hi there.", api_key=coder.gateway.central_key) as model:
        coder.gateway.upstream = model.url
        yield model


@each_wire
async def test_text_streams_and_tools_and_structured_output_work(coder, model, name):
    async with Agent(name, tools=[add]) as agent:
        *events, done = [event async for event in agent.stream("Hello")]
        assert "".join(event.text for event in events if isinstance(event, TextDelta)) == "Hi there."
        assert done.result.usage.cost_usd > 0
        model.script = in_order(call("add", a=2, b=3), lambda r: call("final_answer", value=int(r.last.text)))
        assert (await agent.generate("Add", output=Total)).output == Total(value=5)
    assert agent.model.name == name and model.requests[0].model == name.removeprefix("coder/")
    expected = ("anthropic", "v1/messages") if "claude" in name else ("openai", "v1/chat/completions")
    assert set(coder.gateway.passed) == {(*expected, coder.gateway.central_key)}


@each_wire
async def test_ones_own_key_goes_to_the_provider_where_that_is_allowed(coder, model, name, monkeypatch):
    model.api_key = "a-key-of-my-own"
    monkeypatch.setenv("CODER_PROVIDER_API_KEY", model.api_key)
    assert (await resolve_model(name).reply(HELLO)).text == "Hi there."
    with pytest.raises(ModelRejected, match="your own provider key") as raised:
        await resolve_model(name, api_key="a-mistaken-key").reply(HELLO)
    assert "a-mistaken-key" not in str(raised.value)
    coder.gateway.allow_own_keys = False
    with pytest.raises(ModelRejected, match=r"\(BYOK\) mode is not enabled"):
        await resolve_model(name).reply(HELLO)


@each_wire
async def test_the_gateways_403s_are_told_apart_and_not_retried(coder, model, name):
    with pytest.raises(BadToken, match="CODER_SESSION_TOKEN") as raised:
        await resolve_model(name, coder=Coder(token="wrong")).reply(HELLO)
    assert isinstance(raised.value, ModelError)
    coder.gateway.budget_spent = True
    with pytest.raises(BudgetSpent, match=r"US\$10\.00.*administrator"):
        await resolve_model(name).reply(HELLO)
    assert sum("ai-gateway" in path for _, path in coder.requests) == 2


async def test_a_named_provider_is_used_and_a_missing_one_is_explained(coder, model):
    coder.gateway.providers = {"bedrock-eu": "anthropic"}
    assert (await resolve_model("coder/bedrock-eu/claude-sonnet-4-5").reply(HELLO)).text == "Hi there."
    with pytest.raises(ModelRejected, match="has a provider 'openai'"):
        await resolve_model("coder/gpt-4o").reply(HELLO)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        (" Claude-Opus-4 ", {}, "anthropic anthropic Claude-Opus-4"),
        ("us.anthropic.claude-v2:1", {}, "anthropic anthropic us.anthropic.claude-v2:1"),
        ("anthropic/opus", {}, "anthropic anthropic opus"),
        ("Team-OpenAI/claude-x", {}, "team-openai openai claude-x"),
        ("router/anthropic/claude-x", {}, "router openai anthropic/claude-x"),
        ("org/model", {"provider": "local", "wire": "anthropic"}, "local anthropic org/model"),
    ],
)
def test_a_name_gives_the_provider_the_format_and_the_model(name, options, expected):
    to = route(Coder("https://coder.example.com", "abc"), name, **options)
    assert f"{to.url.rpartition('/')[2]} {to.wire} {to.model}" == expected


@pytest.mark.parametrize("name", ["coder", "coder/", "coder/openai/", "coder/../gpt-4o", "coder//gpt-4o"])
def test_a_malformed_name_is_refused(name):
    with pytest.raises(ModelRejected, match="coder/PROVIDER/MODEL"):
        resolve_model(name, coder=Coder("https://coder.example.com", "abc"))


def test_without_a_deployment_the_setting_is_named(monkeypatch):
    monkeypatch.delenv("CODER_URL", raising=False)
    with pytest.raises(NotConfigured, match="CODER_URL is not set"):
        resolve_model("coder/gpt-4o")


async def test_the_example_audits_a_workspace_with_one_token(coder, model, monkeypatch, capsys):
    def check_each(chat):
        return Step(calls=[("check_package", {"name": name}) for name in chat.results[0]["output"].split()])

    def report(chat):
        pairs = zip(chat.results[0]["output"].split(), chat.results[1:], strict=True)
        return Step("\n".join(f"{name}: {said}" for name, said in pairs))

    def fill_in(request):
        rows = [line.split(": ") for line in request.prompt.splitlines() if "Unmaintained" in line]
        return call("final_answer", verdict="fail", findings=[{"package": p, "advice": a} for p, a in rows])

    coder.workspaces.templates = [Template("app", files={"requirements.txt": "flask\npycrypto\n"})]
    coder.chats.script = [Step(calls=[("execute", {"command": "cat requirements.txt"})]), check_each, report]
    model.script = fill_in
    monkeypatch.delenv("SAYSO_MODEL", raising=False)
    monkeypatch.setattr("sys.argv", ["coder_audit.py", "app"])
    await asyncio.to_thread(runpy.run_path, str(Path(__file__).parents[3] / "examples/coder_audit.py"))

    printed = capsys.readouterr().out.splitlines()
    finding = "Finding(package='pycrypto', advice='Unmaintained. Use cryptography.')"
    assert printed[-2:] == [
        "Workspace dependency-audit: deleting",
        f"Audit(verdict='fail', findings=[{finding}])",
    ]
    assert coder.chats.all[0].archived and coder.workspaces.live == []
    assert len(coder.gateway.passed) == 1
