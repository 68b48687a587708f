"""OpenAI's chat completions, sent without litellm's call wrapper.

For this one format litellm has nothing to translate, yet its wrapper costs many times the rest of
a step, on the event loop, and more as the conversation grows. litellm still picks the route, maps
the options and knows the prices.
"""

import asyncio
import json
import os
import weakref
from collections.abc import AsyncGenerator, Sequence
from typing import Any

import aiohttp
from pydantic_core import to_json
from yarl import URL

from agent.errors import ModelRejected
from agent.messages import Message
from agent.models.catalog import Profile
from agent.models.failures import Failure
from agent.models.prompt import Json, render, render_system, render_tools
from agent.models.transport import Connection
from agent.proxies import EnvironmentProxy
from agent.tools.base import ToolSpec

MAX_EVENT = 16 * 1024 * 1024
MAX_ERROR = 16 * 1024


def speaks_chat_completions(litellm: Any, profile: Profile, connection: Connection) -> bool:
    """False for other providers, and for the OpenAI models that litellm sends to the Responses API."""
    if profile.provider != "openai":
        return False
    route, _ = litellm.main.responses_api_bridge_check(
        profile.model,
        "openai",
        tools=render_tools([ToolSpec("any", "", {})]),
        reasoning_effort=connection.params.get("reasoning_effort"),
        api_base=connection.api_base,
    )
    return bool(route.get("mode") != "responses")


class Direct:
    def __init__(self, litellm: Any, profile: Profile, connection: Connection) -> None:
        from litellm.llms.custom_httpx.http_handler import get_ssl_configuration

        env = os.environ.get
        base = connection.api_base or litellm.api_base or env("OPENAI_BASE_URL") or env("OPENAI_API_BASE")
        self._url = _endpoint(base or "https://api.openai.com/v1")
        self._ssl = get_ssl_configuration()
        self._headers = {"content-type": "application/json"}
        if key := (connection.api_key or litellm.api_key or env("OPENAI_API_KEY", "")).strip():
            self._headers["authorization"] = f"Bearer {key}"
        if organization := env("OPENAI_ORGANIZATION") or env("OPENAI_ORG_ID"):
            self._headers["openai-organization"] = organization
        if project := env("OPENAI_PROJECT_ID"):
            self._headers["openai-project"] = project
        self._headers |= {name.lower(): value for name, value in connection.headers.items()}
        if not all(value.isascii() and value.isprintable() for value in self._headers.values()):
            raise ModelRejected(
                "The model's API key (OPENAI_API_KEY) or a header holds a line break or a character "
                "outside ASCII. Paste it again."
            )
        self._fields = _fields(litellm, profile, connection)
        self._images = profile.takes_images
        self._encoded: dict[int, bytes] = {}
        self._sessions: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, object]] = {}
        # Held from outside, or the garbage collector would reach a session before its keeper could close it.
        weakref.finalize(self, self._sessions.clear)

    async def chunks(
        self, messages: Sequence[Message], instructions: str, tools: Sequence[ToolSpec]
    ) -> AsyncGenerator[Json, None]:
        session = await self._session()
        body = self._body(messages, instructions, tools)
        try:
            async with session.post(
                self._url, data=body, headers=self._headers, ssl=self._ssl, allow_redirects=False
            ) as response:
                if response.status != 200:
                    detail = (await _read(response, MAX_ERROR)).decode(errors="replace")
                    raise Failure(detail or response.reason or "", response.status, response.headers)
                if response.content_type == "application/json":  # a server that does not stream
                    whole = _chunk(await _read(response, MAX_EVENT))
                    if not whole.get("choices"):
                        raise Failure("the answer held no reply")
                    yield whole
                    return
                finished = False
                async for line in response.content:
                    data = line[5:].strip() if line.startswith(b"data:") else b""
                    if data == b"[DONE]":
                        finished = True
                    elif data:
                        chunk = _chunk(data)
                        finished = finished or any(c.get("finish_reason") for c in chunk.get("choices") or ())
                        yield chunk
                if not finished:
                    raise Failure("the reply broke off")
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise Failure(str(error) or type(error).__name__) from None

    def _body(self, messages: Sequence[Message], instructions: str, tools: Sequence[ToolSpec]) -> bytes:
        known = self._encoded.get
        parts = [to_json(system) for system in render_system(instructions)]
        parts += [known(id(message)) or self._encode(message) for message in messages]
        fields = self._fields | ({"tools": render_tools(tools)} if tools else {})
        return b'%b,"messages":[%b]}' % (to_json(fields)[:-1], b",".join(parts))

    def _encode(self, message: Message) -> bytes:
        """A message never changes, so its encoding is kept for as long as the message lives."""
        encoded = self._encoded[id(message)] = to_json(render(message, images=self._images))
        weakref.finalize(message, self._encoded.pop, id(message), None)
        return encoded

    async def _session(self) -> aiohttp.ClientSession:
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            for ended in [other for other in list(self._sessions) if other.is_closed()]:
                self._sessions.pop(ended, None)
            keeper = _keep_session()
            self._sessions[loop] = await anext(keeper), keeper
        return self._sessions[loop][0]


async def _keep_session() -> AsyncGenerator[aiohttp.ClientSession, None]:
    """asyncio closes a generator when it is dropped or its loop ends, so a model needs no `close`."""
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=MAX_EVENT // 2,
        middlewares=[EnvironmentProxy()],
    ) as session:
        yield session


def _endpoint(base: str) -> URL:
    try:
        url = URL(base.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ModelRejected(
            "The model's API base (OPENAI_API_BASE) is not a URL. Write it like http://localhost:8000/v1."
        )
    return url.with_path(url.path.rstrip("/") + "/chat/completions", keep_query=True)


def _fields(litellm: Any, profile: Profile, connection: Connection) -> Json:
    try:
        mapped = litellm.get_optional_params(profile.model, custom_llm_provider="openai", **connection.params)
    except litellm.UnsupportedParamsError as error:
        raise ModelRejected(
            f"The model {profile.model} does not take one of the options {', '.join(connection.params)}. "
            "Leave it out, or choose another model."
        ) from error
    fields = {name: value for name, value in mapped.items() if name not in ("extra_body", "max_retries")}
    return fields | {"model": profile.model, "stream": True, "stream_options": {"include_usage": True}}


async def _read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    try:
        return await response.content.readexactly(limit)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


def _chunk(data: bytes) -> Json:
    chunk: Json = json.loads(data.decode(errors="replace"))
    if error := chunk.get("error"):
        code = error.get("code") if isinstance(error, dict) else None
        raise Failure(json.dumps(error), code if isinstance(code, int) else None)
    return chunk
