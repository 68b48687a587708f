"""Each address here is a listener of the test's own, or is only classified and never connected to."""

import asyncio
import contextlib
import ipaddress

import pytest

from agent.errors import SandboxError
from agent.sandboxes import Attempt, BubblewrapSandbox, EgressProxy, Upstream
from agent.sandboxes.egress.addresses import is_public
from tests.agent.sandboxes.contract import sh


class Site:
    """Answers the first request, then records and holds whatever else it is sent."""

    def __init__(self):
        self.heard = []

    async def serve(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            self.heard.append(await reader.readuntil(b"\r\n\r\n"))
            writer.write(b"HTTP/1.1 200 OK\r\nConnection: keep-alive\r\nContent-Length: 5\r\n\r\nhello")
            while data := await reader.read(1000):
                self.heard.append(data)


class Rig:
    def __init__(self, stack):
        self.stack, self.site = stack, Site()
        self.allowed, self.attempts, self.resolved = {"good.test"}, [], []

    async def listen(self, handler):
        server = await asyncio.start_server(handler, "127.0.0.1", 0)
        self.stack.callback(server.close)
        return server.sockets[0].getsockname()[1]

    async def resolve(self, host, port):
        self.resolved.append(host)
        return ["127.0.0.1"]

    def proxy(self, **options):
        defaults = {"allow_private": lambda *pair: pair == ("127.0.0.1", self.port), "upstream": Upstream()}
        return EgressProxy(
            lambda host, port: host in self.allowed,
            on_attempt=self.attempts.append,
            resolver=self.resolve,
            **defaults | options,
        )

    async def ask(self, proxy, text):
        reader, writer = await asyncio.open_connection("127.0.0.1", await self.listen(proxy.serve))
        self.stack.callback(writer.close)
        writer.write(text.replace("PORT", str(self.port)).encode())
        return (await reader.readuntil(b"\r\n\r\n")).decode(), reader, writer


@pytest.fixture
async def rig():
    with contextlib.ExitStack() as stack:
        rig = Rig(stack)
        rig.port = await rig.listen(rig.site.serve)
        yield rig


async def test_a_sandbox_reaches_allowed_hosts_through_its_proxy_and_no_others(rig, tmp_path):
    fetch = "python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())'"
    async with BubblewrapSandbox(tmp_path / ("long" * 40), egress=rig.proxy()) as sandbox:
        assert await sh(sandbox, f"{fetch} http://GOOD.test.:{rig.port}/") == "hello"
        refused = await sandbox.exec(f"{fetch} https://bad.test:{rig.port}/")
        assert b"403 Blocked bad.test" in refused.stderr
        assert b"refused" in (await sandbox.exec(f"{fetch} http://127.0.0.1:{rig.port}/")).stderr
    assert rig.resolved == ["good.test"] and len(rig.site.heard) == 1
    assert rig.attempts == [
        Attempt("good.test", rig.port, True, "allowed"),
        Attempt("bad.test", rig.port, False, "it is not an allowed host"),
    ]


async def test_recheck_closes_a_tunnel_only_once_it_is_no_longer_allowed(rig):
    proxy = rig.proxy()
    head, reader, writer = await rig.ask(proxy, "CONNECT good.test:PORT HTTP/1.1\r\n\r\n")
    proxy.recheck()
    writer.write(b"GET / HTTP/1.1\r\n\r\n")
    assert " 200 " in head and await reader.readuntil(b"hello")
    rig.allowed.clear()
    proxy.recheck()
    assert await reader.read() == b""
    assert " 403 " in (await rig.ask(proxy, "CONNECT good.test:PORT HTTP/1.1\r\n\r\n"))[0]


@pytest.mark.parametrize("host", ["good.test", "127.0.0.1", "::ffff:7f00:1", "2130706433", "0x7f.1", "127.1"])
async def test_an_allowed_name_for_a_local_address_is_still_refused(rig, host):
    rig.allowed |= {host, "::ffff:127.0.0.1"}
    where = f"[{host}]" if ":" in host else host
    proxy = rig.proxy(allow_private=lambda *_: False)
    head, _, _ = await rig.ask(proxy, f"CONNECT {where}:PORT HTTP/1.1\r\n\r\n")
    assert " 403 " in head and "address" in rig.attempts[0].reason and rig.site.heard == []


def test_only_global_unicast_addresses_are_public():
    private = "10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 fe80::1 fc00::1"
    wrapped = "::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    assert [text for text in f"{private} {wrapped}".split() if is_public(ipaddress.ip_address(text))] == []
    assert is_public(ipaddress.ip_address("93.184.216.34")) and is_public(
        ipaddress.ip_address("2606:2800::1")
    )


@pytest.mark.parametrize(
    "body", ["Content-Length: 2\r\n\r\nhi", "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"]
)
async def test_a_plain_connection_cannot_switch_hosts(rig, body):
    first = f"POST http://good.test:PORT/a HTTP/1.1\r\nHost: bad.test\r\n{body}"
    head, reader, writer = await rig.ask(rig.proxy(), f"{first}GET http://bad.test:PORT/ HTTP/1.1\r\n\r\n")
    assert "Connection: close" in head and await reader.readexactly(5) == b"hello"
    writer.write_eof()
    await reader.read()
    heard = b"".join(rig.site.heard).decode()
    assert heard.startswith("POST /a ") and heard.endswith(body.partition("\r\n\r\n")[2])
    assert "bad.test" not in heard


@pytest.mark.parametrize(
    "text",
    [
        "nonsense",
        "CONNECT good.test HTTP/1.1",
        "CONNECT good.test:99999 HTTP/1.1",
        "GET /path HTTP/1.1",
        "GET http://good.test@bad.test:PORT/ HTTP/1.1",
        "GET http://good.test:PORT/ HTTP/1.1\r\nA: b\nHost: bad.test",
        "POST http://good.test:PORT/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
        pytest.param("GET http://good.test:PORT/ HTTP/1.1\r\nA: " + "b" * 70_000, id="huge"),
    ],
)
async def test_a_malformed_request_goes_nowhere(rig, text):
    assert " 400 " in (await rig.ask(rig.proxy(), f"{text}\r\n\r\n"))[0]
    assert rig.resolved == []


@pytest.mark.parametrize(
    ("version", "response", "status", "body"),
    [
        (
            "1.1",
            "200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
            200,
            b"2\r\nhi\r\n0\r\n\r\n",
        ),
        ("1.0", "200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", 200, b"hi"),
        ("1.0", "404 Gone\r\n\r\nuntil the end", 404, b"until the end"),
        ("1.1", "two hundred\r\n\r\n", 502, b"gave no HTTP response.\n"),
    ],
)
async def test_a_response_arrives_in_a_framing_that_the_client_knows(rig, version, response, status, body):
    async def site(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(f"HTTP/1.1 {response}".encode())
        writer.close()

    rig.port = await rig.listen(site)
    head, reader, _ = await rig.ask(rig.proxy(), f"GET http://good.test:PORT/ HTTP/{version}\r\n\r\n")
    assert f" {status} " in head and (await reader.read()).endswith(body)


async def test_an_upstream_proxy_is_used_unless_no_proxy_names_the_host(rig):
    company = Site()
    url = f"http://me:pw@127.0.0.1:{await rig.listen(company.serve)}"
    proxy = rig.proxy(upstream=Upstream.from_environment({"ALL_PROXY": url, "no_proxy": "a.test, .own.test"}))
    rig.allowed.add("git.own.test")
    await rig.ask(proxy, "CONNECT good.test:PORT HTTP/1.1\r\n\r\n")
    await rig.ask(proxy, "GET http://good.test:PORT/ HTTP/1.1\r\n\r\n")
    await rig.ask(proxy, "GET http://git.own.test:PORT/ HTTP/1.1\r\n\r\n")
    targets = [head.decode().split()[1] for head in company.heard]
    assert targets == [f"good.test:{rig.port}", f"http://good.test:{rig.port}/"]
    assert all(b"Proxy-Authorization: Basic bWU6cHc=" in head for head in company.heard)
    assert len(rig.site.heard) == 1 and b"Authorization" not in rig.site.heard[0]
    with pytest.raises(SandboxError, match="HTTPS_PROXY"):
        Upstream.from_environment({"HTTPS_PROXY": "socks5://127.0.0.1:1"})


async def test_a_unix_socket_of_the_host_appears_at_a_port_inside(tmp_path_factory):
    site, path = Site(), tmp_path_factory.mktemp("s") / "s"
    async with (
        await asyncio.start_unix_server(site.serve, path),
        BubblewrapSandbox(forwards={8080: path}) as box,
    ):
        talk = r"exec 4<>/dev/tcp/127.0.0.1/8080; printf 'GET /\r\n\r\n' >&4; head -1 <&4"
        assert await sh(box, talk) == "HTTP/1.1 200 OK"
