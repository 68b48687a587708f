"""Only an answer counts as one: not a refusal, a provider's failure, a thought or silence."""

import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from agent import Agent, Image, LiteLLMModel, Retrying, TextDelta, ToolResult, UserMessage
from agent.errors import ContextOverflow, ImageRejected, ModelRejected, ModelUnavailable
from agent.tools import ToolOutput
from bot.demo.standins.model import Call, Fault, ModelStandin, Reply, call, in_order
from tests.agent.models.test_litellm_model import HELLO, PIXEL, TOOLS, answered
from tests.agent.scripted import model_at, routes

DOT = (Image("image/png", PIXEL),)


def chart() -> ToolOutput:
    """Draws a chart."""
    return ToolOutput("Drawn.", images=DOT)


async def generate(standin, route="openai", **options):
    async with Agent(model_at(standin, route), tools=[chart]) as agent:
        return await agent.generate("Draw it", **options)


@routes(but=["ollama"])
async def test_a_refusal_halts_runs_nothing_and_leaves_the_conversation_usable(route):
    async with ModelStandin(in_order(Reply("I can", [Call("chart")], refused=True), "Fine.")) as s:
        result = await generate(s, route)
        assert (result.status, len(result.messages)) == ("halted", 2)
        assert "declined" in result.reason
        assert (await generate(s, route, messages=result.messages)).text == "Fine."


@pytest.mark.parametrize(
    ("route", "finish"),
    [
        ("gemini", "MALFORMED_FUNCTION_CALL"),
        ("gemini", "UNEXPECTED_TOOL_CALL"),
        ("gemini-openai", "function_call_filter: MALFORMED_FUNCTION_CALL"),
        ("deepseek", "insufficient_system_resource"),
        ("openai", "insufficient_system_resource"),
        ("openai", "network_error"),
        ("openai", "abort"),
        ("openrouter", "error"),
        ("mistral", "error"),
        ("bedrock", "malformed_tool_use"),
    ],
)
async def test_a_reply_that_the_provider_calls_broken_is_asked_for_again(route, finish):
    async with ModelStandin(in_order(Reply("The bug is in", finish=finish), "Whole.")) as s:
        assert (await generate(s, route)).text == "Whole."


@pytest.mark.parametrize(
    ("route", "fault"),
    [
        (
            "openai",
            Fault(400, "Could not call: 'plot the context window as an image'", code="tool_use_failed"),
        ),
        ("bedrock", Fault(424, "Model produced invalid sequence as part of ToolUse.")),
    ],
)
async def test_a_call_that_the_server_could_not_parse_is_asked_for_again(route, fault):
    async with ModelStandin(lambda request: fault) as s:
        with pytest.raises(ModelUnavailable, match=r"2 attempts.*use another model"):
            await model_at(s, route, max_retries=1).reply([UserMessage("Look", DOT)], tools=TOOLS)


@pytest.mark.parametrize(
    ("fault", "error", "advice"),
    [
        (Fault(400, "This model's maximum prompt length is 131072."), ContextOverflow, "Shorten"),
        (Fault(400, "Your request exceeded model token limit: 262144"), ContextOverflow, "Shorten"),
        (Fault(400, "Range of input length should be [1, 129024]"), ContextOverflow, "Shorten"),
        (Fault(400, "API key not valid. Please pass a valid API key."), ModelRejected, "Check the API key"),
        (Fault(403, 'Your input was flagged for "violence".'), ModelRejected, '"violence".*Reword'),
    ],
)
async def test_a_cause_is_known_in_each_providers_own_words(fault, error, advice):
    async with ModelStandin(in_order(fault)) as s:
        with pytest.raises(error, match=advice):
            await model_at(s, "openrouter").reply(HELLO)


