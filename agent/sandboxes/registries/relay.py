"""The registry relay. It answers in a registry's place, passes on reads of packages, and adds the credential.

A registry keeps its real address inside the sandbox, so index pages and lock files need no rewriting. For
https, the relay shows a certificate from an authority of its own, which only the sandbox trusts.
"""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from functools import cached_property, partial

import aiohttp
from aiohttp import web
from yarl import URL

from agent.proxies import EnvironmentProxy, diagnose
from agent.sandboxes.egress.addresses import is_public, literal
from agent.sandboxes.egress.certificates import Authority, host_certificates
from agent.sandboxes.egress.proxy import system_resolver
from agent.sandboxes.egress.relay import Streams
from agent.sandboxes.registries.registry import Registry, canonical_host

REQUEST_HEADERS = ("Accept", "If-None-Match", "If-Modified-Since", "User-Agent")
RESPONSE_HEADERS = ("Content-Type", "ETag", "Last-Modified", "Cache-Control", "Retry-After")
REDIRECTS = (301, 302, 303, 307, 308)
MAX_REDIRECTS = 5
TIMEOUT = aiohttp.ClientTimeout(total=None, connect=30, sock_read=300)


class RegistryRelay:
    """Give it to an `EgressProxy`. If `registries` is a function, it is asked for each request."""

    def __init__(
        self,
        registries: Sequence[Registry] | Callable[[], Sequence[Registry]],
        authority: Authority | None = None,
    ) -> None:
        self._registries = registries
        self.authority = authority or Authority()

    @property
    def registries(self) -> Sequence[Registry]:
        return self._registries() if callable(self._registries) else self._registries

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        return ssl.create_default_context(cadata="".join(host_certificates()))

    def serves(self, host: str, port: int) -> bool:
        return bool(self._at(host, port))

    @contextlib.asynccontextmanager
    async def connect(self, host: str, port: int) -> AsyncIterator[Streams]:
        """A connection to the relay, which takes the place of one to that host."""
        tls = any(registry.tls for registry in self._at(host, port))
        ours, theirs = socket.socketpair()
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._trust if tls else True),
            timeout=TIMEOUT,
            middlewares=[EnvironmentProxy()],
            cookie_jar=aiohttp.DummyCookieJar(),
        ) as http:
            server = web.Server(
                partial(self._answer, http, host, port), access_log=None, handler_cancellation=True
            )
            accepting = asyncio.create_task(
                asyncio.get_running_loop().connect_accepted_socket(
                    server, theirs, ssl=self.authority.context_for(host) if tls else None
                )
            )
            try:
                reader, writer = await asyncio.open_connection(sock=ours)
                with contextlib.closing(writer):
                    yield reader, writer
            finally:
                accepting.cancel()
                await asyncio.gather(accepting, return_exceptions=True)  # such as a failed handshake
                await server.shutdown(0.1)

    def _at(self, host: str, port: int) -> list[Registry]:
        return [each for each in self.registries if each.address == (canonical_host(host), port)]

    def _owner(self, host: str, port: int, path: str) -> Registry | None:
        """The registry whose package this is. Where several fit, the one with the closest address."""
        fitting = [each for each in self._at(host, port) if each.is_page(path) or each.is_file(path)]
        return max(fitting, key=lambda each: _common_folders(URL(each.url).path, path), default=None)

    async def _answer(
        self, http: aiohttp.ClientSession, host: str, port: int, request: web.BaseRequest
    ) -> web.StreamResponse:
        if request.method not in ("GET", "HEAD"):
            return _refusal(405, "only reads. Nothing can be published or changed through it")
        path = request.rel_url.raw_path
        if (registry := self._owner(host, port, path)) is None:
            return _refusal(404, "passes on only packages and their index pages")
        query = "" if registry.is_page(path) else request.rel_url.raw_query_string  # a file's may be signed
        url = URL(f"{URL(registry.url).origin()}{path}{'?' * bool(query)}{query}", encoded=True)
        try:
            return await self._fetch(http, registry, url, request)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            return _refusal(502, f"cannot reach {registry.url}. {diagnose(error)}".rstrip(". "))

    async def _fetch(
        self, http: aiohttp.ClientSession, registry: Registry, url: URL, request: web.BaseRequest
    ) -> web.StreamResponse:
        headers = {name: request.headers[name] for name in REQUEST_HEADERS if name in request.headers}
        is_page = registry.is_page(url.raw_path)
        if not is_page:
            headers["Accept-Encoding"] = "identity"  # a file must arrive byte for byte
        home = URL(registry.url).origin()
        for _ in range(MAX_REDIRECTS):
            login = {"Authorization": registry.authorization} if registry.authorization else {}
            async with http.request(
                request.method,
                url,
                headers=headers | (login if url.origin() == home else {}),
                allow_redirects=False,
                auto_decompress=is_page,
            ) as answer:
                if answer.status not in REDIRECTS:
                    return await _pass_on(answer, registry, request)
                url = url.join(URL(answer.headers.get("Location", ""), encoded=True)).with_user(None)
            # The client follows it if the relay serves it, since links are relative to a page's address.
            # It also gets one to a private address, to which the proxy's rules then apply.
            if self._owner(url.host or "", url.port or 0, url.raw_path) or not (
                url.origin() == home or await _is_public(url)
            ):
                return web.Response(status=302, headers={"Location": _hidden(str(url), registry)})
        return _refusal(502, f"was redirected more than {MAX_REDIRECTS} times by {registry.url}")


