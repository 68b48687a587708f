import os

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from agent.coder import Coder, Unreachable
from agent.proxies import EnvironmentProxy, proxy_for
from tests.standins.proxy import PASSWORD, ForwardProxy

SECURE, PLAIN = URL("http://secure.example:1"), URL("http://plain.example:2")


@pytest.fixture(autouse=True)
def _no_proxy_of_this_machine(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def server():
    """Answers with the Authorization header that it got."""

    async def answer(request):
        return web.json_response({"authorization": request.headers.get("Authorization")})

    async with RawTestServer(answer) as server:
        yield str(server.make_url(""))


@pytest.mark.parametrize(
    ("url", "exempt", "chosen"),
    [
        ("https://slack.com/api/", "", SECURE),
        ("wss://wss.slack.com/link", "", SECURE),
        ("ws://coder.internal", "", PLAIN),
        ("wss://wss.slack.com/link", "localhost, .Slack.com", None),
        ("https://notslack.com", "slack.com", SECURE),
        ("http://coder.internal:3000", "coder.internal:3000", None),
        ("http://coder.internal:3001", "coder.internal:3000", PLAIN),
        ("http://[::1]:8000", "::1", None),
        ("https://slack.com", "*", None),
        ("https://git.corp.example", "*.corp.example", None),
        ("https://10.1.2.3", "localhost 10.0.0.0/8", None),
        ("https://11.1.2.3", "10.0.0.0/8", SECURE),
    ],
)
def test_the_scheme_picks_the_proxy_and_no_proxy_exempts(monkeypatch, url, exempt, chosen):
    for name, value in {"HTTPS_PROXY": SECURE, "http_proxy": PLAIN, "NO_PROXY": exempt}.items():
        monkeypatch.setenv(name, str(value))
    assert proxy_for(URL(url)) == chosen


@pytest.mark.parametrize(("named", "chosen"), [(str(PLAIN), PLAIN), ("socks5://socks.example:1080", None)])
def test_all_proxy_stands_in_if_it_speaks_http(monkeypatch, named, chosen):
    monkeypatch.setenv("ALL_PROXY", named)
    assert proxy_for(URL("https://slack.com")) == chosen


@pytest.mark.parametrize("written", ["http://{}", "{}", " http://{}/\r"])
async def test_a_request_goes_through_the_proxy_with_its_password(monkeypatch, server, written):
    async with ForwardProxy() as proxy:
        monkeypatch.setenv("HTTP_PROXY", written.format(proxy.address))
        assert await Coder(server, "token").me() == {"authorization": None}
        assert [head.split()[1] for head in proxy.heads] == [f"{server}/api/v2/users/me"]


async def test_the_proxys_refusal_does_not_quote_its_password(monkeypatch, server):
    async with ForwardProxy() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        proxy.blocked_ports.add(URL(server).port)
        with pytest.raises(Unreachable, match="403") as raised:
            async with Coder(server.replace("http", "https"), "token").socket("/chats/any/stream"):
                pass
    assert PASSWORD[:6] not in str(raised.value)


async def test_a_malformed_proxy_is_named_but_not_shown(monkeypatch, server):
    monkeypatch.setenv("HTTP_PROXY", "http://ada:hunter2@proxy:port")
    async with aiohttp.ClientSession(middlewares=[EnvironmentProxy()]) as session:
        with pytest.raises(aiohttp.ClientError, match=r"HTTP_PROXY.*http://HOST:PORT") as raised:
            await session.get(server)
    assert "hunter2" not in str(raised.value)


async def test_no_password_from_netrc_is_sent(monkeypatch, server, tmp_path):
    (tmp_path / "netrc").write_text("default login ada password hunter2\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert await Coder(server, "token").me() == {"authorization": None}
