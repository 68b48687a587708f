"""Requests and WebSockets to one Coder deployment, with its refusals turned into typed errors."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential
from yarl import URL

from agent.coder.errors import BadToken, BudgetSpent, CoderError, NotConfigured, Unreachable
from agent.proxies import EnvironmentProxy

HEARTBEAT = 30.0
MAX_FRAME = 64 * 1024 * 1024


class Coder:
    """A deployment and a user's token. It keeps no connection open, so there is nothing to close."""

    def __init__(self, url: str | None = None, token: str | None = None, *, timeout: float = 30.0) -> None:
        self.url = _deployment(os.environ.get("CODER_URL", "") if url is None else url)
        self.token = _token(os.environ.get("CODER_SESSION_TOKEN", "") if token is None else token)
        self.timeout = timeout

    def __repr__(self) -> str:
        return f"Coder({self.url!r})"

    async def me(self) -> dict[str, Any]:
        """The token's user: the cheapest check that the address and the token are right."""
        user: dict[str, Any] = await self.get("/users/me")
        return user

    async def token_is_bad(self) -> bool:
        """For telling a bad token from the other causes of a 403."""
        try:
            await self.me()
        except CoderError as error:
            return isinstance(error, BadToken)
        return False

    @retry(
        retry=retry_if_exception_type(Unreachable),
        stop=stop_after_attempt(3),
        wait=wait_exponential(multiplier=0.2, exp_base=5),
        reraise=True,
    )
    async def get(self, path: str, **query: str | int) -> Any:
        """Reads below `/api/v2`, trying again after a transient failure."""
        return await self.send("GET", path, query=query)

    async def send(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | bytes | None = None,
        *,
        query: Mapping[str, str | int] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """One request, never repeated: a second POST would be a second build or a second turn."""
        content: dict[str, Any] = {"data" if isinstance(body, bytes) else "json": body}
        async with self._session() as session, self._in_time():
            response = await session.request(method, self._at(path), params=query, headers=headers, **content)
            answer = await response.read()
        try:
            return json.loads(answer) if answer else None
        except ValueError:
            raise CoderError(
                f"{self.url} did not answer {path} with JSON. Check that CODER_URL is the deployment's "
                "own address, with no sign-in page in front of it."
            ) from None

    @asynccontextmanager
    async def socket(self, path: str, **query: str | int) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        async with self._session() as session:
            async with self._in_time():
                socket = await session.ws_connect(
                    self._at(path), params=query, heartbeat=HEARTBEAT, max_msg_size=MAX_FRAME
                )
            async with socket:
                yield socket

    def bad_token(self, status: int) -> BadToken:
        return BadToken(
            f"{self.url} does not accept the token: it is wrong, expired or revoked. "
            "Make one with `coder tokens create` and set CODER_SESSION_TOKEN to it.",
            status=status,
        )

    def _at(self, path: str) -> str:
        return f"{self.url}/api/v2{path}"

    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            headers={"Coder-Session-Token": self.token}, middlewares=(self._checked, EnvironmentProxy())
        )

    @asynccontextmanager
    async def _in_time(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self.timeout):
                yield
        except (TimeoutError, aiohttp.ClientError) as error:
            cause = str(error) or f"no answer in {self.timeout:g} s"
            raise Unreachable(
                f"Could not reach Coder at {self.url}: {cause}. Check CODER_URL and the network."
            ) from None  # aiohttp's errors carry the request's headers, and so the token

    async def _checked(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Runs for each hop of a request, so the token follows no redirect to another origin."""
        if _origin(request.url) != _origin(URL(self.url)):
            raise CoderError(
                f"{self.url} redirects to {request.url.origin()}, and the token is not sent there. "
                "If that is your deployment, set CODER_URL to it."
            )
        response = await handler(request)
        if response.status < 400:
            return response
        if response.status == 401:
            raise self.bad_token(401)
        said = _explanation(await response.text(errors="replace")).replace(self.token, "[token]")
        if response.status in (402, 403, 409) and is_about_budget(said):
            raise budget_spent(said, response.status)
        message = f"Coder answered {request.method} {request.url.path} with {response.status}: {said}"
        if response.status in (429, 502, 503, 504):
            raise Unreachable(f"{message} Try again shortly.", status=response.status)
        raise CoderError(message, status=response.status)


def is_about_budget(text: str) -> bool:
    return any(words in text.lower().replace("_", " ") for words in ("budget", "usage limit"))


def budget_spent(said: str, status: int | None) -> BudgetSpent:
    return BudgetSpent(
        f"Your AI budget on Coder is spent ({said.rstrip('.')}). "
        "Wait for the next period, or ask a Coder administrator to raise it.",
        status=status,
    )


def _explanation(body: str) -> str:
    try:
        error = json.loads(body)
        fields = [f"{item['field']}: {item['detail']}" for item in error.get("validations") or ()]
        return " ".join(filter(None, [error["message"], error.get("detail"), *fields]))
    except (ValueError, KeyError, TypeError, AttributeError):
        return " ".join(body.split())[:300]


def _origin(url: URL) -> tuple[bool, str | None, int | None]:
    return url.scheme in ("https", "wss"), url.host, url.port


def _deployment(text: str) -> str:
    text = text.strip()
    try:
        url = URL(text if "://" in text else f"https://{text}")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or " " in text or url.user or url.query_string:
        cause = "is not a plain http(s) address" if text else "is not set"
        raise NotConfigured(f"CODER_URL {cause}. Set it to your deployment, like https://coder.example.com.")
    return str(url.with_fragment(None)).rstrip("/").removesuffix("/api/v2")


def _token(text: str) -> str:
    token = text.strip()
    if not token or not all("!" <= character <= "~" for character in token):
        cause = "has characters that no token has" if token else "is not set"
        raise NotConfigured(f"CODER_SESSION_TOKEN {cause}. Set it to the output of `coder tokens create`.")
    return token