@pytest.mark.parametrize(("route", "name"), [("openai", "openai/alias"), ("azure", "azure/unexplained")])
async def test_a_custom_name_gets_the_responses_api_when_its_server_asks_for_that(route, name):
    refusal = Fault(400, "Function tools with reasoning_effort are not supported. Use /v1/responses.")
    looked = Reply(calls=[Call("bash")], thinking="Hm")
    async with ModelStandin(in_order(refusal, looked, "Done", refusal, Fault(404), refusal)) as s:
        model = model_at(s, route, name=name, base_model=None)
        reply = await model.reply(answered(HELLO, await model.reply(HELLO, tools=TOOLS)), tools=TOOLS)
        with pytest.raises(ModelRejected, match="Use /v1/responses"):
            await model_at(s, route, name=name, base_model=None).reply(HELLO, tools=TOOLS)
    assert (reply.text, reply.usage.cost_usd, s.requests[2].messages[1].thinking) == ("Done", None, ("Hm",))
    assert [r.format for r in s.requests] == [
        "openai",
        "responses",
        "responses",
        "openai",
        "responses",
        "openai",
    ]


@pytest.mark.parametrize("route", ["openai", "gemini", "responses"])
async def test_text_about_failures_is_only_text(route):
    said = {"finish_reason": "error", "refusal": "no", "usage": {"cost": 9}}
    async with ModelStandin(in_order(Reply(json.dumps(said), [Call("bash", said)]))) as s:
        reply = await model_at(s, route).reply(HELLO, tools=TOOLS)
    assert (json.loads(reply.text), reply.refused, len(reply.tool_calls)) == (said, False, 1)
    assert reply.usage.cost_usd < 1


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        ("<think>Hm, a > b.</think>\n\nIt is 4.", "It is 4."),
        ("\n<THINK>\nHm\n</THINK><thought>More</thought>It is 4.", "It is 4."),
        ("[THINK]Hm[/THINK]It is 4.", "It is 4."),
        ("<|channel>thought\nHm<channel|>It is 4.", "It is 4."),
        ("<|START_THINKING|>Hm<|END_THINKING|>It is 4.", "It is 4."),
        ("<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>final<|message|>4", "4"),
        ("<think>It never ends", ""),
        ("<", "<"),
        ("<table> is a tag, and so are <think> and </think>.", None),
        ("Strip `</think>` first, or:\n```\n</think>\n```", None),
    ],
)
async def test_inline_thinking_is_neither_streamed_nor_kept_as_the_answer(written, answer):
    events = []
    async with ModelStandin(in_order(written)) as s:
        reply = await model_at(s).reply(HELLO, listener=events.append)
    streamed = "".join(event.text for event in events if isinstance(event, TextDelta))
    assert reply.text == streamed == (written if answer is None else answer)


@pytest.mark.parametrize("tag", ["</think>", "</mm:think>"])
async def test_a_thought_with_only_its_closing_tag_is_left_out_and_goes_back_with_its_call(tag):
    async with ModelStandin(in_order(Reply(f"Hm.\n{tag}\nLooking.", [Call("bash")]), "Done")) as s:
        reply = await model_at(s).reply(HELLO, tools=TOOLS)
        await model_at(s).reply(answered(HELLO, reply), tools=TOOLS)
    assert (reply.text, s.requests[1].messages[1].text) == ("Looking.", f"Hm.\n{tag}\nLooking.")


async def test_commentary_is_kept_apart_from_the_answer_and_nothing_is_stored_at_openai():
    async with ModelStandin(in_order(Reply("It is 4.", commentary="Adding up. "), "Yes")) as s:
        reply = await model_at(s, "responses").reply(HELLO, tools=TOOLS)
        await model_at(s, "responses").reply(answered(HELLO, reply), tools=TOOLS)
    assert reply.text == "It is 4."
    phases = [item["phase"] for item in s.requests[1].body["input"] if item.get("role") == "assistant"]
    assert phases == ["commentary", "final_answer"]
    assert [request.body["store"] for request in s.requests] == [False, False]


@pytest.mark.parametrize("empty", ["", " \n", "<think>Done</think>"])
@pytest.mark.parametrize(("second", "answer"), [("The answer.", "The answer."), ("", "The findings.")])
async def test_a_model_that_ends_in_silence_is_asked_again_and_its_findings_are_kept(empty, second, answer):
    async with ModelStandin(in_order(Reply("The findings.", [Call("chart")]), empty, second)) as s:
        assert (await generate(s)).text == answer


@pytest.mark.parametrize("second", ["The answer.", ""])
async def test_silence_after_a_person_spoke_during_the_work_is_asked_about_too(second):
    async with ModelStandin(in_order(Reply("Drawing.", [Call("chart")]), "", second)) as s:
        history = answered(HELLO, await model_at(s).reply(HELLO, tools=TOOLS))
        assert (await generate(s, messages=history)).text == second
    assert len(s.requests) == 3


