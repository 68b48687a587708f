"""Prices, the fallback model, and requests that a prompt cache can serve."""

import json
import re
from itertools import pairwise
from os.path import commonprefix

import pytest

from agent import Agent, FallbackModel, Image, LiteLLMModel
from agent.errors import ModelRejected, ModelUnavailable
from agent.models import Price
from agent.tools import ToolOutput
from bot.demo.standins.model import Call, Fault, ModelStandin, Reply, call, in_order
from tests.agent.models.test_litellm_model import HELLO, PIXEL, TOOLS, answered
from tests.agent.scripted import model_at

CACHE_MARK = re.compile(r', "cache_control": \{[^}]*\}|, \{"cachePoint": \{[^}]*\}\}')


def look(page: int) -> str:
    """Reads a page."""
    return f"Page {page}: " + "text " * 1200


@pytest.mark.parametrize(
    ("route", "options", "cost"),
    [
        ("openrouter", {"price": (100, 100)}, 0.003),
        ("azure", {"price": {"input": 1, "output": 2}}, 0.004),
        ("azure", {}, 0.014),
        ("azure-chat", {"base_model": None}, None),
        ("bedrock-arn", {}, 0.015),
    ],
)
async def test_a_reported_cost_beats_the_given_price_which_beats_the_base_models(route, options, cost):
    async with ModelStandin(in_order(Reply("Hi", input_tokens=2000, output_tokens=1000))) as s:
        assert (await model_at(s, route, **options).reply(HELLO)).usage.cost_usd == pytest.approx(cost)


async def test_cached_input_has_its_own_price():
    async with ModelStandin(lambda request: Reply("Hi", input_tokens=1000, output_tokens=100)) as s:
        model = model_at(s, "anthropic", price=Price(3, 15, cached_input=0.3))
        costs = [(await model.reply(HELLO)).usage.cost_usd for _ in range(2)]
    assert costs == pytest.approx([0.0045, 0.0018])
    for wrong in (3, (1,), (1, -1), ("1", "2"), {"in": 1}):
        with pytest.raises(ValueError, match="dollars per million"):
            LiteLLMModel("openai/mine", price=wrong)


async def test_the_fallback_finishes_a_request_at_its_own_price_and_the_next_goes_to_the_first_model():
    tokens = {"input_tokens": 1000, "output_tokens": 1000}
    steps = [Reply(calls=[Call("bash")], **tokens), Fault(529), Reply(calls=[Call("bash")], **tokens)]
    async with ModelStandin(in_order(*steps, Reply("Done", **tokens), Reply("Again", **tokens))) as s:
        first = model_at(s, "responses", price=(1, 1), max_retries=0)
        model, history, replies = FallbackModel(first, model_at(s, "anthropic", price=(5, 5))), HELLO, []
        for _ in range(4):
            replies.append(await model.reply(history, tools=TOOLS))
            history = answered(history, replies[-1])
    gpt, claude = (model.first.name, 0.002), (model.fallback.name, 0.01)
    assert [(reply.model, reply.usage.cost_usd) for reply in replies] == [gpt, claude, claude, gpt]


async def test_the_fallback_hides_no_mistake_and_both_failures_are_told():
    async with ModelStandin(in_order(Fault(401), Fault(503), Fault(500))) as s:
        model = FallbackModel(model_at(s, max_retries=0), model_at(s, "anthropic", max_retries=0))
        with pytest.raises(ModelRejected, match="401"):
            await model.reply(HELLO)
        with pytest.raises(ModelUnavailable, match=r"gpt-4o.*503.*claude.*500"):
            await model.reply(HELLO)


async def test_when_both_models_fail_the_shorter_wait_is_given():
    async with ModelStandin(in_order(Fault(429, retry_after=900), Fault(429, retry_after=600))) as s:
        with pytest.raises(ModelUnavailable) as caught:
            await FallbackModel(model_at(s), model_at(s, "anthropic")).reply(HELLO)
    assert (caught.value.retry_after, caught.value.is_outage) == (600, True)


async def test_a_conversation_is_compacted_for_a_smaller_fallback_and_not_silently_cut():
    steps = in_order(*(call("look", page=n) for n in range(8)))

    def script(request):
        return (
            "Found it."
            if request.format == "ollama"
            else steps(request)
            if len(s.requests) <= 8
            else Fault(503)
        )

    async with ModelStandin(script) as s:
        model = FallbackModel(model_at(s, max_retries=0), model_at(s, "ollama", context_window=8000))
        async with Agent(model, tools=[look]) as agent:
            assert (await agent.generate("Find it")).text == "Found it."
    assert s.requests[-1].messages[0].text == "Find it"


@pytest.mark.parametrize("route", ["anthropic", "bedrock", "openrouter"])
async def test_claude_finds_its_cache_behind_a_step_of_many_calls(route):
    async with ModelStandin(in_order(call("bash"), Reply(calls=[Call("bash")] * 12), "Done")) as s:
        model, history = model_at(s, route), HELLO
        for _ in range(3):
            history = answered(history, await model.reply(history, instructions="Be brief.", tools=TOOLS))
    previous, latest = (request.body["messages"] for request in s.requests[1:])
    assert CACHE_MARK.search(json.dumps(previous[-1])) and latest[len(previous) - 1] == previous[-1]


def as_cached(request):
    """The request in the order in which a provider reads it, without the marks that say what to cache."""
    first = [request.body.get(name) for name in ("tools", "toolConfig", "system", "instructions")]
    rest = next(request.body[name] for name in ("messages", "input", "contents") if name in request.body)
    return CACHE_MARK.sub("", json.dumps([*first, *rest]))[:-1]


@pytest.mark.parametrize(
    "route",
    [
        "anthropic",
        *(
            pytest.param(r, marks=pytest.mark.thorough)
            for r in ("responses", "gemini", "bedrock", "openrouter", "deepseek")
        ),
    ],
)
async def test_a_long_run_only_appends_to_its_requests_between_compactions(route):
    steps = [Reply(calls=[Call("look", {"page": n})], thinking=f"Page {n} is next.") for n in range(59)]
    async with (
        ModelStandin(in_order(*steps, "Found it.")) as s,
        Agent(
            model_at(s, route, context_window=64_000), tools=[look], instructions="Be brief.", max_steps=60
        ) as agent,
    ):
        assert (await agent.generate("Find it")).text == "Found it."
    assert (len(s.requests), s.rejected) == (60, [])  # so clearing old output was enough, with no summary
    sent = list(map(as_cached, s.requests))
    shared = [len(commonprefix(pair)) for pair in pairwise(sent)]  # noqa: RUF071 (these are not paths)
    compactions = [n for n in range(59) if len(sent[n + 1]) < len(sent[n])]
    assert compactions and [n for n in range(59) if shared[n] < len(sent[n])] == compactions
    print(f"{route}: {sum(shared) / sum(map(len, sent)):.1%} shared, {len(compactions)} compactions")
    assert sum(shared) >= 0.9 * sum(map(len, sent))


async def test_old_screenshots_are_cleared_before_a_provider_would_refuse_so_many():
    def screenshot() -> ToolOutput:
        """Takes one."""
        return ToolOutput("Taken.", images=(Image("image/png", PIXEL),) * 4)

    async with (
        ModelStandin(in_order(*[call("screenshot")] * 5, "Done.")) as s,
        Agent(model_at(s), tools=[screenshot]) as agent,
    ):
        await agent.generate("Look")
    assert [sum(len(seen.images) for seen in r.messages) for r in s.requests] == [0, 4, 8, 12, 4, 8]
