"""A model server that costs next to nothing: it runs `true` a set number of times, then answers."""

import asyncio
import json
import re
import time
from itertools import pairwise

from aiohttp import web

TOOL_RESULT = re.compile(rb'"role": ?"tool"')


class InstantModel:
    def __init__(self, steps):
        self.steps, self.delay = steps, 0.0
        self.last_request = b""
        self.calls = []  # when each request arrived, and when it was answered

    async def __aenter__(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_post("/v1/chat/completions", self._serve)
        self._runner = web.AppRunner(app, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        self.env = {"OPENAI_API_BASE": url, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "benchmark-key"}
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def take(self):
        """For each step since the last `take`, the milliseconds between an answer and the next request."""
        calls, self.calls = self.calls, []
        return [(arrived - answered) * 1000 for (_, answered), (arrived, _) in pairwise(calls)]

    def check_results(self):
        """A refused command would look fast."""
        results = [m["content"] for m in json.loads(self.last_request)["messages"] if m["role"] == "tool"]
        assert results == ["(no output)"] * self.steps, results[:3]

    async def _serve(self, request):
        body = self.last_request = await request.read()
        arrived, step = time.perf_counter(), len(TOOL_RESULT.findall(body))
        function = {"name": "bash", "arguments": '{"command": "true"}'}
        call = {"index": 0, "id": f"call_{step}", "type": "function", "function": function}
        done = step >= self.steps
        message = {
            "role": "assistant",
            **({"content": "Done."} if done else {"content": None, "tool_calls": [call]}),
        }
        choice = {"index": 0, "finish_reason": "stop" if done else "tool_calls"}
        usage = {
            "prompt_tokens": len(body) // 4,
            "completion_tokens": 10,
            "total_tokens": len(body) // 4 + 10,
        }
        head = {"id": f"reply-{step}", "created": 1, "model": "gpt-4o"}
        await asyncio.sleep(self.delay)
        if re.search(rb'"stream": ?true', body):
            chunks = [
                {"choices": [{"index": 0, "delta": message}]},
                {"choices": [choice | {"delta": {}}]},
                {"choices": [], "usage": usage},
            ]
            events = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
            text = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
            response = web.Response(text=text, content_type="text/event-stream")
        else:
            reply = {"object": "chat.completion", "choices": [choice | {"message": message}], "usage": usage}
            response = web.json_response(head | reply)
        self.calls.append((arrived, time.perf_counter()))
        return response
