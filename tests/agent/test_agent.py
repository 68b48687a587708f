import asyncio
import json
import re
import subprocess
import sys
from contextlib import aclosing
from pathlib import Path

import pytest
from pydantic import BaseModel, Field, RootModel

from agent import (
    Agent,
    AgentError,
    Allow,
    Done,
    Image,
    ModelError,
    Pause,
    Refuse,
    ToolStarted,
    dump_message,
    load_message,
)
from agent.errors import ContextOverflow, OutputError
from bot.demo.standins.model import Call, Fault, ModelStandin, Reply, call, in_order
from tests.agent.scripted import model_at

both_formats = pytest.mark.parametrize("route", ["openai", "anthropic"])


class Verdict(BaseModel):
    score: int = Field(le=10)


@pytest.fixture
async def standin():
    async with ModelStandin(in_order()) as started:
        yield started


@pytest.fixture
async def make(standin):
    made = []

    def make(*steps, route="openai", model=None, **options):
        standin.script = in_order(*steps)
        made.append(Agent(model_at(standin, route, **model or {}), **options))
        return made[-1]

    yield make
    for agent in made:
        await agent.destroy()


@pytest.fixture
def note():
    def note(text: str):
        """Takes a note."""
        note.taken.append(text)

    note.taken = []
    return note


def test_importing_loads_no_provider_or_sandbox_sdk():
    code = "import sys, agent; agent.Agent('openai/x'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"litellm", "openai", "daytona", "mcp", "aiohttp", "bot"} & set(loaded.split())


@both_formats
async def test_files_go_in_and_the_work_comes_out(make, standin, route):
    seen = []
    command = "awk '{s += $1} END {print s}' data.csv > out.txt; basename $PWD"
    agent = make(call("bash", command=command), "Totalled.", route=route, cwd="job", on_step=seen.append)
    await agent.upload_files({"data.csv": b"1\n2\n"})
    result = await agent.generate("Total the column")
    assert await agent.download_files(["out.txt"]) == {"out.txt": b"3\n"}
    assert (result.text, result.status, result.steps[0].results[0].text) == ("Totalled.", "finished", "job")
    assert tuple(seen) == result.steps
    assert result.usage == seen[0].usage + seen[1].usage
    assert result.usage.cost_usd > 0
    assert standin.requests[0].system == ""
    assert list(standin.requests[0].tools) == ["bash", "read", "write", "edit", "glob", "grep", "python"]


async def test_the_sandbox_is_made_on_first_use_and_goes_with_the_agent(make):
    async with make("Hi", call("bash", command="echo kept > f"), "Done") as agent:
        await agent.generate("Hello")
        assert not await agent.sandbox.exists()
        await agent.generate("Work")
        await agent.stop()
        assert await agent.download_file("f") == b"kept\n"
    assert not await agent.sandbox.exists()


async def test_a_conversation_continues_only_when_it_is_passed_on(make, standin):
    agent = make("One", "Two", "Three", tools=[], instructions="Count.")
    first = await agent.generate("A")
    await agent.generate("B", messages=first.messages)
    await agent.generate("C")
    assert [request.text for request in standin.requests[1:]] == ["Count.\nA\nOne\nB", "Count.\nC"]


async def test_streams_give_events_in_order_or_plain_text(make, note):
    steps = Reply("Noting.", [Call("note", {"text": "a"})]), "Noted."
    agent = make(*steps, *steps, tools=[note])
    events = [event async for event in agent.stream("Go")]
    kinds = " ".join(type(event).__name__ for event in events).replace("TextDelta " * 3, "Text ")
    assert kinds == "Text Replied ToolStarted ToolFinished Text Replied Done"
    assert events[-1].result.text == "Noted."
    assert "".join([text async for text in agent.stream_text("Go")]) == "Noting.\n\nNoted."


@both_formats
async def test_a_paused_run_resumes_from_storage_in_another_agent(make, standin, note, route):
    async def approve(request):
        return {"yes": Allow(), "no": Refuse("Not that one.")}.get(request.arguments["text"], Pause())

    calls = [Call("note", {"text": text}) for text in ("yes", "no", "first", "second")]
    paused = await make(Reply(calls=calls), tools=[note], approve=approve, route=route).generate("Go")
    assert (paused.status, paused.pending.arguments, note.taken) == ("paused", {"text": "first"}, ["yes"])

    stored = json.dumps([dump_message(message) for message in paused.messages])
    later = make("Done", tools=[note], approve=approve, route=route)
    again = await later.generate(messages=[load_message(data) for data in json.loads(stored)], decision=True)
    assert (again.pending.arguments, note.taken) == ({"text": "second"}, ["yes", "first"])

    assert (await later.generate("Never mind", messages=again.messages)).text == "Done"
    assert note.taken == ["yes", "first"]
    results = [seen.text for seen in standin.requests[-1].messages if seen.role == "tool"]
    assert results == ["Done.", "Not that one.", "Done.", "Not run: the user sent a new message first."]


