"""A scripted model behind OpenAI's Responses API, the only format that Codex speaks."""

import json
import secrets

from aiohttp import web

from bot.demo.standins.model import Call, ModelRequest, Reply, Seen


class ResponsesStandin:
    """Takes the scripts of `ModelStandin`, as far as text and function calls go."""

    def __init__(self, script, *, api_key="standin-model-key"):
        self.script, self.api_key = script, api_key
        self.requests = []

    async def __aenter__(self):
        app = web.Application(client_max_size=32 * 1024 * 1024)
        app.router.add_post("/v1/responses", self._respond)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exception):
        await self._runner.cleanup()

    async def _respond(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.api_key}":
            return web.json_response({"error": {"message": "Incorrect API key provided."}}, status=401)
        body = await request.json()
        seen = tuple(filter(None, map(_seen, body["input"])))
        tools = {tool.get("name", tool["type"]): tool.get("parameters", {}) for tool in body.get("tools", ())}
        system = body.get("instructions", "")
        self.requests.append(
            ModelRequest("openai", body["model"], system, seen, tools, body, request.headers)
        )
        answer = self.script(self.requests[-1])
        events = _events(Reply(answer) if isinstance(answer, str) else answer)
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return web.Response(text=text, content_type="text/event-stream")


def _seen(item):
    match item:
        case {"type": "function_call"}:
            return Seen("assistant", calls=(Call(item["name"], item["arguments"], item["call_id"]),))
        case {"type": "function_call_output", "output": output}:
            return Seen("tool", _text(output), call_id=item["call_id"])
        case {"role": role, "content": content}:
            return Seen("assistant" if role == "assistant" else "user", _text(content))
    return None


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _events(reply):
    response = {"id": f"resp_{secrets.token_hex(6)}"}
    yield {"type": "response.created", "response": response}
    if reply.text:
        message = {"type": "message", "role": "assistant", "id": f"msg_{secrets.token_hex(6)}", "content": []}
        yield {"type": "response.output_item.added", "output_index": 0, "item": message}
        yield {"type": "response.output_text.delta", "item_id": message["id"], "delta": reply.text}
        content = [{"type": "output_text", "text": reply.text}]
        yield {"type": "response.output_item.done", "output_index": 0, "item": message | {"content": content}}
    for call in reply.calls:
        item = {"call_id": f"call_{secrets.token_hex(6)}", "name": call.name, "arguments": call.json}
        yield {"type": "response.output_item.done", "item": {"type": "function_call", **item}}
    details = {"input_tokens_details": {"cached_tokens": 40}}
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110, **details}
    yield {"type": "response.completed", "response": response | {"usage": usage}}
