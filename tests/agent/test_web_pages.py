"""Every name resolves, by the test's own resolver, to the test's own server on loopback."""

import gzip

import pytest
from aiohttp import web
from yarl import URL

from agent.errors import ToolError
from agent.web_pages import MAX_BYTES, RedirectNotAllowed, fetch_page, parse_url
from bot.demo.standins.loopback import serving

HTML = """<html><head><meta charset="windows-1252"><script>track()</script><style>p {}</style></head><body>
<nav>Home | Blog</nav><main><h1>Café</h1><p>Call <code>do_it()</code>, see <a href="../more">more</a>.</p>
<p hidden>Unseen</p><pre>a  = 1
b = 2</pre></main><footer>Legal</footer></body></html>"""


class Site:
    def __init__(self):
        self.pages, self.heard, self.attempts = {}, [], []
        self.allowed, self.listed = {"docs.test"}, True

    async def answer(self, request):
        self.heard.append((request.method, request.url.host, request.path, dict(request.cookies)))
        return web.Response(**self.pages.get(request.path, {"status": 404}))

    def redirect(self, path, to):
        self.pages[path] = {"status": 302, "headers": {"Location": to, "Set-Cookie": "id=1"}}

    async def resolve(self, host, port):
        return ["127.0.0.1"]

    async def fetch(self, path):
        return await fetch_page(
            parse_url(f"http://docs.test:{self.port}{path}"),
            lambda host, port: host in self.allowed,
            allow_private=lambda address, port: self.listed and port == self.port,
            on_attempt=self.attempts.append,
            resolver=self.resolve,
        )


@pytest.fixture
async def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("NO_PROXY", "*")
    site, app = Site(), web.Application()
    app.router.add_route("*", "/{path:.*}", site.answer)
    async with serving(app) as url:
        site.port = URL(url).port
        yield site


async def test_a_page_arrives_as_its_content_alone_in_its_own_encoding(site):
    site.pages["/guide/a"] = {"body": HTML.encode("cp1252"), "content_type": "text/html"}
    site.pages["/notes"] = {"body": "naïve\r\n<b>".encode("utf-16"), "content_type": "text/plain"}
    assert (await site.fetch("/guide/a#top")).text == (
        f"# Café\n\nCall `do_it()`, see [more](http://docs.test:{site.port}/more).\n\n```\na  = 1\nb = 2\n```"
    )
    assert (await site.fetch("/notes")).text == "naïve\n<b>"


async def test_the_rules_apply_again_at_each_redirect(site):
    other = f"http://other.test:{site.port}/end"
    site.redirect("/old", "/new")
    site.redirect("/new", other)
    site.pages["/end"] = {"text": "Here"}
    with pytest.raises(RedirectNotAllowed, match=other):
        await site.fetch("/old")
    assert site.heard == [("GET", "docs.test", "/old", {}), ("GET", "docs.test", "/new", {})]
    site.allowed.add("other.test")
    page = await site.fetch("/old")
    assert (page.url, page.text) == (other, "Here")
    assert [attempt.host for attempt in site.attempts[-3:]] == ["docs.test", "docs.test", "other.test"]


async def test_a_host_that_is_not_allowed_or_resolves_to_a_private_address_is_not_reached(site):
    site.listed = False
    with pytest.raises(ToolError, match="private or local address"):
        await site.fetch("/")
    site.listed, site.allowed = True, set()
    with pytest.raises(ToolError, match="not an allowed host"):
        await site.fetch("/")
    assert site.heard == []


async def test_what_cannot_be_read_as_text_is_refused_with_its_reason(site):
    site.redirect("/loop", "/loop")
    site.redirect("/mail", "mailto:someone@example.test")
    zipped = {"Content-Encoding": "gzip", "Content-Type": "text/plain"}
    site.pages["/large"] = {"body": gzip.compress(b"a" * (MAX_BYTES + 1)), "headers": zipped}
    site.pages["/pdf"] = {"body": b"%PDF", "content_type": "application/pdf"}
    site.pages["/deep"] = {"text": "<div>" * 2000, "content_type": "text/html"}
    for path, reason in {
        "/loop": "10 redirects",
        "/mail": "not a web address",
        "/large": "over 3 MB",
        "/pdf": "application/pdf, not text",
        "/deep": "nested too deeply",
        "/gone": "status 404",
    }.items():
        with pytest.raises(ToolError, match=reason):
            await site.fetch(path)


@pytest.mark.parametrize(
    "text", ["docs.test/a", "ftp://docs.test", "https://", "https://a:b@docs.test", "http://docs.test:x", ""]
)
def test_only_a_plain_web_address_is_taken(text):
    with pytest.raises(ToolError):
        parse_url(text)
