import asyncio
import gc
import json
import re
import socket
import time
import traceback

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from agent.errors import ContextOverflow, ModelRejected, ModelUnavailable
from agent.events import Retrying, TextDelta, ThinkingDelta
from agent.messages import (
    AssistantMessage,
    Image,
    ToolCall,
    ToolResult,
    UserMessage,
    dump_message,
    load_message,
)
from agent.models import LiteLLMModel, resolve_model
from agent.tools.base import ToolSpec
from bot.demo.standins.model import Call, CutStream, Fault, ModelStandin, Reply, call, in_order
from tests.agent.scripted import model_at, routes

HELLO = [UserMessage("Hello")]
TOOLS = [
    ToolSpec("bash", "Runs a command.", {"type": "object", "properties": {"command": {"type": "string"}}})
]
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
every_route = routes()
some_routes = pytest.mark.parametrize("route", ["openai", "anthropic", "responses", "gemini", "openrouter"])


def answered(history, reply):
    """The history after `reply`, as it would come back from a database."""
    following = [ToolResult(made.id, "") for made in reply.tool_calls] or [UserMessage("Go on")]
    stored = json.dumps([dump_message(m) for m in (*history, reply, *following)], ensure_ascii=False).encode()
    return [load_message(data) for data in json.loads(stored)]


@every_route
async def test_a_reply_is_streamed_joined_and_priced(route):
    calls = [Call("bash", {"command": "echo é"}), Call("bash", {"command": "pwd"})]
    events = []
    async with ModelStandin(
        in_order(Reply("Let me\u2028look.", calls, input_tokens=1000, output_tokens=100))
    ) as s:
        model = model_at(s, route, headers={"X-Team": "a"}, max_output_tokens=500)
        reply = await model.reply(HELLO, instructions="Be brief.", tools=TOOLS, listener=events.append)
    assert len(events) > 1
    assert reply.text == "".join(e.text for e in events if isinstance(e, TextDelta)) == "Let me\u2028look."
    assert [json.loads(made.arguments) for made in reply.tool_calls] == [made.arguments for made in calls]
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (1000, 100)
    assert model.priced == (reply.usage.cost_usd is not None) == (route not in ("gemini-openai", "ollama"))
    if known := {"openai": 0.0035, "anthropic": 0.0035, "azure": 0.003, "openrouter": 0.0011}.get(route):
        assert reply.usage.cost_usd == pytest.approx(known)
    [seen] = s.requests
    assert (seen.system, list(seen.tools), seen.headers["X-Team"]) == ("Be brief.", ["bash"], "a")
    assert re.search(r'(?i)(tokens|predict)": 500\b', json.dumps(seen.body))


@pytest.mark.parametrize("route", ["anthropic", "bedrock", "bedrock-arn", "azure-claude", "openrouter"])
async def test_claude_gets_its_thinking_back_and_its_prompt_cached_under_any_name(route):
    events = []
    first = Reply(calls=[Call("bash")], thinking="I should list the files.", input_tokens=1000)
    async with ModelStandin(in_order(first, Reply("Done", input_tokens=1100), "Done")) as s:
        model = model_at(s, route, reasoning_effort="low")
        one = await model.reply(HELLO, instructions="Be brief.", tools=TOOLS, listener=events.append)
        two = await model.reply(answered(HELLO, one), instructions="Be brief.", tools=TOOLS)
        await model_at(s).reply(answered(HELLO, one), tools=TOOLS)
    assert "".join(e.text for e in events if isinstance(e, ThinkingDelta)) == first.thinking
    assert [request.messages[1].thinking for request in s.requests[1:]] == [(first.thinking,), ()]
    assert re.search("cache_control|cachePoint", json.dumps(s.requests[1].body["messages"][-1]))
    assert "budget_tokens" not in json.dumps(s.requests[1].body)  # current Claude takes only an effort
    assert two.usage.cache_read_tokens == 1000
    if route != "openrouter":
        assert two.usage.cache_write_tokens == 100
        assert two.usage.cost_usd < one.usage.cost_usd / 3


@routes(but=["deepseek"])
async def test_images_reach_only_models_that_take_them(route):
    dot = (Image("image/png", PIXEL),)
    history = [
        UserMessage("What is this?", dot),
        AssistantMessage("", tuple(ToolCall(n, "bash", "{}") for n in "ab")),
    ]
    history += [ToolResult(n, "A chart", images=dot) for n in "ab"]
    async with ModelStandin(lambda request: "A dot") as s:
        await model_at(s, route, takes_images=True).reply(history, tools=TOOLS)
        await model_at(s, route, takes_images=False).reply(history, tools=TOOLS)
    shown, hidden = ([len(seen.images) for seen in r.messages if seen.images] for r in s.requests)
    assert (shown, hidden) == ([1, 2], [])
    assert s.requests[1].text.count("does not take images") == 3


