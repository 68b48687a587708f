"""One conversation through each vendor's rules, as the stand-in enforces them."""

import json

import pytest

from agent import Agent, AssistantMessage, ToolResult, UserMessage, dump_message, load_message
from agent.compaction import compact
from bot.demo.standins.model import Call, ModelStandin, Reply, in_order
from tests.agent.scripted import ROUTES, model_at

# These have no reasoning to send back.
STATELESS = ("openai", "azure-chat", "mistral")
CLAUDE = ("anthropic", "bedrock", "bedrock-arn", "azure-claude", "openrouter")


def look(page: int) -> str:
    """Reads a page."""
    return f"Page {page}: " + "text " * 1500


def step(number):
    return Reply(calls=[Call("look", {"page": number})], thinking=f"Thought {number}")


def stored(messages):
    """As they come back from a database."""
    return [
        load_message(data)
        for data in json.loads(json.dumps([dump_message(m) for m in messages], sort_keys=True))
    ]


def thoughts(request):
    return [thought for seen in request.messages if seen.calls for thought in seen.thinking]


async def run(standin, route, messages, steps, instructions="Be brief.", prompt=None):
    """In a new agent with a new model, as after a restart."""
    agent = Agent(model_at(standin, route), tools=[look], instructions=instructions, max_steps=steps)
    async with agent:
        return await agent.generate(prompt, messages=stored(messages))


@pytest.mark.parametrize("route", ROUTES)
async def test_a_conversation_survives_a_restart_a_compaction_new_instructions_and_a_follow_up(route):
    script = in_order(*map(step, range(1, 7)), Reply("Found it.", thinking="Done"), step(7), "And that too.")
    async with ModelStandin(script) as s:
        result = await run(s, route, [], 3, prompt="Find it")
        result = await run(s, route, result.messages, 1)
        after_restart = s.requests[-1]
        compacted = await compact(model_at(s, route), result.messages, target_tokens=5000)
        result = await run(s, route, compacted.messages, 2)
        after_compaction = s.requests[-1]
        result = await run(s, route, result.messages, 1, instructions="Be thorough.")
        assert (result.status, result.text) == ("finished", "Found it.")
        result = await run(s, route, result.messages, 2, instructions="Be thorough.", prompt="And this?")
    assert (result.text, s.rejected, len(s.requests)) == ("And that too.", [], 9)
    assert compacted.shrunk and "left out" in after_compaction.text
    assert all(request.messages[0].text == "Find it" for request in s.requests)
    if route not in STATELESS:
        assert thoughts(after_restart) == ["Thought 1", "Thought 2", "Thought 3"]
        kept = [f"Thought {n}" for n in range(5 if route in CLAUDE else 2, 6)]
        assert [thought for thought in thoughts(after_compaction) if thought != "Thought 1"] == kept
        assert thoughts(s.requests[-1])[-1] == "Thought 7"


async def test_each_model_can_carry_on_from_the_others_and_sees_only_its_own_reasoning():
    def script(request):
        calls = [Call("look", {"page": n}, f"functions.look:{len(s.requests)}{n}") for n in (1, 2)]
        own_ids = route in ("deepseek", "gemini-openai")
        return Reply(calls=calls if own_ids else step(1).calls * 2, thinking=route)

    messages = [UserMessage("Find it")]
    distinct = [route for route in ROUTES if route not in ("azure-chat", "ollama")]
    async with ModelStandin(script) as s:
        for route in (*distinct, *reversed(distinct)):
            messages = (await run(s, route, messages, 1)).messages
            assert set(thoughts(s.requests[-1])) <= {route}
    assert s.rejected == []


@pytest.mark.parametrize(
    "route", ["anthropic", "bedrock", "openrouter", "responses", "gemini", "gemini-openai"]
)
async def test_reasoning_that_the_provider_no_longer_takes_is_dropped_once_and_for_all(route):
    """As after a change of account."""
    async with ModelStandin(in_order(step(1), step(2), step(3), "Found it.")) as s:
        first = await run(s, route, [], 1, prompt="Find it")
        spoiled = json.dumps([dump_message(m) for m in first.messages]).replace(
            "WyJUaG91Z2h0", "WyJUaG91Z2h1"
        )
        result = await run(s, route, map(load_message, json.loads(spoiled)), 3)
    assert (result.text, len(s.rejected)) == ("Found it.", 1)
    assert thoughts(s.requests[-1]) == ["Thought 2", "Thought 3"]


async def test_thinking_stored_by_the_first_release_does_not_break_a_thread():
    call = {"id": "toolu_1", "name": "look", "arguments": "{}"}
    old = {"role": "assistant", "text": "", "tool_calls": [call]}
    old["thinking"] = [{"type": "thinking", "thinking": "Hm", "signature": "for other tools"}]
    history = [UserMessage("Find it"), load_message(old), ToolResult("toolu_1", "Nothing")]
    async with ModelStandin(in_order(step(1), "Found it.")) as s:
        result = await run(s, "anthropic", history, 2)
    assert isinstance(result.messages[-1], AssistantMessage)
    assert (result.text, len(s.rejected)) == ("Found it.", 1)