async def test_a_hook_that_gives_no_decision_allows_nothing(make, note):
    with pytest.raises(TypeError, match="not None"):
        await make(call("note", text="a"), tools=[note], approve=lambda request: None).generate("Go")
    assert note.taken == []


@both_formats
async def test_malformed_unknown_and_cut_off_calls_do_nothing(make, note, route):
    bad = [
        Call("note", '{"text": "a'),
        Call("nope"),
        Call("note", {"txet": "a"}),
        Call("note", {"text": "a"}),
    ]
    result = await make(Reply(calls=bad, cut_off=True), "", tools=[note], route=route).generate("Go")
    causes = ["not valid JSON", "no tool named 'nope'", "text: Field required", "output limit"]
    for cause, output in zip(causes, result.steps[0].results, strict=True):
        assert output.is_error
        assert cause in output.text
    assert (note.taken, result.status, result.text) == ([], "finished", "")


async def test_a_model_that_never_stops_is_halted_and_can_go_on(make, note):
    forever = [Reply(calls=[Call("note", {"text": "again"})], input_tokens=1000, output_tokens=0)] * 40
    halted = await make(*forever, tools=[note]).generate("Go")
    assert (halted.status, halted.reason, len(note.taken)) == ("halted", "Reached the limit of 30 steps.", 30)
    assert (await make("Done", tools=[note]).generate(messages=halted.messages)).text == "Done"

    capped = await make(*forever, tools=[note], max_cost_usd=0.006).generate("Go")
    assert (len(capped.steps), capped.reason) == (3, "Reached the cost limit of $0.006.")
    unpriced = make(*forever, tools=[note], max_cost_usd=1, model={"name": "openai/home-made"})
    assert "no known price" in (await unpriced.generate("Go")).reason
    assert (await make(Reply("And th", cut_off=True)).generate("Go")).status == "halted"


async def test_after_an_outage_the_run_resumes_and_repeats_nothing(make, note):
    agent = make(call("note", text="once"), *[Fault(429, retry_after=0)] * 7, "Done", tools=[note])
    with pytest.raises(ModelError, match="5 attempts"):
        [event async for event in agent.stream("Go")]
    assert (await agent.generate(messages=agent.messages)).text == "Done"
    assert note.taken == ["once"]


@pytest.mark.parametrize("window", [4000, None], ids=["known", "found-by-refusal"])
async def test_output_beyond_the_context_is_shrunk_and_the_request_survives(make, standin, window):
    def dump() -> str:
        return "line\n" * 800

    standin.context_limit = 4000
    agent = make(tools=[dump], model={"context_window": window})
    work = in_order(*[call("dump")] * 12, "Done")
    standin.script = lambda request: work(request) if request.tools else "A summary."
    result = await agent.generate("Find the bug")
    assert (result.text, len(result.steps)) == ("Done", 13)
    assert standin.requests[-1].messages[0].text == "Find the bug"
    assert bool(standin.rejected) == (window is None)


async def test_a_context_too_small_for_anything_ends_the_run(make, standin):
    standin.context_limit = 5
    with pytest.raises(ContextOverflow):
        await make(tools=[]).generate("word " * 50_000)
    assert len(standin.rejected) < 12


@both_formats
async def test_structured_output_is_validated_and_corrected(make, standin, route):
    steps = "It is good.", call("final_answer", score=11), call("final_answer", score=9)
    agent = make(*steps, tools=[], route=route, approve=lambda request: False)
    result = await agent.generate("Rate it", output=Verdict)
    assert (result.output, result.status) == (Verdict(score=9), "finished")
    assert "score: Input should be less than or equal to 10" in standin.requests[-1].last.text


