"""`ContainerSandbox` on real Podman."""

import asyncio
import hashlib
import random
import subprocess
import sys
from pathlib import Path

import pytest

import agent
from agent.errors import SandboxError
from agent.sandboxes import ContainerSandbox, EgressProxy, ResourceLimits, Upstream, probe_isolation
from agent.sandboxes.container.engine import Engine
from tests.agent.sandboxes.container_image import container_image
from tests.agent.sandboxes.contract import SandboxContract, Sleeper, eventually, sh
from tests.changing import of_each_process

pytestmark = pytest.mark.thorough


def container(directory, **options):
    return ContainerSandbox(directory, image=container_image(), engine="podman", **options)


class TestContract(SandboxContract):
    @pytest.fixture
    async def sandbox(self, tmp_path):
        async with container(tmp_path / "box", egress=EgressProxy(lambda host, port: False)) as sandbox:
            yield sandbox


async def test_a_container_has_no_network_credential_privilege_or_view_of_the_host(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMPLE_TOKEN", "of-the-host")
    monkeypatch.setenv("https_proxy", "http://ada:of-the-host@proxy.invalid:3128")
    (tools := tmp_path / "tools").mkdir()
    tools.chmod(0o777)
    options = {"mounts": [(tools, "/opt/tools")], "env": {"PATH": "/opt/tools:$PATH"}}
    async with container(tmp_path / "box", **options) as sandbox:
        assert [finding.ok for finding in await probe_isolation(sandbox)] == [True] * 4
        assert b"of-the-host" not in (await sandbox.exec("env; cat /proc/[0-9]*/environ")).stdout
        assert set((await sh(sandbox, "awk '/^Cap/ {print $2}' /proc/self/status")).split()) == {"0" * 16}
        assert await sh(sandbox, "awk '/^(NoNewPrivs|Seccomp):/ {print $2}' /proc/self/status") == "1\n2"
        assert await sh(sandbox, "tail -n +3 /proc/net/dev | cut -d: -f1") == "lo"
        writable = "for p in / /usr /etc/passwd /run/sayso /opt/tools; do [ ! -w $p ] || echo $p; done"
        assert await sh(sandbox, writable) == ""
        ordinary = "whoami; git init -q; git commit -q --allow-empty -m first; python -c 'print(1)'"
        assert await sh(sandbox, ordinary) == "sandbox\n1"
        assert (await sh(sandbox, "echo $PATH")).startswith("/opt/tools:/usr/bin:")


async def test_the_engine_enforces_the_limits(tmp_path):
    forks = "import subprocess\nfor _ in range(40): subprocess.Popen(['sleep', '9'])"
    async with container(tmp_path, limits=ResourceLimits(processes=30, memory=100_000_000)) as sandbox:
        assert b"MemoryError" in (await sandbox.exec("python3 -c 'bytearray(200_000_000)'")).stderr
        assert b"BlockingIOError" in (await sandbox.exec("python3", stdin=forks.encode())).stderr


async def test_the_proxy_is_carried_over_the_command_stream_and_outlives_being_killed(tmp_path):
    body = random.Random(1).randbytes(3_000_000)

    async def serve(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        reply = (
            hashlib.sha256(await reader.readexactly(len(body))).hexdigest().encode()
            if b"PUT" in head
            else body
        )
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(reply), reply))
        await writer.drain()
        writer.close()

    async def resolve(host, port):
        return ["127.0.0.1"]

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://files.test:{server.sockets[0].getsockname()[1]}/"
        egress = EgressProxy(
            lambda host, port: host == "files.test",
            allow_private=lambda address, port: True,
            resolver=resolve,
            upstream=Upstream(),
        )
        async with container(tmp_path, egress=egress) as sandbox:
            digest = hashlib.sha256(body).hexdigest()
            fetches = [sh(sandbox, f"curl -sS {option} {url} | sha256sum") for option in ("", "-p") * 4]
            assert {said.split()[0] for said in await asyncio.gather(*fetches)} == {digest}
            assert await sh(sandbox, f"curl -sS -o f {url}; curl -sS -H Expect: -T f {url}") == digest
            assert "not an allowed host" in await sh(sandbox, "curl -sS http://other.test/")
            # More connections than may be open at once, each given up early, leave none behind.
            await sh(sandbox, "for n in $(seq 140); do : <>/dev/tcp/127.0.0.1/31280; done")
            await sh(sandbox, f"curl -s {url} | head -c 1 >/dev/null; curl -sSf -o f {url}")
            await sh(
                sandbox, f"pkill -9 -f 'the tunnel.s end' -i; until curl -sf -o f {url}; do sleep 0.1; done"
            )


async def test_a_new_disk_starts_from_a_base_that_it_cannot_change(tmp_path):
    async with container(tmp_path / "first") as first:
        await sh(first, "echo built > file; echo built > ~/file")
        await first.stop()
        base = tmp_path / "first/sayso-disk"
        async with container(tmp_path / "second", base=base) as second:
            assert await sh(second, "cat file ~/file; echo changed > file; rm ~/file") == "built\nbuilt"
            await second.stop()
            await second.start()
            assert await sh(second, "cat file; ls ~") == "changed"
        assert [(base / folder / "file").read_text() for folder in ("workspace", "home")] == ["built\n"] * 2


async def test_no_container_survives_kill_9_of_the_host(tmp_path):
    sleeper = Sleeper()
    program = f"""import asyncio, agent.sandboxes
async def main():
    options = dict(image={container_image()!r}, engine="podman")
    async with agent.sandboxes.ContainerSandbox({str(tmp_path)!r}, **options) as box:
        await box.exec({sleeper.tree!r})
asyncio.run(main())"""

    async def count_is(number):
        wanted = f"sleep\0{sleeper.seconds}\0".encode()
        return list(of_each_process("cmdline").values()).count(wanted) == number

    with subprocess.Popen([sys.executable, "-c", program], cwd=Path(agent.__file__).parents[1]) as host:
        try:
            await eventually(lambda: count_is(3))
        finally:
            host.kill()
    await eventually(lambda: count_is(0))
    async with container(tmp_path) as again:
        assert await sh(again, "echo back") == "back"


async def test_the_first_engine_that_answers_is_used_and_a_failure_names_its_fix(tmp_path, monkeypatch):
    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxError, match="no `podman` or `docker` on PATH"):
        await Engine.find()
    install("podman", "echo 'the machine is not running' >&2; exit 125")
    with pytest.raises(SandboxError, match=r"the machine is not running.*Install or start"):
        await Engine.find()
    install("docker", '[ "$1" = version ] || { echo "denied: $*"; exit 1; }')
    with pytest.raises(SandboxError, match=r"image node:22: denied: pull --quiet docker\.io/library/node:22"):
        await ContainerSandbox(tmp_path / "box", image="node:22").start()
    with pytest.raises(SandboxError, match="not an image's name"):
        await ContainerSandbox(tmp_path / "box", image="--privileged").start()
