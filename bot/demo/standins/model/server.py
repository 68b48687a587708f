"""The HTTP server: checks a request as the vendor would, then asks the script."""

import asyncio
import inspect
import json
import re
import secrets
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from typing import Self

from aiohttp import web

from bot.demo.standins.model.anthropic_wire import AnthropicWire
from bot.demo.standins.model.bedrock_wire import BedrockWire
from bot.demo.standins.model.chat_dialects import DeepSeekWire, GeminiChatWire, MistralWire, OpenRouterWire
from bot.demo.standins.model.gemini_wire import GeminiWire
from bot.demo.standins.model.ollama_wire import OllamaWire
from bot.demo.standins.model.openai_wire import OpenAIWire
from bot.demo.standins.model.responses_wire import ResponsesWire
from bot.demo.standins.model.script import Answer, CutStream, Fault, ModelRequest, Reply, Script
from bot.demo.standins.model.wire import Invalid, Tokens, Wire

MAX_BODY = 32 * 1024 * 1024
CHARS_PER_TOKEN = 4
IMAGE_TOKENS = 1000
ESCAPED_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
PING_INTERVAL = 0.05
ADDRESSES: dict[str, type[Wire]] = {
    "/v1/chat/completions": OpenAIWire,
    "/v1/responses": ResponsesWire,
    "/v1/messages": AnthropicWire,
    "/azure/anthropic/v1/messages": AnthropicWire,
    "/azure/openai/deployments/{model}/chat/completions": OpenAIWire,
    "/azure/openai/responses": ResponsesWire,
    "/azure/openai/v1/responses": ResponsesWire,
    "/bedrock/model/{model}/converse-stream": BedrockWire,
    "/deepseek/chat/completions": DeepSeekWire,
    "/gemini/v1beta/models/{model}:streamGenerateContent": GeminiWire,
    "/gemini/v1beta/openai/chat/completions": GeminiChatWire,
    "/mistral/v1/chat/completions": MistralWire,
    "/ollama/api/chat": OllamaWire,
    "/openrouter/api/v1/chat/completions": OpenRouterWire,
}