@pytest.mark.parametrize("route", ["openai", "anthropic"])
async def test_nothing_that_a_model_writes_poisons_later_requests(route):
    misbehaviour = [
        Reply(""),
        Reply(" \n"),
        Reply("nul \0 and half a pair \ud83d"),
        Reply(calls=[Call("bash", '{"command": "ls'), Call("bash", "[1]"), Call("bash", "")]),
        Reply(calls=[Call("bash", '{"command": "\\ud800"}'), Call("bash", '{"n": NaN}')]),
        Reply(calls=[Call("bash", id="same"), Call("bash", id="same"), Call("bash", id="")]),
        Reply(calls=[Call("no such tool!", id="same")]),
    ]
    history = HELLO
    async with ModelStandin(in_order(*misbehaviour, "Fine", "Fine")) as s:
        model = model_at(s, route, max_retries=0)
        for sent in misbehaviour:
            reply = await model.reply(history, tools=TOOLS)
            assert len(reply.tool_calls) == len(sent.calls)
            history = answered(history, reply)
        assert (await model.reply(history, tools=TOOLS)).text == "Fine"
        assert (await model.reply(history)).text == "Fine"
    ids = [message.call_id for message in history if isinstance(message, ToolResult)]
    assert len(set(ids)) == len(ids) == 9
    assert "\0" not in "".join(message.text for message in history)
    assert s.rejected == []


@every_route
async def test_a_reply_that_hits_the_output_limit_says_so(route):
    async with ModelStandin(in_order(Reply(calls=[Call("bash", {"command": "rm"})], cut_off=True))) as s:
        assert (await model_at(s, route).reply(HELLO, tools=TOOLS)).cut_off


@every_route
async def test_transient_failures_are_retried_and_retry_after_is_obeyed(route):
    times, events = [], []
    cuts = [CutStream(call("bash", command="rm x"), how) for how in ("drop", "close", "error")]
    steps = in_order(Fault(429, retry_after=0.2), Fault(500), Fault(529), *cuts, "Here")

    def script(request):
        times.append(time.monotonic())
        return steps(request)

    async with ModelStandin(script) as s:
        reply = await model_at(s, route, max_retries=6).reply(HELLO, tools=TOOLS, listener=events.append)
    assert (reply.text, reply.tool_calls) == ("Here", ())
    retries = [event for event in events if isinstance(event, Retrying)]
    assert [event.attempt for event in retries] == [1, 2, 3, 4, 5, 6]
    assert retries[0].delay == 0.2 <= times[1] - times[0]


@every_route
async def test_retries_are_bounded(route):
    async with ModelStandin(lambda request: Fault(503)) as s:
        with pytest.raises(ModelUnavailable, match=r"3 attempts \(HTTP 503.*Try again"):
            await model_at(s, route, max_retries=2).reply(HELLO)
        s.script = lambda request: Fault(429, retry_after=3600)
        with pytest.raises(ModelUnavailable, match="Try again in 3600 s"):
            await model_at(s, route).reply(HELLO)
    assert len(s.requests) == 4


@some_routes
async def test_a_stalled_stream_is_given_up(route):
    async with ModelStandin(lambda request: CutStream(how="stall")) as s:
        with pytest.raises(ModelUnavailable):
            await model_at(s, route, timeout=0.2, max_retries=0).reply(HELLO)


@every_route
async def test_a_wrong_key_is_named_but_never_shown(route):
    key = "wrong-" + "k3y" * 5
    async with ModelStandin(lambda request: "Hi") as s:
        with pytest.raises(ModelRejected, match=r"HTTP 401.*_API_KEY") as caught:
            await model_at(s, route, api_key=key).reply(HELLO)
    assert len(s.rejected) == 1
    assert key in s.rejected[0]
    assert key not in "".join(traceback.format_exception(caught.value))


@every_route
async def test_a_conversation_that_is_too_long_is_told_apart(route):
    async with ModelStandin(lambda request: "Hi", context_limit=10) as s:
        with pytest.raises(ContextOverflow):
            await model_at(s, route).reply([UserMessage("word " * 100)])
    assert len(s.rejected) == 1


async def test_an_unknown_model_has_no_cost_unless_it_is_given_a_price():
    async with ModelStandin(lambda request: Reply("Hi", input_tokens=2000, output_tokens=1000)) as s:
        for route, name in (("openai", "openai/home-made"), ("anthropic", "anthropic/home-made")):
            assert (await model_at(s, route, name=name).reply(HELLO)).usage.cost_usd is None
        priced = await model_at(s, name="openai/home-made", price=(1, 2)).reply(HELLO)
    assert priced.usage.cost_usd == pytest.approx(0.004)


async def test_the_providers_own_variables_apply(monkeypatch):
    async with ModelStandin(lambda request: request.format) as s:
        for name, value in s.env.items():
            monkeypatch.setenv(name, value)
        for name in ("openai/gpt-4o", "anthropic/claude-sonnet-5-5"):
            model = resolve_model(name)
            await model.warm()
            assert model.takes_images
            assert (await model.reply(HELLO)).text == name.partition("/")[0]
    assert len(s.requests) == 2


