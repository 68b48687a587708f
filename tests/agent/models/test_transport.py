import asyncio
import json
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from agent.errors import ContextOverflow, ModelError, ModelRejected, ModelUnavailable
from agent.messages import UserMessage
from agent.models import LiteLLMModel
from agent.models.catalog import load_litellm
from agent.models.suggested import ANTHROPIC_MODEL, OPENAI_MODEL
from agent.tools.base import ToolSpec
from bot.demo.standins.model import Call, ModelStandin, Reply, in_order
from tests.agent.scripted import model_at

HELLO = [UserMessage("Hello")]
TOOLS = [ToolSpec("bash", "Runs a command.", {"type": "object", "properties": {}})]
main_routes = pytest.mark.parametrize("route", ["openai", "anthropic", "responses"])


@pytest.fixture
def litellm():
    """Its callbacks are global, so they are taken off afterwards."""
    litellm = load_litellm()
    yield litellm
    manager = litellm.logging_callback_manager
    manager.drop_callbacks(manager.get_all_callbacks())


@main_routes
async def test_steps_share_one_connection(route):
    async def relay(reader, writer):
        connections.append(writer)
        from_server, to_server = await asyncio.open_connection(
            *standin.url.removeprefix("http://").split(":")
        )
        await asyncio.gather(copy(reader, to_server), copy(from_server, writer))

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    connections = []
    async with (
        ModelStandin(in_order("One", "Two", "Three")) as standin,
        await asyncio.start_server(relay, "127.0.0.1", 0) as server,
    ):
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        model = model_at(standin, route, api_base=url + "/v1" * (route != "anthropic"))
        assert [(await model.reply(HELLO)).text for _ in range(3)] == ["One", "Two", "Three"]
    assert len(connections) == 1


@main_routes
async def test_calls_at_the_same_time_each_see_their_own_response(route):
    async with ModelStandin(lambda request: "Hi") as standin:
        models = [model_at(standin, route, api_key=key) for key in (standin.api_key, "wrong") * 3]
        results = await asyncio.gather(*(model.reply(HELLO) for model in models), return_exceptions=True)
    assert [reply.text for reply in results[::2]] == ["Hi"] * 3
    assert all(isinstance(error, ModelRejected) for error in results[1::2])


@main_routes
async def test_callbacks_get_every_call_with_its_cost_and_change_no_reply(route, litellm):
    async def report(call, response, start, end):
        costs.put_nowait(call["response_cost"])

    costs = asyncio.Queue()
    calls = [Call("bash", {"command": "echo é"}, "call_a"), Call("bash", {}, "call_b")]
    script = Reply("Let me look.", calls, thinking="Hm.", input_tokens=1000, output_tokens=100)
    async with ModelStandin(lambda request: script) as standin:
        model = model_at(standin, route)
        unlogged = await model.reply(HELLO, tools=TOOLS)
        litellm.success_callback.append(report)  # litellm moves it to another list at the first call
        for _ in range(2):
            logged = await model.reply(HELLO, tools=TOOLS)
            assert await asyncio.wait_for(costs.get(), 20) == pytest.approx(logged.usage.cost_usd)
            assert replace(logged, usage=unlogged.usage) == unlogged
            assert logged.usage.output_tokens == unlogged.usage.output_tokens == 100


@main_routes
async def test_a_reply_that_litellm_makes_up_is_read_too(route):
    async with ModelStandin(in_order()) as standin:
        assert (await model_at(standin, route, mock_response="Made up").reply(HELLO)).text == "Made up"


async def outcome(name, events, *, drop=False):
    """The text of the reply, or the class of the error."""

    async def answer(request):
        await (response := web.StreamResponse(headers={"Content-Type": "text/event-stream"})).prepare(request)
        for event in events:
            kind = f"event: {event['type']}\n" if "type" in event else ""
            await response.write(f"{kind}data: {json.dumps(event)}\n\n".encode())
        if drop:
            request.transport.close()
        return response

    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    async with TestServer(app) as server:
        model = LiteLLMModel(name, api_base=str(server.make_url("/v1")), api_key="k", max_retries=0)
        try:
            return (await model.reply(HELLO, tools=TOOLS)).text
        except ModelError as error:
            return type(error)


TOO_LONG = {"code": "context_length_exceeded", "message": "Your input exceeds the context window."}
BUSY = {"type": "overloaded_error", "code": "server_error", "message": "Overloaded"}
FIRST_WORD = {
    "openai/gpt-4o": {"choices": [{"index": 0, "delta": {"content": "Hi"}}]},
    ANTHROPIC_MODEL: {
        "type": "content_block_delta",
        "index": 0,
        "delta": {"type": "text_delta", "text": "Hi"},
    },
    OPENAI_MODEL: {
        "type": "response.output_text.delta",
        "item_id": "msg_1",
        "output_index": 0,
        "content_index": 0,
        "delta": "Hi",
    },
}


@pytest.mark.parametrize("name", FIRST_WORD)
async def test_half_a_reply_is_never_an_answer(name):
    begun = [FIRST_WORD[name]]
    assert await outcome(name, begun) is ModelUnavailable
    assert await outcome(name, begun, drop=True) is ModelUnavailable
    assert await outcome(name, [*begun, {"type": "error", "error": BUSY}]) is ModelUnavailable
    assert await outcome(name, [{"type": "error", "error": TOO_LONG}]) is ContextOverflow


@pytest.mark.parametrize(("error", "raised"), [(BUSY, ModelUnavailable), (TOO_LONG, ContextOverflow)])
async def test_a_failed_response_is_an_error(error, raised):
    response = {"id": "resp_1", "created_at": 1, "status": "failed", "output": [], "error": error}
    events = [FIRST_WORD[OPENAI_MODEL], {"type": "response.failed", "response": response}]
    assert await outcome(OPENAI_MODEL, events) is raised
