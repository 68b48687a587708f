"""The stand-in refuses what the vendors refuse; otherwise the tests that lean on it would prove little."""

import aiohttp
import pytest

from bot.demo.standins.model import Call, ModelStandin, Reply

OPENAI, ANTHROPIC = "/v1/chat/completions", "/v1/messages"
ASK = {"role": "user", "content": "Hi"}
CALL = {"id": "a", "type": "function", "function": {"name": "bash", "arguments": "{}"}}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "bash", "input": {}}]}
RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "ok"}]}
FORGED = {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm", "signature": "x"}]}


async def post(standin, path, messages):
    body = {"model": "m", "max_tokens": 9, "messages": messages}
    async with (
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {standin.api_key}"}) as session,
        session.post(standin.url + path, json=body) as response,
    ):
        return response.status, await response.json()


@pytest.mark.parametrize(
    ("path", "messages", "cause"),
    [
        (
            OPENAI,
            [ASK, {"role": "assistant", "tool_calls": [CALL]}, ASK],
            "must be followed by tool messages",
        ),
        (OPENAI, [ASK, {"role": "tool", "tool_call_id": "a", "content": "ok"}], "must be a response"),
        (OPENAI, [ASK, {"role": "assistant", "content": None}], "is empty"),
        (OPENAI, [{"role": "user", "content": "\ud83d"}], "not valid"),
        (ANTHROPIC, [ASK, USE, ASK], "without `tool_result`"),
        (ANTHROPIC, [RESULT], "unexpected `tool_use_id`"),
        (ANTHROPIC, [ASK, USE, RESULT, USE, RESULT], "must be unique"),
        (ANTHROPIC, [ASK, USE, RESULT], "must define `tools`"),
        (ANTHROPIC, [{"role": "user", "content": " "}], "non-whitespace"),
        (ANTHROPIC, [ASK, FORGED, ASK], "Invalid `signature`"),
    ],
)
async def test_a_broken_conversation_never_reaches_the_script(path, messages, cause):
    async with ModelStandin(lambda request: "Hello") as standin:
        status, body = await post(standin, path, messages)
    assert (status, standin.requests) == (400, [])
    assert cause in body["error"]["message"]


async def test_it_also_answers_without_streaming():
    async with ModelStandin(lambda request: Reply("Hello", [Call("bash", id="a")])) as standin:
        _, openai = await post(standin, OPENAI, [ASK])
        _, anthropic = await post(standin, ANTHROPIC, [ASK])
    assert openai["choices"][0]["message"] == {"role": "assistant", "content": "Hello", "tool_calls": [CALL]}
    assert anthropic["content"] == [{"type": "text", "text": "Hello"}, *USE["content"]]


async def test_a_scripts_own_failure_fails_the_test():
    with pytest.raises(ZeroDivisionError):
        async with ModelStandin(lambda request: 1 / 0) as standin:
            await post(standin, OPENAI, [ASK])