@pytest.mark.parametrize(
    ("name", "options", "advice"),
    [
        ("nonsense", {}, "PROVIDER/MODEL"),
        ("openai/gpt-4o", {}, "Set OPENAI_API_KEY"),
        ("anthropic/claude-sonnet-5-5", {}, "Set ANTHROPIC_API_KEY"),
        ("openai/gpt-4o", {"api_base": "localhost:8000"}, "not a URL"),
        ("openai/gpt-4o", {"api_key": "k", "reasoning_effort": "low"}, "reasoning_effort"),
        (
            "openai/mine",
            {"api_key": "k", "base_model": "openai/gpt-nonesuch"},
            "does not list the base_model",
        ),
    ],
)
async def test_warming_names_what_is_wrong(name, options, advice, monkeypatch):
    for provider in ("OPENAI", "ANTHROPIC"):
        for variable in ("API_KEY", "API_BASE", "BASE_URL", "AUTH_TOKEN"):
            monkeypatch.delenv(f"{provider}_{variable}", raising=False)
    with pytest.raises(ModelRejected, match=advice):
        await LiteLLMModel(name, **options).warm()


async def test_cancelling_hangs_up_on_the_provider():
    asked, hung_up = asyncio.Event(), asyncio.Event()

    async def hold(request):
        asked.set()
        try:
            await asyncio.Event().wait()
        finally:
            hung_up.set()

    async with ModelStandin(hold) as s:
        task = asyncio.create_task(model_at(s).reply(HELLO))
        await asked.wait()
        task.cancel()
        await asyncio.wait_for(hung_up.wait(), 20)


async def reply_from(body, content_type, name="openai/local"):
    async def answer(request):
        return web.Response(text=body, content_type=content_type)

    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    async with TestServer(app) as server:
        model = LiteLLMModel(name, api_base=str(server.make_url("/")), api_key="k", max_retries=0)
        return await model.reply(HELLO, tools=TOOLS)


DECLINED = {"choices": [{"index": 0, "delta": {"refusal": "I cannot."}, "finish_reason": "stop"}]}


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("gemini/gemini-3.8-flash", {"promptFeedback": {"blockReason": "OTHER"}}),
        *((f"{provider}/local", DECLINED) for provider in ("openai", "hosted_vllm", "litellm_proxy")),
    ],
)
async def test_a_refusal_that_no_finish_reason_names_is_still_one(name, event):
    assert (await reply_from(f"data: {json.dumps(event)}\n\n", "text/event-stream", name)).refused


@every_route
async def test_a_refused_connection_is_not_given_a_made_up_status(route):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        down = ModelStandin(in_order())
        down.url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        with pytest.raises(ModelUnavailable, match="Check the API base URL and the network"):
            await model_at(down, route, max_retries=0).reply(HELLO)


async def test_loose_servers_are_understood():
    calls = [{"id": n, "function": {"name": "bash", "arguments": {"command": n}}} for n in ("a", "b")]
    whole = json.dumps({"choices": [{"message": {"content": "Hi there", "tool_calls": calls}}]})
    chunks = [{"content": "Hi there"}, *({"tool_calls": [{"index": 0, **made}]} for made in calls)]
    stream = "".join(f": ping\r\ndata:{json.dumps({'choices': [{'delta': c}]})}\r\n\r\n" for c in chunks)
    for body, kind in ((whole, "application/json"), (stream + "data: [DONE]", "text/event-stream")):
        reply = await reply_from(body, kind)
        assert reply.text == "Hi there"
        assert [made.arguments for made in reply.tool_calls] == ['{"command": "a"}', '{"command": "b"}']
        assert reply.usage.input_tokens > 0


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("<html>Sign in</html>", "text/html"),
        ("[1]", "application/json"),
        ('{"status": "ok"}', "application/json"),
        ('{"choices": [{"message": {"content": ["a"]}}]}', "application/json"),
        ('{"choices": [{"message": {"tool_calls": [{"function": {"name": [1]}}]}}]}', "application/json"),
        ('data: {"choices": 3}\n\n', "text/event-stream"),
        ("data: {\n\n", "text/event-stream"),
    ],
)
async def test_an_answer_in_no_known_format_is_a_model_error(body, kind):
    with pytest.raises(ModelUnavailable):
        await reply_from(body, kind)


async def test_a_model_that_is_dropped_closes_its_connections_quietly():
    complaints = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: complaints.append(context["message"]))
    async with ModelStandin(in_order("Hi")) as standin:
        cycle = [model_at(standin)]
        await cycle[0].reply(HELLO)
        cycle.append(cycle)
        del cycle
        gc.collect()
    assert complaints == []


async def test_a_key_with_a_line_break_is_refused_and_not_retried():
    async with ModelStandin(in_order()) as standin:
        with pytest.raises(ModelRejected, match="line break"):
            await model_at(standin, api_key="two\nlines").reply(HELLO)
