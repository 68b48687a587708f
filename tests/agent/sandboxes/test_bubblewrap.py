import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import agent
from agent.errors import SandboxError
from agent.sandboxes import BubblewrapSandbox, HostSandbox, ResourceLimits, probe_isolation
from agent.sandboxes.bubblewrap import diagnosis
from tests.agent.sandboxes.contract import Sleeper, eventually, sh
from tests.changing import of_each_process

ROOT = Path(agent.__file__).parent.parent


@pytest.fixture
async def sandbox(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMPLE_TOKEN", "of-the-host")
    async with BubblewrapSandbox(tmp_path / "box") as sandbox:
        yield sandbox


def on_host(sleeper):
    wanted = f"sleep\0{sleeper.seconds}\0".encode()
    return [Path(f"/proc/{pid}") for pid, words in of_each_process("cmdline").items() if words == wanted]


async def test_the_probe_passes_bubblewrap_and_fails_a_sandbox_without_isolation(sandbox):
    assert [finding.ok for finding in await probe_isolation(sandbox)] == [True] * 4
    async with HostSandbox(env={"MY_TOKEN": "x"}) as host:
        assert {f.name for f in await probe_isolation(host) if not f.ok} >= {
            "network",
            "credentials",
            "files",
        }
        assert not host.contained and "of-the-host" not in await sh(host, "env")


async def test_it_has_no_credential_privilege_or_view_of_the_host(sandbox, tmp_path):
    assert b"of-the-host" not in (await sandbox.exec("env; cat /proc/[0-9]*/environ")).stdout
    assert set((await sh(sandbox, "awk '/^Cap/ {print $2}' /proc/self/status")).split()) == {"0" * 16}
    assert await sh(sandbox, "tail -n +3 /proc/net/dev | cut -d: -f1") == "lo"
    hidden = f"{tmp_path} {ROOT} /root /etc/shadow /etc/ssh /etc/ssl/private /etc/pip.conf /etc/npmrc"
    assert await sh(sandbox, f"for p in {hidden}; do [ ! -e $p ] || echo $p; done") == ""
    assert await sh(sandbox, "for p in / /usr /etc /dev /run/sayso; do [ ! -w $p ] || echo $p; done") == ""
    sleeper = Sleeper()
    await sh(sandbox, f"{sleeper.command} &")
    await sleeper.reach(sandbox, 1)
    assert on_host(sleeper)[0].stat().st_uid != 0


async def test_ordinary_tests_find_what_they_expect(sandbox):
    script = """set -e
        whoami; touch ~/a /tmp/a /dev/shm/a; printf é | wc -m
        git init -q; git commit -q --allow-empty -m first
        python -c 'import multiprocessing, socket; multiprocessing.Lock()
with socket.create_server(("localhost", 0)) as server: socket.create_connection(server.getsockname())'
    """
    assert await sh(sandbox, script) == "sandbox\n1"


async def test_links_planted_inside_lead_nowhere_on_the_host(tmp_path):
    precious = tmp_path / "precious"
    precious.mkdir(mode=0o750)
    (precious / "file").write_text("safe")
    async with BubblewrapSandbox(tmp_path) as sandbox:
        await sh(sandbox, f"ln -s {precious} link; ln -s {precious} /tmp/way")
        with pytest.raises(SandboxError):
            await sandbox.download("link/file")
        with pytest.raises(SandboxError):
            await sandbox.upload("link/file", b"changed")
        await sandbox.stop()
        async with BubblewrapSandbox(tmp_path, mounts=[(precious / "file", "/tmp/way/new")]) as again:
            assert await sh(again, "cat /tmp/way/new; ls") == "safelink"
    assert sorted(tmp_path.rglob("*")) == [precious, precious / "file"]
    assert (precious / "file").read_text() == "safe"


async def test_mounts_are_read_only(tmp_path):
    (tools := tmp_path / "tools").mkdir()
    tools.chmod(0o777)
    (tools / "a").write_text("x")
    async with BubblewrapSandbox(mounts=[tools, (tools, "/opt/tools")], env={"A": "b"}) as sandbox:
        assert await sh(sandbox, f"cat {tools}/a /opt/tools/a; echo $A") == "xxb"
        assert b"Read-only" in (await sandbox.exec("touch /opt/tools/b")).stderr
    with pytest.raises(SandboxError, match="does not exist"):
        await BubblewrapSandbox(mounts=[tmp_path / "absent"]).start()
    with pytest.raises(SandboxError, match="would cover"):
        BubblewrapSandbox(mounts=["/"])


async def test_the_kernel_enforces_the_limits():
    limits = ResourceLimits(processes=20, memory=100_000_000, file_size=1000)
    forks = "import subprocess\nfor _ in range(30): subprocess.Popen(['sleep', '9'])"
    async with BubblewrapSandbox(limits=limits) as sandbox:
        assert b"MemoryError" in (await sandbox.exec("python3 -c 'bytearray(200_000_000)'")).stderr
        with pytest.raises(SandboxError, match="limit on file size"):
            await sandbox.upload("large", bytes(2000))
        assert (await sandbox.exec("ulimit -u 1000")).exit_code == 1
        assert b"BlockingIOError" in (await sandbox.exec("python3", stdin=forks.encode())).stderr
    with pytest.raises(SandboxError, match="memory"):
        ResourceLimits(memory=0)


async def test_a_stream_that_nobody_reads_is_paused_and_loses_nothing(sandbox):
    process, total = await sandbox.spawn("head -c 20000000 /dev/zero; touch done"), 0
    assert (await sandbox.exec("sleep 0.3; [ -e done ]")).exit_code == 1
    while piece := await process.read():
        total += len(piece)
    assert total == 20_000_000


@pytest.mark.slow
async def test_a_gigabyte_of_output_takes_bounded_memory(sandbox):
    result = await sandbox.exec("head -c 1000000000 /dev/zero; grep VmHWM /proc/$PPID/status >&2")
    assert len(result.stdout) == 1_000_000 and int(result.stderr.split()[1]) < 50_000


async def test_lent_python_has_the_asked_packages_and_nothing_else(sandbox):
    plain = "python3 -c 'import os, sys; print(sys.path, os.environ.get(\"LD_LIBRARY_PATH\"))'"
    before = await sh(sandbox, plain)
    python = await sandbox.python_command(["openpyxl"])
    code = "import os, ssl, openpyxl, importlib.util as u; print(u.find_spec('agent'), u.find_spec('pytest'))"
    assert await sh(sandbox, python, stdin=code.encode()) == "None None"
    assert await sh(sandbox, python, stdin=f"import os; os.system({plain!r})".encode()) == before
    with pytest.raises(SandboxError, match="pip install no-such-package"):
        await sandbox.python_command(["no-such-package"])


@pytest.mark.parametrize("kind", ["BubblewrapSandbox", "HostSandbox"])
@pytest.mark.thorough
async def test_no_process_survives_kill_9_of_the_host(kind, tmp_path):
    sleeper = Sleeper()
    program = f"""import asyncio, agent.sandboxes
async def main():
    async with agent.sandboxes.{kind}({str(tmp_path)!r}) as sandbox:
        await sandbox.exec({sleeper.tree!r})
asyncio.run(main())"""

    async def count_is(number):
        return len(on_host(sleeper)) == number

    with subprocess.Popen([sys.executable, "-c", program], cwd=ROOT) as host:
        try:
            await eventually(lambda: count_is(3))
        finally:
            host.kill()
    await eventually(lambda: count_is(0))


@pytest.mark.thorough
async def test_check_says_whether_bubblewrap_works_and_what_to_do(tmp_path):
    def check(path):
        command = [sys.executable, "-m", "agent.sandboxes.check"]
        return subprocess.run(command, cwd=ROOT, env={"PATH": path}, capture_output=True, text=True)

    works, absent = await asyncio.gather(
        *(asyncio.to_thread(check, p) for p in (os.environ["PATH"], tmp_path))
    )
    assert (works.returncode, absent.returncode) == (0, 1)
    assert "apt install bubblewrap" in absent.stderr and "Traceback" not in absent.stderr


@pytest.mark.thorough
async def test_an_old_bubblewrap_works_and_a_refusing_one_is_explained(tmp_path, monkeypatch):
    real = shutil.which("bwrap")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        monkeypatch.setenv("PATH", folder)
        (bwrap := Path(folder, "bwrap")).touch()
        bwrap.chmod(0o755)
        old = 'case "$*" in *--disable-userns*) echo "bwrap: Unknown option"; exit 1;; esac'
        bwrap.write_text(f'#!/bin/sh\n{old}\nexec {real} "$@"\n')
        async with BubblewrapSandbox(tmp_path) as sandbox:
            assert await sh(sandbox, "whoami") == "sandbox"
        bwrap.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n")
        with pytest.raises(SandboxError, match=r"(?s)uid map.*namespaces.*another sandbox"):
            await BubblewrapSandbox(tmp_path).start()


def test_advice_fits_the_machine():
    said = "bwrap: No permissions to create new namespace"
    assert "seccomp=unconfined" in diagnosis.explain(said, apparmor=False, container=True)
    assert "AppArmor profile" in diagnosis.explain(said, apparmor=True, container=False)
    assert "macOS" in diagnosis.not_available("darwin")


@pytest.mark.thorough
def test_naming_a_back_end_imports_no_sdk():
    code = (
        "import sys; from agent.sandboxes import DaytonaSandbox as D; D(); sys.exit('daytona' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


async def test_a_new_disk_starts_from_a_base_that_it_cannot_change(sandbox, tmp_path):
    await sh(sandbox, "echo built > file; echo built > ~/file")
    await sandbox.stop()
    base = tmp_path / "box/sayso-disk"
    async with BubblewrapSandbox(tmp_path / "second", base=base) as second:
        assert await sh(second, "cat file ~/file; echo changed > file; rm ~/file") == "built\nbuilt"
        await second.stop()
        again = BubblewrapSandbox(tmp_path / "second")
        await again.start()
        assert await sh(again, "cat file; ls ~") == "changed"
        await again.stop()
        assert [(base / folder / "file").read_text() for folder in ("workspace", "home")] == ["built\n"] * 2
        await sandbox.destroy()
        assert not await second.exists()


async def test_path_in_a_variable_is_the_sandboxs_whole_default(sandbox):
    default = await sh(sandbox, "echo $PATH")
    async with BubblewrapSandbox(env={"PATH": "/opt/x/bin:$PATH"}) as other:
        assert await sh(other, "echo $PATH; python -c 'print(1)'") == f"/opt/x/bin:{default}\n1"
        other.variables = {"PATH": "/first:${PATH}"}
        assert await sh(other, "echo $PATH") == f"/first:/opt/x/bin:{default}"
