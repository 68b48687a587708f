"""Requests to GitHub over one pool of connections. Reads are retried; writes never are."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, Protocol, TypeVar

import httpx
from githubkit import GitHubCore
from githubkit.exception import RateLimitExceeded, RequestError, RequestFailed

from github_ops import retries
from github_ops.errors import (
    BadCredentials,
    GitHubError,
    NotFound,
    RateLimited,
    Refused,
    Unavailable,
    Uncertain,
)

MAX_PAGES = 1000
_NEVER_SENT = (
    httpx.ConnectError,
    httpx.ConnectTimeout,
    httpx.PoolTimeout,
    httpx.ProxyError,
    httpx.UnsupportedProtocol,
)


T = TypeVar("T")


class Credential(Protocol):
    """A `Token`, which sends a request again if GitHub refused it only because of the token's age."""

    @property
    def secret(self) -> str: ...

    async def call(self, request: Callable[[], Awaitable[T]]) -> T: ...


Bearer = str | Credential


class Rejected(Refused):
    """A 4xx answer, for the caller to turn into something more exact."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"GitHub refused the request ({status}): {detail}")
        self.status = status
        self.detail = detail


class _PooledGitHub(GitHubCore):  # type: ignore[misc]
    """githubkit shares a client only within one task's context, and otherwise makes one per request."""

    pool: httpx.AsyncClient

    @asynccontextmanager
    async def get_async_client(self) -> AsyncIterator[httpx.AsyncClient]:
        yield self.pool


class Api:
    def __init__(self, url: str) -> None:
        self.url = url.strip().rstrip("/")
        self._github = _PooledGitHub(base_url=self.url, auto_retry=False, http_cache=False)
        self._github.pool = httpx.AsyncClient(
            base_url=self.url,
            headers={
                "Accept": "application/vnd.github+json",
                "User-Agent": "sayso",
                "X-GitHub-Api-Version": "2022-11-28",  # the one that Enterprise Server knows too
            },
            timeout=httpx.Timeout(30, connect=10),
            follow_redirects=True,
        )

    async def aclose(self) -> None:
        await self._github.pool.aclose()

    async def get(self, path: str, bearer: Bearer, **params: str | int) -> Any:
        return _json(await self.repeatable("GET", path, bearer, params=params or None))

    async def pages(
        self, path: str, bearer: Bearer, key: str | None = None, **params: str | int
    ) -> AsyncIterator[Any]:
        """Every item of a list, which is the answer itself or its field `key`."""
        query: Mapping[str, str | int] | None = {"per_page": 100, **params}
        for _ in range(MAX_PAGES):
            response = await self.repeatable("GET", path, bearer, params=query)
            for item in _json(response)[key] if key else _json(response):
                yield item
            if "next" not in response.links:
                return
            # Only the query is taken from the link, so that the token goes to no other address.
            query = dict(httpx.URL(response.links["next"]["url"]).params)
        raise Refused(f"GitHub's list at {path} is over {MAX_PAGES} pages long. Ask for a shorter period.")

    async def tail(self, path: str, bearer: Bearer, size: int, give_up_after: int) -> bytes:
        """The last `size` bytes of a download, or of its first `give_up_after` bytes."""
        response = await self.repeatable("GET", path, bearer, stream=True)
        kept, seen = bytearray(), 0
        try:
            async for piece in response.aiter_bytes():
                kept += piece
                del kept[:-size]
                seen += len(piece)
                if seen >= give_up_after:
                    break
        except httpx.HTTPError:
            raise Unavailable("A download from GitHub broke off. Try again.") from None
        finally:
            await response.aclose()
        return bytes(kept)

    async def post(self, path: str, bearer: Bearer | None, body: Mapping[str, Any]) -> Any:
        """A POST that does no harm when it is repeated."""
        return _json(await self.repeatable("POST", path, bearer, json=body))

    async def write(
        self, path: str, bearer: Bearer | None, body: Mapping[str, Any] | None, method: str = "POST"
    ) -> Any:
        """A request that is never repeated if it may have had an effect. An empty answer gives None."""
        response = await self.send(method, path, bearer, Uncertain, json=body)
        return _json(response, Uncertain) if response.content else None

    async def repeatable(
        self, method: str, path: str, bearer: Bearer | None, **options: Any
    ) -> httpx.Response:
        return await retries.after_outages()(self.send, method, path, bearer, Unavailable, **options)

    async def send(
        self, method: str, path: str, bearer: Bearer | None, unanswered: type[GitHubError], **options: Any
    ) -> httpx.Response:
        """One request. `unanswered` is the error to raise if it was sent and no clear answer came."""
        if bearer is None or isinstance(bearer, str):
            return await self._send(method, path, bearer, unanswered, **options)
        token = bearer

        async def request() -> httpx.Response:
            return await self._send(method, path, token.secret, unanswered, **options)

        return await token.call(request)

    async def _send(
        self, method: str, path: str, bearer: str | None, unanswered: type[GitHubError], **options: Any
    ) -> httpx.Response:
        headers = {"Authorization": f"Bearer {bearer}"} if bearer else {"Accept": "application/json"}
        headers |= options.pop("headers", {})
        try:
            answer = await self._github.arequest(method, path, headers=headers, **options)
        except RateLimitExceeded as limit:
            error: GitHubError = RateLimited(limit.retry_after.total_seconds())
        except RequestFailed as failure:
            error = _explain(failure.response.raw_response, unanswered)
        except RequestError as failure:
            cause = type(failure.exc).__name__
            if isinstance(failure.exc, _NEVER_SENT):
                fix = _way_there(failure.exc)
                error = Unavailable(f"GitHub could not be reached at {self.url} ({cause}). {fix}")
            else:
                error = unanswered(f"GitHub's answer was lost ({cause}). {_advice(unanswered)}")
        else:
            response: httpx.Response = answer.raw_response
            return response
        # Raised out here so that it is not chained to an exception that holds the request's headers.
        raise error


