"""The model's settings and failures, as a thread and `doctor` see them."""

import io

import PIL.Image
import pytest

from bot.config import Settings, parse_policy
from bot.demo.standins.model import Call, Fault, ModelStandin, Reply, call, in_order
from bot.setup.model import check_model
from tests.world import FIX, PUBLISH

TOKENS = {"input_tokens": 100_000, "output_tokens": 10_000}


@pytest.mark.thorough
@pytest.mark.world(
    env={"SAYSO_MODEL": "openai/house"},
    config="""
    agent.base_model = "openai/gpt-6.1-sol"
    agent.fallback_model = "anthropic/claude-sonnet-5-5"
    agent.price = { input = 10, output = 100 }
    agent.max_output_tokens = 9000
    """,
)
async def test_a_thread_outlives_an_outage_a_bad_key_a_refusal_and_silence(world):
    def unless_down(answer):
        return lambda request: answer if request.format == "anthropic" else Fault(503, retry_after=0)

    PIL.Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG")
    look = Reply(calls=[Call("bash", {"command": "ls"})], thinking="Look first.", **TOKENS)
    steps = look, unless_down(look), unless_down(Reply("A dot.", **TOKENS))
    thread = await world.dm("what is this", *steps, files={"dot.png": png.getvalue()})
    reply = await thread.reply()
    assert "A dot." in reply.content
    assert "$2.46" in reply.content  # $2 at the given price, then Claude writes its cache and reads it
    assert thread.text.count("the fallback model `anthropic/claude-sonnet-5-5` is answering") == 1
    assert (world.model.requests[0].format, world.model.requests[0].body["max_output_tokens"]) == (
        "responses",
        9000,
    )

    await thread.mention("and now", Fault(401))
    assert "API key" in (await thread.reply()).content
    await thread.mention("do harm", Reply("I started", [Call("bash", {"command": "touch no"})], refused=True))
    reply = await thread.reply()
    assert "declined" in reply.content and "I started" not in reply.content

    draw = call("python", code="import PIL.Image as p; p.new('RGB', (9, 9)).save('chart.jpg')")
    findings = Reply("The chart is black.", [Call("read", {"path": "chart.jpg"})])
    await thread.mention("draw it", draw, findings, "", "")
    assert "The chart is black." in (await thread.reply()).content
    shown = [kind for seen in world.model.requests[-1].messages for kind in seen.images]
    assert (shown, world.model.rejected) == (["image/png", "image/jpeg"], [])


@pytest.mark.thorough
@pytest.mark.world(config='limits.outage_wait = "1h"')
async def test_broken_replies_are_not_waited_out_like_an_outage_as_each_is_billed(world):
    thread = await world.dm("hello", Fault(400, retry_after=0, code="tool_use_failed"))
    assert "use another model" in (await thread.reply()).content
    assert len(world.model.requests) == 5


async def checked(monkeypatch, model, policy, *steps):
    async with ModelStandin(in_order(*steps)) as standin:
        for name, value in standin.env.items():
            monkeypatch.setenv(name, value)
        checks = await check_model(Settings.model_construct(model=model), parse_policy(policy))
    return {check.name: check for check in checks}


async def test_doctor_plays_a_whole_exchange_and_gives_each_models_price_and_shutdown_date(monkeypatch):
    ready = call("report_ready", ready=True)
    policy = 'agent.fallback_model = "anthropic/claude-sonnet-4-5"'
    checks = await checked(monkeypatch, "openai/gpt-6.1-sol", policy, ready, "Received.", ready, Fault(400))
    assert {name: check.status for name, check in checks.items()} == {
        "model": "ok",
        "fallback model": "failed",
        "fallback model shutdown": "warning",
    }
    assert "$2 in ($0.1 cached) and $10 out" in checks["model"].detail
    assert "2026-11-30" in checks["fallback model shutdown"].detail

    [unpriced] = (await checked(monkeypatch, "openai/house", "", ready, "Received.")).values()
    assert (unpriced.status, unpriced.fix) == ("warning", "Set base_model or price under [agent].")
    [silent] = (await checked(monkeypatch, "openai/house", "", ready, "")).values()
    assert silent.failed


@pytest.mark.thorough
async def test_a_model_that_cannot_be_used_stops_the_start_and_costs_no_waiting_card(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    card = await thread.card()
    await world.stop()

    refused = await world.sayso("serve", env=world.worker.env | {"SAYSO_MODEL": "nowhere/model"})
    assert refused.returncode == 2
    assert "SAYSO_MODEL=nowhere/model cannot be used" in refused.stderr

    await world.start()
    await thread.click(card, "approve")
    assert "Fixed." in (await thread.reply()).content
