"""Long runs, a model that fails or misbehaves, and the caps."""

import json
import re
from itertools import pairwise

import pytest

from tests.world import COLLEAGUE, FIX, PUBLISH, Call, CutStream, Fault, Reply, call, in_order

COUNT = call("bash", command="echo x >> /tmp/count; wc -l < /tmp/count")


@pytest.mark.world(config="agent.context_window = 30000")
@pytest.mark.thorough
async def test_huge_output_is_cut_and_a_long_history_is_shrunk_without_losing_the_request(world):
    def measure_the_log(request):
        return call("bash", command="wc -c < " + re.search(r"The whole is in (\S+);", request.last.text)[1])

    world.model.context_limit = 30_000
    thread = await world.mention(
        "find the needle",
        call("bash", command="yes 123456789 | head -c 5000000"),
        measure_the_log,
        *[call("bash", command="seq 5000")] * 8,
        "Found it.",
    )
    assert "Found it." in (await thread.reply()).content
    cut, measured = (request.last.text for request in world.model.requests[1:3])
    assert "Output cut: 5,000,000 bytes in all" in cut
    assert len(cut) < 31_000
    assert measured == "5000000"
    assert "find the needle" in world.model.requests[-1].text
    assert world.model.rejected == []

    world.model.context_limit = len(world.model.requests[-1].text) // 4  # less room than the bot was told
    await thread.mention("and the thread?", "Found that too.")
    assert "Found that too." in (await thread.reply()).content
    assert world.model.rejected
    assert "and the thread?" in world.model.requests[-1].prompt


@pytest.mark.thorough
@pytest.mark.world(config='limits.outage_wait = "1s"')
async def test_model_errors_get_bounded_retries_then_a_clear_message_and_the_run_can_be_resumed(world):
    limited = Fault(429, retry_after=0.2)
    half_a_call = CutStream(COUNT)
    thread = await world.mention(
        "count once", COUNT, in_order(limited, limited, half_a_call, COUNT), "Counted."
    )
    assert "Counted." in (await thread.reply()).content
    assert world.model.requests[-1].results == ["1", "2"]

    before = len(world.model.requests)
    await thread.mention("fix add", FIX, Fault(503, retry_after=0))
    reply = await thread.reply()
    assert "gave no answer in 5 attempts (HTTP 503" in reply.content
    assert "Mention me to carry on" in reply.content
    assert "Not published: 1 file" in reply.content
    assert len(world.model.requests) - before == 1 + 5

    await thread.mention("are you there", Fault(429, retry_after=3600))
    assert "in 1 attempt" in (await thread.reply()).content

    key, world.model.api_key = world.model.api_key, "another"
    await thread.mention("hello")
    reply = await thread.reply()
    assert "HTTP 401" in reply.content
    assert "OPENAI_API_KEY" in reply.content
    assert key not in thread.text
    assert len(world.model.rejected) == 1

    world.model.api_key = key
    await thread.mention("carry on", call("bash", command="git diff --stat"), "Resumed.")
    assert "Resumed." in (await thread.reply()).content
    assert "calc.py" in world.model.requests[-1].last.text


@pytest.mark.thorough
@pytest.mark.world(config="limits = {max_steps = 5, max_cost_usd = 1.0, daily_cost_usd = 2.0}")
async def test_the_step_cost_and_daily_caps_end_a_run_with_what_it_did_and_spent(world):
    failing = call("bash", command="python3 -m unittest")
    thread = await world.mention(
        "make it pass", call("write", path="a", content="b"), *[failing] * 50, PUBLISH
    )
    reply = await thread.reply()
    assert "limit of 5 steps" in reply.content
    assert "`bash` 4 times, `write` 1 time" in reply.content
    assert re.search(r"Not published: 1 file.*\n5 steps · [\d,]+ tokens · \$0\.\d", reply.content)
    assert len(world.model.requests) == 5

    costly = Reply("Still trying.", failing.calls, output_tokens=60_000)  # 60 cents
    await thread.mention("carry on", *[costly] * 50)
    reply = await thread.reply()
    assert "Still trying." in reply.content
    assert "cost limit of $1.00" in reply.content
    assert re.search(r"2 steps · [\d,]+ tokens · \$1\.2\d", reply.content)
    await thread.mention("carry on")
    await thread.reply()

    calls = len(world.model.requests)
    elsewhere = await world.dm("what is a sum", "An addition.")
    assert "daily cost limit of $2.00" in (await elsewhere.reply()).content
    assert len(world.model.requests) == calls
    await thread.mention("what is a sum", user=COLLEAGUE)
    assert "An addition." in (await thread.reply()).content
    assert thread.cards == world.github.writes == []


@pytest.mark.world(env={"SAYSO_MODEL": "openai/a-house-model"})
async def test_bad_calls_do_nothing_and_an_unpriced_model_that_takes_no_images_says_so(world):
    bad = [
        Call("bash", '{"command": "touch a'),
        Call("bash", {"cmd": "touch b"}),
        Call("delete_everything"),
        Call("publish", {"title": ["a", "list"]}),
        Call("publish", {"title": " "}),
        Call("comment", {"body": "Too early."}),
        Call("write", {"path": "c", "content": "half of"}),
    ]
    thread = await world.mention(
        "try things", Reply(calls=bad, cut_off=True), "I give up.", files={"a.png": b"\x89PNG\r\n\x1a\n"}
    )
    reply = await thread.reply()
    causes = [
        "not valid JSON",
        "command",
        "no tool named",
        "title",
        "needs a title",
        "no pull request",
        "output limit",
    ]
    for cause, result in zip(causes, world.model.requests[-1].results, strict=True):
        assert cause in result
    assert "No unpublished changes" in reply.content
    assert "cost unknown (this model has no known price)" in reply.content
    assert "this model does not take images" in thread.text
    assert thread.cards == []


@pytest.mark.world(
    env={"SAYSO_MODEL": "anthropic/claude-sonnet-4-5"}, config='agent.reasoning_effort = "low"'
)
@pytest.mark.thorough
async def test_thinking_and_the_cached_prefix_survive_a_card_and_a_restart_on_the_anthropic_format(world):
    thread = await world.mention(
        "fix add",
        Reply(calls=FIX.calls, thinking="The sign is wrong."),
        Reply(calls=PUBLISH.calls, thinking="Time to publish."),
        Reply("Fixed.", thinking="That is all."),
    )
    card = await thread.card()
    await world.restart()
    await thread.click(card, "approve")
    assert "Fixed." in (await thread.reply()).content
    await thread.mention("thanks", "You are welcome.")
    await thread.reply()

    requests = world.model.requests
    assert world.model.rejected == []
    assert [seen.thinking for seen in requests[2].messages if seen.role == "assistant"] == [
        ("The sign is wrong.",),
        ("Time to publish.",),
    ]
    assert "The sign is wrong." not in thread.text
    for earlier, later in pairwise(requests):
        assert (later.system, later.tools) == (earlier.system, earlier.tools)
        assert later.messages[: len(earlier.messages)] == earlier.messages
        assert later.body["thinking"]["type"] in ("enabled", "adaptive")
        assert "cache_control" in json.dumps(later.body["system"])
        assert "cache_control" in json.dumps(later.body["messages"][-1])
