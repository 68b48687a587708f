"""The main job on a machine that has a proxy, or a ~/.netrc."""

from urllib.parse import urlsplit

import pytest

from tests.standins.proxy import ForwardProxy
from tests.world import FIX, PUBLISH

pytestmark = pytest.mark.thorough


@pytest.fixture
async def proxy():
    async with ForwardProxy() as proxy:
        yield proxy


def proxied(proxy):
    return dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY", "http_proxy"), proxy.url)


async def open_a_pull_request(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    await thread.click(await thread.card(), "approve")
    await thread.reply()
    assert [pull.title for pull in world.repo.pulls] == ["Fix add"]


async def test_slack_its_socket_github_git_and_the_model_are_reached_through_the_proxy(proxy, make_world):
    world = await make_world(env=proxied(proxy))
    await open_a_pull_request(world)
    ports = {urlsplit(head.split()[1]).port for head in proxy.heads}
    for url in (world.slack.url, world.github.environment["GITHUB_API_URL"], world.model.url):
        assert urlsplit(url).port in ports
    assert any("websocket" in head.lower() for head in proxy.heads)
    assert any("git-receive-pack" in head for head in proxy.heads)


async def test_no_proxy_exempts_each_of_them(proxy, make_world):
    await open_a_pull_request(await make_world(env=proxied(proxy) | {"NO_PROXY": "127.0.0.1"}))
    assert proxy.heads == []


async def test_a_netrc_is_ignored(tmp_path, make_world):
    (tmp_path / "netrc").write_text("default login ada password hunter2\n")
    await open_a_pull_request(await make_world(env={"NETRC": tmp_path / "netrc"}))
