import gzip

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from bot.chat.files import safe_name
from bot.errors import SaysoError
from bot.slack.downloads import download

PAGE = b"<!DOCTYPE html><html>Sign in</html>"


@pytest.fixture
async def elsewhere():
    async def record(request):
        server.requests.append(request)
        return web.Response(body=b"not Slack")

    async with RawTestServer(record) as server:
        server.requests = []
        yield server


@pytest.fixture
async def fetch(elsewhere):
    async def answer(request):
        redirects = {"/moved": "/csv", "/login": "/page", "/loop": "/loop", "/away": elsewhere.make_url("/")}
        if request.path in redirects:
            raise web.HTTPFound(redirects[request.path])
        if request.path == "/page" or request.headers.get("Authorization") != "Bearer sample":
            return web.Response(body=PAGE, content_type="text/html")
        if request.path == "/bomb":
            return web.Response(body=gzip.compress(bytes(100_000)), headers={"Content-Encoding": "gzip"})
        if request.path == "/cut":
            request.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\na,b")
            request.transport.close()
        return web.Response(body=b"a,b", status=int(request.query.get("status", 200)))

    async with RawTestServer(answer) as slack, aiohttp.ClientSession() as session:

        async def fetch(path, **fields):
            file = {"name": "sales.csv", "size": 3, "url_private_download": str(slack.make_url(path))}
            api_url = str(slack.make_url("/api/"))
            return await download(session, file | fields, token="sample", api_url=api_url, max_bytes=1000)

        yield fetch


async def test_a_file_arrives_even_through_slacks_own_redirect(fetch):
    assert await fetch("/csv") == await fetch("/moved") == b"a,b"


async def test_a_real_html_file_is_kept(fetch):
    assert await fetch("/page", name="saved.txt", size=len(PAGE)) == PAGE
    assert await fetch("/page", name="report.html", size=None) == PAGE


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        ("/page", {}, "files:read"),
        ("/page", {"size": None}, "files:read"),
        ("/page", {"mimetype": "text/html"}, "files:read"),
        ("/login", {"mimetype": "text/html", "size": None}, "files:read"),
        ("/loop", {}, "files:read"),
        ("/csv?status=403", {}, "files:read"),
        ("/csv?status=404", {}, "no longer"),
        ("/csv?status=503", {}, "503"),
        ("/csv", {"size": 1001}, "limit of 1000 bytes"),
        ("/bomb", {}, "limit of 1000 bytes"),
        ("/cut", {}, "connection"),
        ("/csv", {"is_external": True}, "another service"),
        ("/csv", {"mode": "tombstone"}, "deleted"),
        ("/csv", {"url_private_download": None}, "no address"),
    ],
)
async def test_what_is_not_the_file_is_refused_by_name(fetch, path, fields, cause):
    with pytest.raises(SaysoError, match=rf"sales\.csv.*{cause}"):
        await fetch(path, **fields)


async def test_no_request_goes_to_another_host(fetch, elsewhere):
    for path, fields in ("/away", {}), ("/", {"url_private_download": str(elsewhere.make_url("/"))}):
        with pytest.raises(SaysoError, match="not Slack's"):
            await fetch(path, **fields)
    assert elsewhere.requests == []


@pytest.mark.parametrize(
    ("name", "safe"),
    [
        ("résumé notes.md", "résumé notes.md"),
        ("../../etc/passwd", "passwd"),
        ("C:\\Users\\a.txt", "a.txt"),
        ("..", "file"),
        ("-rf", "_rf"),
        ("a\0\u202e\n.txt", "a__ .txt"),
        ("DATA.tar.gz", "DATA-3.tar.gz"),
        ("é" * 300 + ".csv", "é" * 100 + ".csv"),
    ],
    ids=range(8),
)
def test_a_name_becomes_a_bare_unused_file_name(name, safe):
    assert safe_name(name, {"data.tar.gz", "data-2.tar.gz"}) == safe
