"""The loop against a real model server in OpenAI's format. docs/model-benchmark.md says how to start one.

The model may be as bad as it likes: these tests ask only that each run ends cleanly. Use -s to see its words.
"""

import os
from contextlib import aclosing

import pytest
from pydantic import BaseModel

from agent import Agent, Done, LiteLLMModel, TextDelta
from agent.errors import OutputError
from agent.messages import unanswered

URL = os.environ.get("LOCAL_MODEL_URL", "").strip()
NAME = os.environ.get("LOCAL_MODEL_NAME", "").strip() or "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_STEPS = 3

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(900),
    pytest.mark.skipif(not URL, reason="set LOCAL_MODEL_URL, such as http://127.0.0.1:8000/v1"),
]


class Count(BaseModel):
    lines: int


@pytest.fixture
async def agent():
    model = LiteLLMModel(
        f"openai/{NAME}", api_base=URL, api_key="unused", max_output_tokens=32, temperature=0, max_retries=0
    )
    async with Agent(model, tools=["bash", "read"], max_steps=MAX_STEPS) as agent:
        await agent.upload_files({"notes.txt": "one\ntwo\n"})
        yield agent


def assert_ended_cleanly(result):
    print(f"\n{result.status} {result.reason} {result.usage}\n{result.steps}")
    assert result.status == "finished" or (result.status == "halted" and result.reason)
    assert 1 <= len(result.steps) <= MAX_STEPS
    for step in result.steps:
        assert [outcome.call_id for outcome in step.results] == [call.id for call in step.tool_calls]
    assert result.usage.input_tokens > 0


async def test_a_task_ends_cleanly_and_its_conversation_can_go_on(agent):
    events = [event async for event in agent.stream("Use bash to count the lines of notes.txt.")]
    assert isinstance(events[-1], Done)
    first = events[-1].result
    assert_ended_cleanly(first)
    streamed = "".join(event.text for event in events if isinstance(event, TextDelta))
    assert streamed == "".join(step.text for step in first.steps)

    second = await agent.generate("Thanks. Say goodbye.", messages=first.messages)
    assert_ended_cleanly(second)
    assert second.messages[: len(first.messages)] == first.messages


async def test_a_structured_answer_is_valid_or_refused(agent):
    try:
        result = await agent.generate("How many lines has notes.txt?", output=Count)
    except OutputError as error:
        print(f"\n{error}\n{agent.messages}")
        assert "Count" in str(error) and not unanswered(agent.messages)
    else:
        assert_ended_cleanly(result)
        assert isinstance(result.output, Count) or result.status == "halted"


async def test_a_run_that_is_dropped_midway_can_be_carried_on(agent):
    async with aclosing(agent.stream("Count from one to fifty.")) as events:
        await anext(events)
    assert_ended_cleanly(await agent.generate(messages=agent.messages))