def _way_there(failure: Exception) -> str:
    if isinstance(failure, httpx.ProxyError):
        return f"Check HTTPS_PROXY, which answered {failure}."
    if "CERTIFICATE_VERIFY_FAILED" in str(failure):
        return "Set SSL_CERT_FILE to the file of the authority that signed its certificate."
    return "Check the address, the network and any HTTPS_PROXY."


def _advice(kind: type[GitHubError]) -> str:
    return "The change may have been made: look before repeating it." if kind is Uncertain else "Try again."


def _json(response: httpx.Response, failure: type[GitHubError] = Unavailable) -> Any:
    try:
        return response.json()
    except ValueError:
        raise failure(
            f"The answer from {response.url.host} is not JSON. Check that GITHUB_API_URL is the API's "
            "address, which on Enterprise Server ends in /api/v3."
        ) from None


def _explain(response: httpx.Response, unanswered: type[GitHubError]) -> GitHubError:
    status, detail = response.status_code, _detail(response)
    if status >= 500:
        return unanswered(f"GitHub failed with status {status}. {_advice(unanswered)}")
    if status == 429 or (status == 403 and "rate limit" in detail.lower()):
        return RateLimited(60)
    if status == 401:
        return BadCredentials(
            f"GitHub did not accept the App's credentials ({detail}). Check GITHUB_APP_ID, "
            "GITHUB_APP_PRIVATE_KEY and this machine's clock."
        )
    if status == 404:
        return NotFound(f"GitHub has nothing at {response.url.path}. It may have been deleted or renamed.")
    return Rejected(status, detail)


def _detail(response: httpx.Response) -> str:
    try:
        body = response.json()
        parts = [body["message"]]
        for item in body.get("errors", ()):
            is_text = isinstance(item, str)
            parts.append(item if is_text else item.get("message") or f"{item['field']} is {item['code']}")
        return "; ".join(parts)[:500]
    except (ValueError, KeyError, TypeError, AttributeError):
        return response.reason_phrase
