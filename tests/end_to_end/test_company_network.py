"""Sayso on a machine that has a proxy, a private certificate authority, or a ~/.netrc."""

import asyncio
import json
from urllib.parse import urlsplit

import pytest

from tests.standins.proxy import PASSWORD, ForwardProxy, TlsFront, private_authority
from tests.world import FIX, PUBLISH

pytestmark = pytest.mark.thorough


@pytest.fixture
async def proxy():
    async with ForwardProxy() as proxy:
        yield proxy


@pytest.fixture
def authority(tmp_path):
    return private_authority(tmp_path / "ca.pem"), tmp_path / "ca.pem"


def proxied(proxy):
    return dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY", "http_proxy"), proxy.url)


async def open_a_pull_request(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    await thread.click(await thread.card(), "approve")
    await thread.reply()
    assert [pull.title for pull in world.repo.pulls] == ["Fix add"]
    await world.stop()  # while any proxy is there to carry the read token's revocation


async def test_slack_its_socket_github_git_and_the_model_are_reached_through_the_proxy(proxy, make_world):
    world = await make_world(env=proxied(proxy))
    await open_a_pull_request(world)
    ports = {urlsplit(head.split()[1]).port for head in proxy.heads}
    for url in (world.slack.url, world.github.environment["GITHUB_API_URL"], world.model.url):
        assert urlsplit(url).port in ports
    assert any("websocket" in head.lower() for head in proxy.heads)
    assert any("git-receive-pack" in head for head in proxy.heads)


async def test_no_proxy_exempts_each_of_them(proxy, make_world):
    await open_a_pull_request(
        await make_world(
            env=proxied(proxy) | {"NO_PROXY": "[::1] 127.0.0.1,fd00::/8", "ALL_PROXY": "socks5://127.0.0.1:1"}
        )
    )
    assert proxy.heads == []


async def test_a_netrc_is_ignored(tmp_path, make_world):
    (tmp_path / "netrc").write_text("default login ada password hunter2\n")
    await open_a_pull_request(await make_world(env={"NETRC": tmp_path / "netrc"}))


async def test_a_proxy_that_speaks_tls_is_trusted_by_git_too(authority, make_world):
    async with ForwardProxy(authority[0]) as proxy:
        await open_a_pull_request(
            await make_world(forked=False, env=proxied(proxy) | {"SSL_CERT_FILE": authority[1]})
        )
        assert any("git-receive-pack" in head for head in proxy.heads)


def failures(doctor):
    checks = json.loads(doctor.stdout)["checks"]
    return {check["name"]: check["fix"] for check in checks if check["status"] == "failed"}


async def test_doctor_names_an_untrusted_certificate_and_finds_the_authority_in_the_env_file(
    authority, make_world
):
    world = await make_world(forked=False, start=False, check=False)
    async with (
        TlsFront(authority[0], world.slack.url) as slack,
        TlsFront(authority[0], world.github.environment["GITHUB_API_URL"]) as github,
    ):
        world.env |= {"SLACK_API_URL": f"{slack.url}/api/", "GITHUB_API_URL": github.url}
        before = failures(await world.sayso("doctor", "--json"))
        (world.folder / ".env").write_text(f"SSL_CERT_FILE={authority[1]}\n")
        after = failures(await world.sayso("doctor", "--json"))
    for name in ("slack token", "slack events", "github app"):
        assert "SSL_CERT_FILE" in before[name] and name not in after


@pytest.mark.world(start=False, check=False)
async def test_a_wrong_proxy_password_is_named_and_not_shown(world, proxy):
    # No request gets past the proxy, so nothing has to speak TLS.
    secure = {
        name: world.environment()[name].replace("http", "https")
        for name in ("SLACK_API_URL", "GITHUB_API_URL")
    }
    world.env |= secure | {"HTTPS_PROXY": proxy.url.replace("ada", "eve")}
    serve, doctor = await world.sayso("serve"), await world.sayso("doctor", "--json")
    assert serve.returncode == 2 and "The proxy answered 407" in serve.stderr
    assert all("HTTPS_PROXY" in failures(doctor)[name] for name in ("slack token", "github app"))
    assert PASSWORD[:6] not in serve.stdout + serve.stderr + doctor.stdout + doctor.stderr


@pytest.mark.world(start=False, check=False)
async def test_a_socket_that_the_proxy_blocks_stops_the_start_and_fails_doctor(world, proxy):
    world.slack.url = f"https://127.0.0.1:{proxy.port}"  # where it says that the socket is
    proxy.blocked_ports.add(proxy.port)
    world.env["HTTPS_PROXY"] = proxy.url
    serve, doctor = await asyncio.gather(world.sayso("serve"), world.sayso("doctor", "--json"))
    assert serve.returncode == 2 and "socket at 127.0.0.1 did not open" in serve.stderr
    assert "The proxy answered 403" in failures(doctor)["slack events"]
    assert PASSWORD[:6] not in serve.stdout + serve.stderr + doctor.stdout + doctor.stderr


@pytest.mark.world(start=False, check=False)
@pytest.mark.parametrize("command", ["serve", "doctor", "init --non-interactive", "audit reconcile"])
async def test_each_command_that_connects_refuses_a_malformed_proxy(world, command):
    done = await world.sayso(*command.split(), env={"HTTPS_PROXY": "http://ada:hunter2#x@127.0.0.1:1"})
    said = done.stdout + done.stderr
    assert done.returncode == 2 and "HTTPS_PROXY must be" in said and "hunter2" not in said