@pytest.mark.parametrize("route", ["anthropic", "responses", "openrouter", "openai"])
@pytest.mark.thorough
async def test_pings_count_as_life_until_the_deadline(route):
    async with ModelStandin(in_order(Reply("Hi", thinking_time=1.5), Reply("Hi", thinking_time=60))) as s:
        assert (await model_at(s, route, timeout=1, max_retries=0).reply(HELLO)).text == "Hi"
        with pytest.raises(ModelUnavailable, match=r"1 attempt \(it had not finished after 0.3 s"):
            await model_at(s, route, deadline=0.3).reply(HELLO)


async def test_a_rate_limit_that_speaks_of_billing_is_waited_out_and_empty_credit_is_not():
    quota, events = "You exceeded your current quota, please check your plan and billing details.", []
    async with ModelStandin(
        in_order(Fault(429, quota, 0.01), "Hi", Fault(429, quota, code="insufficient_quota"))
    ) as s:
        assert (await model_at(s, "gemini").reply(HELLO, listener=events.append)).text == "Hi"
        with pytest.raises(ModelRejected, match="Add credit"):
            await model_at(s).reply(HELLO)
        s.script = in_order(Fault(429, quota, code="insufficient_quota"))
        with pytest.raises(ModelRejected, match="Add credit"):
            await model_at(s, "responses").reply(HELLO)
    assert [event.delay for event in events if isinstance(event, Retrying)] == [0.01]


@pytest.mark.parametrize(
    ("fault", "about_the_image"),
    [
        (Fault(400, "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum"), True),
        (Fault(404, "No endpoints found that support image input"), True),
        (Fault(401, "This key may not use vision"), False),
        (Fault(400, "Your provision of tools is invalid"), False),
        (Fault(404, "The model `eye-vision` does not exist"), False),
    ],
)
async def test_only_a_refusal_of_the_image_is_blamed_on_it(fault, about_the_image):
    async with ModelStandin(lambda request: fault) as s:
        with pytest.raises(ModelRejected) as caught:
            await model_at(s, name="openai/eye-vision", takes_images=True).reply([UserMessage("Look", DOT)])
    assert isinstance(caught.value, ImageRejected) == about_the_image


async def test_a_run_goes_on_without_a_tools_image_that_was_refused():
    async with ModelStandin(in_order(call("chart"), Fault(400, "Could not process image"), "Done.")) as s:
        result = await generate(s, "anthropic")
    assert (result.text, s.requests[1].last.images) == ("Done.", ("image/png",))
    assert "refused this image" in s.requests[2].last.text


async def test_a_plain_server_gets_back_what_it_attached_unless_it_refuses_that():
    bodies = []

    async def answer(request):
        bodies.append(await request.json())
        if any("reasoning" in message for message in bodies[-1]["messages"]):
            return web.json_response(
                {"error": {"message": "property 'reasoning' is unsupported"}}, status=400
            )
        made = {"index": 0, "id": f"c{len(bodies)}", "function": {"name": "bash"}, "vendor": {"seal": "s"}}
        deltas = [{"reasoning": "H"}, {"reasoning": "m", "reasoning_opaque": "x"}, {"tool_calls": [made]}]
        choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "tool_calls"}]
        text = "".join(f"data: {json.dumps({'choices': [{'index': 0, **c}]})}\n\n" for c in choices)
        return web.Response(text=text, content_type="text/event-stream")

    app = web.Application()
    app.router.add_post("/chat/completions", answer)  # and no Responses API, which this model would get
    async with TestServer(app) as server:
        model, history = LiteLLMModel("openai/gpt-6.1-sol", api_base=str(server.make_url("/"))), HELLO
        for _ in range(3):
            history = answered(history, await model.reply(history, tools=TOOLS))
    refused, accepted, _ = (body["messages"][1] for body in bodies[1:])
    assert refused == accepted | {"reasoning": "Hm"}
    assert (accepted["reasoning_opaque"], accepted["tool_calls"][0]["vendor"]) == ("x", {"seal": "s"})
    assert isinstance(history[-1], ToolResult)