async def test_structured_output_takes_lists_and_json_text_but_not_nonsense(make):
    numbers = await make(call("final_answer", answer=[1, 2])).generate("List", output=RootModel[list[int]])
    assert numbers.output.root == [1, 2]
    assert (await make('So:\n```json\n{"score": 3}\n```').generate("Rate", output=Verdict)).output.score == 3
    with pytest.raises(OutputError, match="no valid Verdict"):
        await make("No", '{"score": 99}', "Never").generate("Rate", output=Verdict)


async def test_closing_a_stream_kills_the_command_and_it_is_not_run_again(make, standin):
    agent = make(call("bash", command="sleep 300 & echo $! >> pid; wait"), "Stopped")
    async with aclosing(agent.stream("Go")) as events:
        async for event in events:
            assert not isinstance(event, Done)
            if isinstance(event, ToolStarted):
                await agent.sandbox.exec("until [ -s pid ]; do sleep .02; done")
                break
    gone = await agent.sandbox.exec("while kill -0 $(cat pid); do sleep .02; done", timeout=20)
    assert not gone.timed_out
    assert (await asyncio.wait_for(agent.generate(messages=agent.messages), 20)).text == "Stopped"
    assert "interrupted" in standin.requests[-1].last.text


async def test_a_model_that_ends_its_sandbox_or_removes_its_folder_can_go_on(make):
    commands = "echo kept > /tmp/f; kill -9 $PPID", "rm -r ../job", "cat /tmp/f; basename $PWD"
    agent = make(*(call("bash", command=command) for command in commands), "Done", cwd=Path("job"))
    killed, _, after = (step.results[0] for step in (await agent.generate("Go")).steps[:3])
    assert killed.is_error and "The sandbox stopped" in killed.text
    assert after.text == "kept\njob"


@pytest.mark.thorough
async def test_the_xlsx_skill_can_be_followed_with_bash_alone(make, standin):
    def follow(request):
        python = re.search(r"In bash, `(.*?)`", request.last.text)[1]
        return call("bash", command=f"{python} -c 'import et_xmlfile, formualizer; print(1 + 1)'")

    agent = make(call("use_skill", name="xlsx"), follow, "Done", tools=["bash", "read"], skills=["xlsx"])
    assert (await agent.generate("Go")).steps[1].results[0].text == "2"
    assert list(standin.requests[0].tools) == ["bash", "read", "use_skill"]


async def test_one_item_stands_for_a_list_of_one(make, note):
    agent = make(call("note", text="a"), "Done", tools=note, skills=None, approve=lambda request: Refuse())
    assert (await agent.generate("Go")).steps[0].results[0].text == "The user did not allow this call."
    await agent.upload_files({"out.txt": "x"})
    assert await agent.download_files("out.txt") == {"out.txt": b"x"}


async def test_the_blocking_form_keeps_one_sandbox_across_calls(standin):
    standin.script = in_order(call("bash", command="cat in > out"), "Copied")

    def script():
        with Agent(model_at(standin)) as agent:
            agent.wait(agent.upload_files({"in": "é"}))
            *_, done = agent.stream_sync("Copy")
            return done.result.text, agent.wait(agent.download_file("out"))

    assert await asyncio.to_thread(script) == ("Copied", "é".encode())


async def test_misuse_is_explained(make, note):
    for options, cause in [
        ({"tools": ["shell"]}, "Choose from bash"),
        ({"tools": [3]}, "A tool is"),
        ({"tools": [note, note]}, "Two tools are named note"),
        ({"max_steps": 0}, "at least 1"),
        ({"max_steps": None}, "whole number"),
        ({"instructions": Path("prompt.md")}, "must be text"),
        ({"approve": True}, "take functions"),
        ({"mcp": [{"command": "server"}]}, "as MCPServer"),
        ({"model": {"price": 3}}, "input and output"),
        ({"sandbox": "daytona"}, "takes an instance"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            make(**options)
    for arguments, cause in [
        ({}, "nothing to answer"),
        ({"prompt": " "}, "nothing to answer"),
        ({"messages": [{"role": "user", "content": "Hi"}]}, "load_message"),
        ({"prompt": "Hi", "output": dict}, "Pydantic model"),
        ({"prompt": "Hi", "images": [Path("chart.png")]}, "b64encode"),
        ({"prompt": "Hi", "images": [Image("image/png", b"raw")]}, "b64encode"),
        ({"prompt": "Hi", "decision": True}, "paused"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            await make().generate(**arguments)
    with pytest.raises(AgentError, match="Use `await`"):
        make().generate_sync("Hi")
