import asyncio
import socket

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from agent.coder import BadToken, Coder, CoderError, NotConfigured, Unreachable
from tests.standins.coder import CoderStandin


async def test_the_environment_is_read_as_people_paste_it(coder, monkeypatch):
    monkeypatch.setenv("CODER_SESSION_TOKEN", f" {coder.token}\r\n")
    for url in (f" {coder.url}/\n", f"{coder.url}/api/v2/"):
        monkeypatch.setenv("CODER_URL", url)
        assert (await Coder().me())["organization_ids"] == [coder.organization]


def test_an_address_without_a_scheme_is_https_and_the_token_is_not_shown():
    assert repr(Coder("coder.example.com", "abc")) == "Coder('https://coder.example.com')"


@pytest.mark.parametrize("url", ["", "ftp://x", "http://", "two words", "http://x:port", "http://a:b@x"])
def test_a_bad_address_names_its_setting(url):
    with pytest.raises(NotConfigured, match="CODER_URL"):
        Coder(url, "abc")


@pytest.mark.parametrize("token", ["", " ", "two\nlines", "“quoted”"])
def test_a_malformed_token_names_its_setting(token):
    with pytest.raises(NotConfigured, match="CODER_SESSION_TOKEN"):
        Coder("https://coder.example.com", token)


async def test_a_wrong_token_says_how_to_get_one(coder):
    with pytest.raises(BadToken, match="coder tokens create"):
        await Coder(token="wrong").me()
    with pytest.raises(BadToken):
        async with Coder(token="wrong").socket("/chats/any/stream"):
            pass


async def test_the_token_follows_no_redirect_to_another_origin(coder, tmp_path):
    async with CoderStandin(tmp_path) as other:
        coder.redirect_to = other.url
        with pytest.raises(CoderError, match=f"redirects to {other.url}"):
            await Coder().me()
        with pytest.raises(CoderError, match="redirects to"):
            async with Coder().socket("/chats/any/stream"):
                pass
        assert other.requests == []


async def test_a_read_is_tried_again_and_a_write_is_not(coder):
    coder.outages = 1
    assert await Coder().me()
    coder.outages = 1
    with pytest.raises(Unreachable, match="restarting"):
        await Coder().send("POST", "/chats", {})
    assert [method for method, _ in coder.requests] == ["GET", "GET", "POST"]


async def test_a_deployment_that_is_down_or_silent_fails_in_time():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        client = Coder(f"http://127.0.0.1:{listener.getsockname()[1]}", "abc", timeout=0.2)
        with pytest.raises(Unreachable, match="Check CODER_URL"):
            await client.send("GET", "/users/me")
        listener.listen()
        with pytest.raises(Unreachable, match=r"no answer in 0\.2 s"):
            await asyncio.wait_for(client.send("GET", "/users/me"), 30)


async def test_a_sign_in_page_in_front_of_coder_is_recognised():
    async def page(request):
        return web.Response(text="<html>Sign in</html>", content_type="text/html")

    async with RawTestServer(page) as server:
        with pytest.raises(CoderError, match="sign-in page"):
            await Coder(str(server.make_url("/")), "abc").me()
