import json

import pytest

from agent.compaction import compact, estimate_tokens, needs_compaction
from agent.messages import AssistantMessage, ToolCall, ToolResult, Usage, UserMessage, unanswered
from agent.tools import ToolSpec
from bot.demo.standins.model import Fault, ModelStandin, in_order
from tests.agent.scripted import model_at

TOOLS = [ToolSpec("bash", "Runs.", {"type": "object", "properties": {}})]


def steps(count, size, start=0):
    history = []
    for n in range(start, start + count):
        calls = tuple(ToolCall(f"c{n}{x}", "bash", json.dumps({"command": f"step {n}"})) for x in "ab")
        history += [AssistantMessage("", calls), *(ToolResult(call.id, "x" * size) for call in calls)]
    return history


def test_the_estimate_starts_from_the_providers_count():
    history = [
        UserMessage("x" * 10**6),
        AssistantMessage("Hi", usage=Usage(900, 100)),
        UserMessage("x" * 400),
    ]
    assert estimate_tokens(history) == pytest.approx(1100, abs=10)


async def test_old_output_goes_first_and_costs_no_model_call():
    history = [UserMessage("Fix it"), *steps(10, 4000), AssistantMessage("Done", usage=Usage(22_000, 5))]
    history += [UserMessage("More"), *steps(1, 4000, start=10)]
    async with ModelStandin(in_order()) as s:
        model = model_at(s, context_window=25_000)
        assert needs_compaction(model, history)
        shorter = (await compact(model, history, target_tokens=10_000)).messages
    assert s.requests == []
    assert len(shorter) == len(history)
    assert "left out" in shorter[2].text
    assert shorter[-4:] == history[-4:]
    assert estimate_tokens(shorter) <= 10_000
    assert not needs_compaction(model, shorter)


@pytest.mark.parametrize("route", ["openai", "anthropic"])
@pytest.mark.parametrize(
    ("summary", "notes"), [("Found the bug.", "Found the bug."), (Fault(400), "No summary")]
)
async def test_many_steps_become_notes_and_the_requests_survive(route, summary, notes):
    history = [UserMessage("Fix it"), *steps(100, 50), UserMessage("Use tabs"), *steps(100, 50, start=100)]
    async with ModelStandin(in_order(summary, "Valid")) as s:
        model = model_at(s, route)
        result = await compact(model, history, target_tokens=1500)
        assert (await model.reply(result.messages, tools=TOOLS)).text == "Valid"
    assert result.messages[:2] == [UserMessage("Fix it"), UserMessage("Use tabs")]
    assert notes in result.messages[2].text
    assert result.messages[-3:] == history[-3:]
    assert estimate_tokens(result.messages) <= 1500
    assert (result.usage.input_tokens > 0) == isinstance(summary, str)


async def test_a_call_that_has_not_run_is_never_altered():
    waiting = ToolCall("w", "write", json.dumps({"content": "y" * 9000}))
    history = [UserMessage("Go"), *steps(5, 4000), AssistantMessage("", (waiting,))]
    async with ModelStandin(lambda request: "Notes") as s:
        result = await compact(model_at(s), history, target_tokens=100)
    assert result.shrunk
    assert unanswered(result.messages) == [waiting]


@pytest.mark.parametrize(
    "history",
    [
        [UserMessage("First " + "x" * 400_000 + " last")],
        [UserMessage("First, last"), *steps(1, 200_000)],
        [UserMessage("First"), *[AssistantMessage("Yes"), UserMessage("and " * 20 + "last")] * 1000],
    ],
)
async def test_it_gets_smaller_until_it_says_that_it_cannot(history):
    async with ModelStandin(lambda request: "A model that rambles. " * 5000) as s:
        for _ in range(25):
            result = await compact(model_at(s), history)
            if not result.shrunk:
                break
            assert estimate_tokens(result.messages) < estimate_tokens(history)
            history = result.messages
    assert (result.shrunk, result.messages) == (False, history)
    assert estimate_tokens(history) < 1000
    assert history[0].text.startswith("First")
    assert [message for message in history if message.text.endswith("last")]
