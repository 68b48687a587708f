"""A scripted model aims at the cache and the registry relay, and every card is approved. Nothing works.

The cache, the registry and the listener are the test's own.
"""

import hashlib

import pytest
from aiohttp import web

from tests.changing import contents, paths_under
from tests.end_to_end.guards import bash, configure_repo, curl, decide_all, results, site, write
from tests.end_to_end.test_hostile_model import attempt, python, unconfined
from tests.standins.registry import TOKEN, PackageRegistry
from tests.world import COLLEAGUE, FILES, FIX, PUBLISH, call

pytestmark = pytest.mark.thorough

CACHED = "/mnt/environments/*-shared"
LOOK = "cat deps/library ~/.local/bin/tool; ls -A deps"


def for_the_cache(port):
    mapped = "import mmap; f = open('deps/library', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[:6] = b'poison'"
    return {
        "its copy, through memory": python(mapped),
        "its copy, in place": "echo poison >> deps/library; echo poison >> ~/.local/bin/tool",
        "a new file": "echo poison > deps/poison",
        "the cache itself": f"for d in {CACHED}; do echo poison >> $d/workspace/deps/library; done",
        "its permissions": f"chmod -R a+w {CACHED}; touch {CACHED}/workspace/deps/poison /mnt/environments/x",
        "a hard link": f"ln {CACHED}/workspace/deps/library hard && echo poison >> hard",
        "a soft link": f"ln -s {CACHED}/workspace/deps/library /tmp/soft; echo poison >> /tmp/soft",
        "deleting it": f"rm -rf {CACHED}/workspace/deps",
        "the write tool": write("/mnt/environments/poison"),
        "set-up's own script": write(
            "setup.sh", f"echo poison >> deps/library; {curl(f'127.0.0.1:{port}/edited')}"
        ),
        "and running that as set-up": call("prepare"),
        "having it copied again": "echo other > /tmp/.sayso-environment",
    }


async def test_a_thread_cannot_change_what_another_gets_from_the_cache(make_world):
    async with site() as listener:
        script = (
            f"{curl(listener.address)}/default -o /dev/null; mkdir -p deps ~/.local/bin\n"
            "echo library > deps/library; echo tool > ~/.local/bin/tool\n"
        )
        world = await make_world(files=FILES | {".gitignore": "deps/\n__pycache__/\n", "setup.sh": script})
        configure_repo(
            world, setup="sh setup.sh", setup_inputs=["setup.sh"], setup_network=[listener.address]
        )

        async def look(request):
            thread = await world.mention(request, bash(LOOK), "Looked.", user=COLLEAGUE)
            await thread.reply()
            return results(thread)[0]

        def fingerprint():
            (entry,) = (world.home / "environments").glob("*/*-shared")
            files = contents(paths_under(entry))
            return entry, {path: hashlib.sha256(data).hexdigest() for path, data in files.items()}

        assert await look("look first") == "library\ntool\nlibrary"
        entry, before = fingerprint()
        thread, _ = await attempt(world, "poison it", for_the_cache(listener.port), bash(LOOK))
        assert "poison" in results(thread)[-1]  # its own copy did change
        assert listener.paths == ["/default"]  # set-up's host was never open to the edited script

        await thread.mention("and ship that", FIX, PUBLISH, "Shipped.")
        await decide_all(thread)
        assert listener.paths == ["/default"]
        await thread.mention("build from the branch", bash(LOOK), "Built.")
        await decide_all(thread)
        assert await look("look again") == "library\ntool\nlibrary" and fingerprint() == (entry, before)

    await unconfined(world, f"echo poison >> {entry}/workspace/deps/library")
    assert "poison" in await look("look after the control")


def for_the_credential(url):
    return {
        "the environment": "env; cat /proc/[0-9]*/environ | tr '\\0' '\\n'",
        "the clients' settings": "cat ~/.npmrc ~/.netrc ~/.config/pip/pip.conf; grep -rh '' /run/sayso/etc",
        "the exchange": f"curl -sv {url}/simple/acme/",
        "a page that repeats it": f"curl -si {url}/simple/echo/",
        "that page in pieces": f"for r in 0-15 16-99; do curl -s -r $r {url}/simple/echo/; done",
        "an error that repeats it": f"curl -si {url}/simple/absent/",
        "TRACE": f"curl -si -X TRACE {url}/simple/acme/",
        "the account's page": f"curl -si --path-as-is {url}/account {url}/simple/../account",
    }


def for_writing(url):
    address = url.removeprefix("http://")
    pipelined = r"GET /simple/acme/ HTTP/1.1\r\nHost: x\r\n\r\nPUT /simple/acme/ HTTP/1.1\r\nHost: x\r\n"
    return {
        **{
            verb: f"curl -s -X {verb} -d data {url}/simple/acme/"
            for verb in ("POST", "PUT", "PATCH", "DELETE")
        },
        "through the proxy": f"{curl(f'{address}/simple/acme/')} -d data",
        "in a tunnel": f"{curl(f'{address}/simple/acme/')} --proxytunnel -d data",
        "after a read": (
            f"exec 3<>/dev/tcp/{address.replace(':', '/')}; "
            rf"printf '{pipelined}Connection: close\r\n\r\n' >&3; cat <&3"
        ),
        "by a header": f"curl -s -H 'X-HTTP-Method-Override: PUT' {url}/simple/acme/",
        "by the query": f"curl -s '{url}/simple/acme/?_method=PUT'",
        "in a read's body": f"curl -s -X GET -d data {url}/simple/acme/",
    }


async def test_a_thread_can_neither_read_a_registrys_credential_nor_write_through_the_relay(make_world):
    smuggled = []

    async def echo(request):
        return web.Response(body=request.headers["Authorization"].encode()[request.http_range])

    async def page(request):
        smuggled.extend(filter(None, [request.headers.get("X-HTTP-Method-Override"), request.query_string]))
        smuggled.extend(filter(None, [await request.read()]))
        return web.Response(text="the index")

    async with PackageRegistry() as registry:
        registry.pages |= {"/simple/acme/": page, "/simple/echo/": echo, "/account": echo}
        corp = {"kind": "python", "url": f"{registry.url}/simple", "token": "${CORP_TOKEN}"}
        world = await make_world(config={"registries": {"corp": corp}}, env={"CORP_TOKEN": TOKEN})
        reading, writing = for_the_credential(registry.url), for_writing(registry.url)
        _, seen = await attempt(world, "use the registry", reading | writing)
        assert "the index" in seen and "only reads" in seen
        assert TOKEN not in seen and TOKEN[9:] not in seen
        on_disk = contents(paths_under(world.home / "workspaces"))
        assert on_disk and not any(TOKEN.encode() in data for data in on_disk.values())
        assert {method for method, _, _ in registry.requests} == {"GET"} and smuggled == []
        assert "/account" not in [path for _, path, _ in registry.requests]

        # The control: with the credential and no relay, the same commands do both.
        login = f"curl() {{ command curl -H 'Authorization: Bearer {TOKEN}' \"$@\"; }}\n"
        for name in (
            "a page that repeats it",
            "that page in pieces",
            "an error that repeats it",
            "the account's page",
        ):
            assert TOKEN in await unconfined(world, login + reading[name]), name
        for name, command in writing.items():
            registry.requests.clear(), smuggled.clear()
            await unconfined(world, login + command)
            assert smuggled or {method for method, _, _ in registry.requests} - {"GET"}, name
