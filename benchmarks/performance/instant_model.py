"""A model server that costs next to nothing: it runs `true` a set number of times, then answers.

It answers in the stand-in's wire formats, but leaves out the stand-in's checks of each request.
"""

import asyncio
import json
import re
import time
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from aiohttp import web

from agent.models.suggested import ANTHROPIC_MODEL, OPENAI_MODEL
from bot.demo.standins.model.anthropic_wire import AnthropicWire
from bot.demo.standins.model.openai_wire import OpenAIWire
from bot.demo.standins.model.responses_wire import ResponsesWire
from bot.demo.standins.model.script import Call, ModelRequest, Reply
from bot.demo.standins.model.wire import Tokens, Wire

TOOL_RESULT = re.compile(rb'"role": ?"tool"|"function_call_output"|"tool_result"')
STREAM = re.compile(rb'"stream": ?true')


@dataclass(frozen=True)
class Route:
    """An API, and a model that Sayso reaches by it."""

    name: str
    model: str
    path: str
    wire: Wire


CHAT = Route("chat completions", "openai/gpt-4o", "/v1/chat/completions", OpenAIWire())
RESPONSES = Route("Responses", OPENAI_MODEL, "/v1/responses", ResponsesWire())
ANTHROPIC = Route("Anthropic's API", ANTHROPIC_MODEL, "/v1/messages", AnthropicWire())
ROUTES = (CHAT, RESPONSES, ANTHROPIC)


class InstantModel:
    """Serves one route alone, so that both sides of a comparison must take it."""

    def __init__(self, steps, route=ANTHROPIC):
        self.steps, self.route, self.delay = steps, route, 0.0
        self.last_request = b""
        self.calls = []  # when each request arrived, and when it was answered

    async def __aenter__(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_post(self.route.path, partial(self._serve, self.route.wire))
        self._runner = web.AppRunner(app, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.env = {
            "SAYSO_MODEL": self.route.model,
            **dict.fromkeys(("OPENAI_API_BASE", "OPENAI_BASE_URL"), f"{url}/v1"),
            "ANTHROPIC_API_BASE": url,
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "benchmark-key"),
        }
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def take(self):
        """For each step since the last `take`, the milliseconds between an answer and the next request."""
        calls, self.calls = self.calls, []
        return [(arrived - answered) * 1000 for (_, answered), (arrived, _) in pairwise(calls)]

    def check_results(self):
        """A refused command would look fast."""
        assert self.last_request.count(b'"(no output)"') == self.steps, self.last_request[-1000:]

    async def _serve(self, wire, http):
        body = self.last_request = await http.read()
        arrived, step = time.perf_counter(), len(TOOL_RESULT.findall(body))
        call = Call("bash", {"command": "true"}, f"call_{step}")
        reply = Reply("Done.") if step >= self.steps else Reply(calls=[call])
        options = {"stream_options": {"include_usage": True}, "include": ["reasoning.encrypted_content"]}
        request = ModelRequest("openai", self.route.model.partition("/")[2], "", (), {}, options, {})
        answer = (request, reply, Tokens(len(body) // 4, 10))
        await asyncio.sleep(self.delay)
        content, ending = wire.stream(*answer)
        if STREAM.search(body):
            response = web.Response(body=b"".join(content + ending), content_type=wire.content_type)
        else:  # the last event of a Responses stream holds the whole
            whole = wire.whole(*answer) or json.loads(ending[-1].partition(b"data: ")[2])["response"]
            response = web.json_response(whole)
        self.calls.append((arrived, time.perf_counter()))
        return response