async def _pass_on(
    answer: aiohttp.ClientResponse, registry: Registry, request: web.BaseRequest
) -> web.StreamResponse:
    # An error's own text is dropped, because servers quote the credential that they refuse.
    if answer.status in (401, 403):
        fix = "An operator can check its credential in sayso.toml"
        return _refusal(403, f"was refused by {registry.url} with {answer.status}. {fix}")
    if answer.status >= 400:
        return _refusal(answer.status, f"got {answer.status} from {registry.url}")
    headers = {n: _hidden(answer.headers[n], registry) for n in RESPONSE_HEADERS if n in answer.headers}
    response = web.StreamResponse(status=answer.status, headers=headers)
    if "Content-Encoding" not in answer.headers:
        response.content_length = answer.content_length
    replacements = {secret: b"x" * len(secret) for secret in registry.secrets}
    if request.path.endswith("/config.json"):  # or Cargo would ask for a token of its own
        replacements[b'"auth-required"'] = b'"auth-by-relay"'
    await response.prepare(request)
    try:
        async for piece in _replaced(answer.content.iter_any(), replacements):
            await response.write(piece)
    except (aiohttp.ClientError, TimeoutError, ConnectionError):
        if request.transport:  # an orderly end would pass half a file off as the whole
            request.transport.abort()
    return response


async def _replaced(pieces: AsyncIterator[bytes], replacements: dict[bytes, bytes]) -> AsyncIterator[bytes]:
    """Holds back enough of each piece to find a text that is split between two."""
    held, overlap = b"", max(map(len, replacements), default=0)
    async for piece in pieces:
        held += piece
        for old, new in replacements.items():
            held = held.replace(old, new)
        if (ready := len(held) - overlap) > 0:
            yield held[:ready]
            held = held[ready:]
    if held:
        yield held


def _hidden(text: str, registry: Registry) -> str:
    for secret in registry.secrets:
        text = text.replace(secret.decode(), "x")
    return text


def _common_folders(first: str, second: str) -> int:
    pairs = list(zip(first.split("/"), second.split("/"), strict=False))
    return next((count for count, (a, b) in enumerate(pairs) if a != b), len(pairs))


async def _is_public(url: URL) -> bool:
    try:
        found = await system_resolver(url.host or "", url.port or 0)
    except OSError:  # behind a company's proxy, often only that proxy can resolve outside names
        return "." in (url.host or "")
    return all((address := literal(text)) and is_public(address) for text in found)


def _refusal(status: int, reason: str) -> web.Response:
    return web.Response(status=status, text=f"Sayso's registry relay {reason}.\n")
