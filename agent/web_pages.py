"""A web page as text. It is fetched on the host, through the proxy that checks a sandbox's connections."""

import asyncio
import contextlib
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass

import aiohttp
import webencodings
from bs4 import BeautifulSoup
from markdownify import MarkdownConverter
from yarl import URL

from agent.errors import ToolError
from agent.sandboxes.egress.proxy import Attempt, EgressProxy, Resolver, Rule, never, system_resolver

MAX_BYTES = 3 * 1024 * 1024
MAX_REDIRECTS = 10
MAX_URL = 2000
TIMEOUT = 45.0
_HEADERS = {"User-Agent": "sayso", "Accept": "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.1"}
_TEXT_TYPE = re.compile(r"text/.*|application/(.*\+)?(json|xml|javascript|x-yaml|yaml|toml|x-sh)")
_NOT_CONTENT = "script, style, noscript, template, svg, nav, footer, [hidden], [aria-hidden=true]"


@dataclass(frozen=True)
class Page:
    """`url` is where the last redirect led. HTML is given as Markdown."""

    url: str
    text: str


class RedirectNotAllowed(ToolError):
    def __init__(self, url: URL) -> None:
        super().__init__(f"It redirects to {url}, on a host that is not allowed. Fetch that address to ask.")


def parse_url(text: str) -> URL:
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.raw_host:
        raise ToolError(f"{text[:100]!r} is not a web address. Write it in full, with https:// or http://.")
    if url.user is not None or url.password is not None:
        raise ToolError("An address with a user name or password is not fetched. Leave them out.")
    if len(str(url)) > MAX_URL:
        raise ToolError(f"An address may have {MAX_URL:,} characters at most.")
    return url.with_fragment(None)


async def fetch_page(
    url: URL,
    allow: Rule,
    *,
    allow_private: Rule = never,
    on_attempt: Callable[[Attempt], None] | None = None,
    resolver: Resolver = system_resolver,
) -> Page:
    """By GET, with no cookies. The arguments are `EgressProxy`'s, and apply again at each redirect."""
    refused: list[Attempt] = []

    def note(attempt: Attempt) -> None:
        if not attempt.allowed:
            refused.append(attempt)
        if on_attempt:
            on_attempt(attempt)

    proxy = EgressProxy(allow, allow_private=allow_private, on_attempt=note, resolver=resolver)
    tls = await asyncio.to_thread(ssl.create_default_context)
    with contextlib.closing(await asyncio.start_server(proxy.serve, "127.0.0.1", 0)) as server:
        session = aiohttp.ClientSession(
            proxy=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}",
            connector=aiohttp.TCPConnector(ssl=tls),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=_HEADERS,
        )
        try:
            async with session, asyncio.timeout(TIMEOUT):
                return await _follow(session, url, allow)
        except TimeoutError:
            raise ToolError(f"{url} did not arrive within {TIMEOUT:.0f} seconds.") from None
        except (ToolError, aiohttp.ClientError) as error:
            if refused:
                raise ToolError(f"{refused[-1].host} may not be reached: {refused[-1].reason}.") from None
            raise error if isinstance(error, ToolError) else _unreachable(url, error) from None


async def _follow(session: aiohttp.ClientSession, url: URL, allow: Rule) -> Page:
    for _ in range(MAX_REDIRECTS + 1):
        async with session.get(url, allow_redirects=False) as response:
            if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
                return await _read(url, response)
            try:
                url = parse_url(str(url.join(URL(response.headers["Location"]))))
            except ValueError:
                raise ToolError(f"{url} redirects to something that is not an address.") from None
        if not allow((url.raw_host or "").removesuffix("."), url.port or 0):
            raise RedirectNotAllowed(url)
    raise ToolError(f"{url} was reached after {MAX_REDIRECTS} redirects, which is the limit.")


async def _read(url: URL, response: aiohttp.ClientResponse) -> Page:
    if not response.ok:
        raise ToolError(f"{url} answered with status {response.status}.")
    if not _TEXT_TYPE.fullmatch(response.content_type):
        raise ToolError(f"{url} is {response.content_type[:80]}, not text. Download it with a command.")
    data = bytearray()
    async for piece in response.content.iter_chunked(1 << 16):
        data += piece
        if len(data) > MAX_BYTES:
            raise ToolError(f"{url} is over {MAX_BYTES >> 20} MB. Download it with a command.")
    if response.content_type in ("text/html", "application/xhtml+xml"):
        text = await asyncio.to_thread(_markdown, bytes(data), response.charset, url)
    else:
        text = webencodings.decode(bytes(data), webencodings.lookup(response.charset or "") or "utf-8")[0]
    return Page(str(url), text.replace("\r\n", "\n").replace("\0", "").strip())


def _markdown(html: bytes, charset: str | None, url: URL) -> str:
    soup = BeautifulSoup(html, "html.parser", from_encoding=charset)
    for element in soup.select(_NOT_CONTENT):
        element.extract()
    for link in soup.select("a[href]"):
        with contextlib.suppress(ValueError):
            link["href"] = str(url.join(URL(str(link["href"]))))
    converter = MarkdownConverter(
        heading_style="ATX", strip=["img"], escape_underscores=False, escape_asterisks=False
    )
    try:
        text = converter.convert_soup(soup.main or soup)
    except RecursionError:
        raise ToolError(f"{url} is nested too deeply to read. Download it with a command.") from None
    return re.sub(r"\n{3,}", "\n\n", text)


def _unreachable(url: URL, error: aiohttp.ClientError) -> ToolError:
    if isinstance(error, aiohttp.ClientSSLError):
        return ToolError(f"{url} could not be fetched: its certificate or TLS set-up is not trusted.")
    return ToolError(f"{url} could not be fetched: its host is unknown, does not answer, or broke off.")