class ModelStandin:
    """`script`, `api_key` (None takes any) and `context_limit` (tokens) may be changed while it runs.

    The ledger: `requests` reached the script, `rejected` holds the reasons for those that did not.
    With `keep_requests=False`, `requests` holds the latest only. What a script raises is answered
    with a 400 and raised again on leaving the `async with`.
    """

    def __init__(
        self,
        script: Script,
        *,
        api_key: str | None = "standin-model-key",
        context_limit: int | None = None,
        keep_requests: bool = True,
        port: int = 0,
    ) -> None:
        self.script = script
        self.api_key = api_key
        self.context_limit = context_limit
        self.requests: list[ModelRequest] = []
        self.rejected: list[str] = []
        self.url = ""
        self._keep_requests = keep_requests
        self._port = port
        self._cached: dict[int, int] = {}
        self._script_errors: list[Exception] = []

    @property
    def env(self) -> dict[str, str]:
        """The variables that point litellm's `openai/...` and `anthropic/...` models here."""
        key = self.api_key or "any"
        return {
            "OPENAI_API_BASE": f"{self.url}/v1",
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": key,
            "ANTHROPIC_API_BASE": self.url,
            "ANTHROPIC_API_KEY": key,
        }

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=MAX_BODY)
        for address, wire in ADDRESSES.items():
            app.router.add_post(address, partial(self._route, wire))
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._runner.cleanup()
        if self._script_errors:
            raise self._script_errors[0]

    async def openai(self, http: web.Request) -> web.StreamResponse:
        """The chat completions handler, which another server may mount."""
        return await self._serve(http, OpenAIWire())

    async def anthropic(self, http: web.Request) -> web.StreamResponse:
        """The messages handler, which another server may mount."""
        return await self._serve(http, AnthropicWire())

    async def _route(self, wire: type[Wire], http: web.Request) -> web.StreamResponse:
        return await self._serve(http, wire(http.match_info.get("model", "")))

    async def _serve(self, http: web.Request, wire: Wire) -> web.StreamResponse:
        raw = await http.read()
        if self.api_key is not None and (key := wire.key(http.headers)) != self.api_key:
            return self._reject(wire, 401, f"Incorrect API key provided: {key}.")
        try:
            body = json.loads(raw)
            if ESCAPED_SURROGATE.search(raw):
                json.dumps(body, ensure_ascii=False).encode()  # fails on half of a pair
            request = wire.read(body, http.headers)
        except Invalid as error:
            return self._reject(wire, 400, str(error))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            return self._reject(wire, 400, f"The request body is not valid: {error!r}")
        size = _size(request)
        if self.context_limit is not None and size > self.context_limit:
            return self._reject(wire, 400, wire.too_long(size, self.context_limit))
        if not self._keep_requests:
            self.requests.clear()
        self.requests.append(request)

        answer = await self._ask(request)
        if isinstance(answer, Fault):
            return _error(wire, answer)
        cut = answer if isinstance(answer, CutStream) else None
        reply = _with_ids(answer.reply if isinstance(answer, CutStream) else answer)
        tokens = self._count(request, reply, size, wire.caches(raw))
        if not (cut or body.get("stream")) and (whole := wire.whole(request, reply, tokens)):
            return web.json_response(whole)
        content, ending = wire.stream(request, reply, tokens)
        if cut:
            return await _cut(http, wire, b"".join(content), cut)
        if reply.thinking_time:
            return await _after_pings(http, wire, b"".join(content + ending), reply.thinking_time)
        return web.Response(body=b"".join(content + ending), content_type=wire.content_type)

    async def _ask(self, request: ModelRequest) -> Reply | Fault | CutStream:
        try:
            given = self.script(request)
            answer: Answer = await given if inspect.isawaitable(given) else given
            if not isinstance(answer, Answer):
                raise TypeError(f"A script must give a Reply, Fault, CutStream or text, not {answer!r}.")
        except Exception as error:
            self._script_errors.append(error)
            return Fault(400, f"The script failed: {error!r}")
        return Reply(answer) if isinstance(answer, str) else answer

    def _reject(self, wire: Wire, status: int, message: str) -> web.Response:
        self.rejected.append(message)
        return _error(wire, Fault(status, message))

    def _count(self, request: ModelRequest, reply: Reply, size: int, caches: bool) -> Tokens:
        written = len(reply.text) + len(reply.thinking) + sum(len(made.json) for made in reply.calls)
        output = written // CHARS_PER_TOKEN + 1 if reply.output_tokens is None else reply.output_tokens
        size = size if reply.input_tokens is None else reply.input_tokens
        if not caches:
            return Tokens(size, output)
        conversation = hash((request.system, request.messages[0].text))
        read = min(size, self._cached.get(conversation, 0))
        self._cached[conversation] = size
        return Tokens(size, output, read, size - read)


def _size(request: ModelRequest) -> int:
    images = sum(len(seen.images) for seen in request.messages)
    return (len(request.text) + len(json.dumps(request.tools))) // CHARS_PER_TOKEN + images * IMAGE_TOKENS + 1


def _with_ids(reply: Reply) -> Reply:
    calls = [
        replace(made, id=f"call_{secrets.token_hex(8)}") if made.id is None else made for made in reply.calls
    ]
    return replace(reply, calls=calls)


def _error(wire: Wire, fault: Fault) -> web.Response:
    phrase = next((status.phrase for status in HTTPStatus if status == fault.status), "Overloaded")
    body = wire.error(replace(fault, message=fault.message or phrase))
    return web.json_response(body, status=fault.status, headers=wire.error_headers(fault))


async def _after_pings(http: web.Request, wire: Wire, content: bytes, seconds: float) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": wire.content_type})
    await response.prepare(http)
    for _ in range(int(seconds / PING_INTERVAL)):
        await response.write(wire.ping)
        await asyncio.sleep(PING_INTERVAL)
    await response.write(content)
    return response


async def _cut(http: web.Request, wire: Wire, content: bytes, cut: CutStream) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": wire.content_type})
    await response.prepare(http)
    await response.write(content)
    if cut.how == "error":
        await response.write(wire.error_event(Fault(529, "Overloaded")))
    elif cut.how == "stall":
        await asyncio.Event().wait()
    elif cut.how == "drop" and http.transport:
        http.transport.close()
    return response
