"""Lets a program in a sandbox call one model API, while the key stays on the host.

Requests travel over a process's input and output, so this works in every sandbox and needs no network there.
"""

import asyncio
import base64
import json
import re
import secrets
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

import aiohttp

from agent.proxies import EnvironmentProxy
from agent.remote.cli.lines import JsonLines
from agent.remote.errors import CliError
from agent.sandboxes.base import Sandbox

ROUTES = re.compile(
    r"(POST /v1/(messages(/count_tokens)?|responses(/compact)?)|GET /v1/models)(\?[\w=&.-]*)?", re.A
)
REQUEST_HEADERS = re.compile(
    r"accept|content-(type|encoding)|user-agent|anthropic-(version|beta)|openai-beta"
)
ANSWER_HEADERS = ("Content-Type", "Retry-After", "X-Should-Retry")
MAX_REQUESTS = 16
NOTICE_SECONDS = 2.0
TIMEOUT = aiohttp.ClientTimeout(total=None, connect=30, sock_read=600)


@dataclass(frozen=True)
class Endpoint:
    """A model API. `url` has no `/v1`, and `headers` hold the credentials."""

    url: str
    headers: Mapping[str, str] = field(repr=False)


class ModelRelay:
    """Inside the sandbox the API is at `url`, and takes `placeholder`, which is worthless anywhere else."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.url = ""
        self.placeholder = f"relay-{secrets.token_hex(16)}"
        self.refusal: tuple[int, str] | None = None  # the API's latest answer, if that was an error
        self._endpoint = endpoint
        self._lines: JsonLines | None = None
        self._serving: asyncio.Task[None] | None = None

    @property
    def alive(self) -> bool:
        """False too once something in the sandbox has killed its end."""
        return self._serving is not None and not self._serving.done()

    async def open(self, sandbox: Sandbox) -> None:
        source = resources.files("agent.remote.cli").joinpath("relay_listener.py").read_text()
        self._lines = lines = JsonLines(await sandbox.spawn(f"python3 -I -S -c {shlex.quote(source)}"))
        if not isinstance(port := (await lines.receive() or {}).get("port"), int):
            raise CliError(
                f"The model relay did not start in the sandbox ({await lines.ending()}). "
                "It needs python3, version 3.7 or later, on the sandbox's PATH."
            )
        self.url = f"http://127.0.0.1:{port}"
        self._serving = asyncio.create_task(self._serve(lines))

    async def last_refusal(self) -> tuple[int, str] | None:
        """Waits a moment if there is none, since a program in the sandbox hears of the relay's end first."""
        if self._serving and not self.refusal:
            await asyncio.wait([self._serving], timeout=NOTICE_SECONDS)
        return self.refusal

    async def close(self) -> None:
        if self._serving:
            self._serving.cancel()
            await asyncio.gather(self._serving, return_exceptions=True)
        if self._lines:
            await self._lines.close()

    async def _serve(self, lines: JsonLines) -> None:
        running: dict[Any, asyncio.Task[None]] = {}
        async with (
            aiohttp.ClientSession(timeout=TIMEOUT, middlewares=[EnvironmentProxy()]) as http,
            asyncio.TaskGroup() as group,
        ):
            while request := await lines.receive():
                running = {id: task for id, task in running.items() if not task.done()}
                if earlier := running.get(request["id"]):  # its caller has gone
                    earlier.cancel()
                elif len(running) >= MAX_REQUESTS:
                    await _refuse(lines, request["id"], 429, f"The relay takes {MAX_REQUESTS} calls at once.")
                elif "path" in request:
                    running[request["id"]] = group.create_task(self._pass(http, lines, request))
        self.refusal = 502, "the relay's process in the sandbox has ended; the next prompt starts another"

    async def _pass(self, http: aiohttp.ClientSession, lines: JsonLines, request: dict[str, Any]) -> None:
        id, headers = request["id"], {name.lower(): value for name, value in request["headers"].items()}
        if self.placeholder not in (headers.get("authorization", "")[7:], headers.get("x-api-key")):
            return await _refuse(lines, id, 401, "The relay takes only the key that it gave this agent.")
        if not ROUTES.fullmatch(f"{request['method']} {request['path']}"):
            return await _refuse(lines, id, 404, "The relay passes on only model calls.")
        passed = {name: value for name, value in headers.items() if REQUEST_HEADERS.fullmatch(name)}
        try:
            answer = await http.request(
                request["method"],
                self._endpoint.url + request["path"],
                headers={**passed, **self._endpoint.headers},
                data=base64.b64decode(request["body"]) or None,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            self.refusal = 502, f"{self._endpoint.url} could not be reached: {self._masked(str(error))}"
            return await _refuse(lines, id, *self.refusal)
        ending = "cut"
        async with answer:
            kept = {name: answer.headers[name] for name in ANSWER_HEADERS if name in answer.headers}
            if answer.status in (401, 403):  # or Claude Code tries the same key for minutes
                kept["X-Should-Retry"] = "false"
            await lines.send({"id": id, "status": answer.status, "headers": kept})
            with suppress(aiohttp.ClientError, TimeoutError):
                await self._copy(answer, lines, id)
                ending = "whole"
        return await lines.send({"id": id, "end": ending})

    async def _copy(self, answer: aiohttp.ClientResponse, lines: JsonLines, id: int) -> None:
        if answer.status >= 300:  # providers echo a key that they refuse
            self.refusal = answer.status, self._masked(await answer.text(errors="replace")) or "no reason"
            await lines.send({"id": id, "data": base64.b64encode(self.refusal[1].encode()).decode()})
        else:
            self.refusal = None
            async for piece in answer.content.iter_any():
                await lines.send({"id": id, "data": base64.b64encode(piece).decode()})

    def _masked(self, text: str) -> str:
        for value in self._endpoint.headers.values():
            text = text.replace(value.removeprefix("Bearer "), "[hidden]")
        return text


async def _refuse(lines: JsonLines, id: int, status: int, message: str) -> None:
    body = json.dumps({"type": "error", "error": {"type": "relay_error", "message": message}})
    await lines.send({"id": id, "status": status, "headers": {"Content-Type": "application/json"}})
    await lines.send({"id": id, "data": base64.b64encode(body.encode()).decode()})
    await lines.send({"id": id, "end": "whole"})
