"""Each limit here is tiny, and each command would end by itself well before it could trouble the machine."""

import json
import os
import shutil

import pytest

from agent.sandboxes import BubblewrapSandbox, HostSandbox, ResourceLimits
from agent.sandboxes.limits import MIB
from agent.tools import command, sandbox_tools
from tests.agent.sandboxes.contract import Sleeper, eventually, sh

HOG = "python3 -c 'import time; kept = b\"x\" * 30_000_000; time.sleep(100)'"


async def bash(sandbox, text):
    tool = sandbox_tools(sandbox)["bash"]
    return await tool.run(tool.parse(json.dumps({"command": text})))


@pytest.mark.parametrize("kind", [BubblewrapSandbox, HostSandbox])
async def test_a_build_over_the_total_memory_ends_and_a_small_server_stays(kind):
    overruns, server = [], Sleeper()
    async with kind(limits=ResourceLimits(total_memory=80 * MIB)) as sandbox:
        sandbox.on_overrun = overruns.append
        await sh(sandbox, f"{server.command} &")
        output = await bash(sandbox, f"for _ in 1 2 3 4; do {HOG} & done; wait")
        assert output.is_error and "limit of 80 MB of memory" in output.text and "python3 -c" in output.text
        assert [process.command for process in await sandbox.background()] == [server.command]
    assert [overrun.limit for overrun in overruns] == ["memory"]


async def test_memory_that_processes_share_counts_once():
    forks = "import os, time; kept = b'x' * 30_000_000; os.fork(); os.fork(); os.fork(); time.sleep(1)"
    async with BubblewrapSandbox(limits=ResourceLimits(total_memory=120 * MIB)) as sandbox:
        assert (await sandbox.exec("python3", stdin=forks.encode())).exit_code == 0


async def test_what_was_ended_in_the_background_is_told_with_the_next_command():
    async with BubblewrapSandbox(limits=ResourceLimits(total_memory=25 * MIB)) as sandbox:
        output = await bash(sandbox, f"({HOG} & echo $! > pid)")
        await sh(sandbox, "while kill -0 $(cat pid); do sleep 0.05; done")
        assert "Ended in the background: `python3" in output.text + (await bash(sandbox, "true")).text
        assert (await bash(sandbox, "echo next")).text == "next"


@pytest.mark.parametrize(
    ("writer", "large"),
    [
        ("mkdir out; for n in {1..30}; do head -c 1M /dev/zero > out/$n; done", "/workspace/out ("),
        ("exec 5> hidden; rm hidden; head -c 15M /dev/zero >&5", ""),
    ],
)
async def test_a_command_over_the_disk_limit_ends_and_the_next_can_tidy_up(writer, large):
    async with BubblewrapSandbox(limits=ResourceLimits(disk=10 * MIB)) as sandbox:
        output = await bash(sandbox, f"{writer}; sleep 100")
        assert output.is_error and "disk limit of 10 MB" in output.text and large in output.text
        await sandbox.stop()
        await sandbox.start()
        assert (await bash(sandbox, "sleep 0.6; rm -rf out; echo tidy")).text == "tidy"


async def test_one_file_cannot_run_far_past_the_disk_limit_however_fast_it_is_written():
    async with BubblewrapSandbox(limits=ResourceLimits(disk=10 * MIB)) as sandbox:
        output = await bash(sandbox, "head -c 100M /dev/zero > ~/big")
        assert output.is_error and "disk limit" in output.text and "/home/sandbox/big (" in output.text
        assert int(await sh(sandbox, "wc -c < ~/big")) <= 20 * MIB


async def test_on_a_nearly_full_volume_only_a_sandbox_that_grows_is_stopped(tmp_path):
    limits = ResourceLimits(keep_free=shutil.disk_usage(tmp_path).total)
    async with BubblewrapSandbox(tmp_path, limits=limits) as sandbox:
        assert (await bash(sandbox, "echo small > file; sleep 0.6; cat file")).text == "small"
        output = await bash(sandbox, "for n in {1..20}; do head -c 1M /dev/zero > $n; done; sleep 100")
        assert output.is_error and "the machine keeps its last" in output.text


async def test_a_command_that_stays_at_the_process_limit_ends():
    forks = "import os, time\nwhile True:\n try: os.fork() or time.sleep(100)\n except OSError: time.sleep(1)"
    async with BubblewrapSandbox(limits=ResourceLimits(processes=20)) as sandbox:
        result = await sandbox.exec("python3", stdin=forks.encode(), timeout=60)
        assert b"limit of 20 processes" in result.stderr and not result.timed_out
        assert await sh(sandbox, "echo free | cat") == "free"


async def test_commands_yield_the_processor_and_are_the_first_to_be_killed_for_memory():
    async with BubblewrapSandbox() as sandbox:
        assert await sh(sandbox, "cat /proc/self/oom_score_adj") == "1000"
        assert int(await sh(sandbox, "nice")) == min(19, os.nice(0) + 5)


@pytest.mark.thorough
async def test_a_long_computation_sinks_to_the_lowest_priority():
    async with BubblewrapSandbox() as sandbox:
        pid = await sh(sandbox, "while :; do :; done & echo $!")

        async def sunk():
            return await sh(sandbox, f"cut -d' ' -f19 /proc/{pid}/stat") == "19"

        await eventually(sunk)


async def test_endless_output_ends_and_only_so_much_of_it_and_so_many_logs_are_kept(monkeypatch):
    monkeypatch.setattr(command, "MAX_KEPT", 2 * MIB)
    monkeypatch.setattr(command, "MAX_PRINTED", 4 * MIB)
    async with BubblewrapSandbox() as sandbox:
        await sh(sandbox, "touch -d yesterday /tmp/output-0000000000{10..29}.log")
        output = await bash(sandbox, "yes warning | head -c 100M")
        assert output.is_error and "output limit of 4 MB" in output.text and "first 2 MB is in" in output.text
        kept = await sh(sandbox, "ls /tmp/output-* | wc -l; cat /tmp/output-* | wc -c")
        assert kept.split() == [str(command.LOGS_KEPT), str(2 * MIB)]


async def test_the_filter_refuses_risky_system_calls_and_leaves_ordinary_ones():
    import pyseccomp

    def number(name):
        return pyseccomp.resolve_syscall(pyseccomp.system_arch(), name)

    # With arguments of 0, none of these does anything; without the filter each fails in another way.
    calls = {"keyctl": "EPERM", "bpf": "EPERM", "io_uring_setup": "ENOSYS", "clone3": "ENOSYS"}
    script = f"""import ctypes, errno, socket, subprocess, threading
libc = ctypes.CDLL(None, use_errno=True)
for number in {[number(name) for name in calls]}:
    libc.syscall(number, 0, 0, 0, 0, 0)
    print(errno.errorcode[ctypes.get_errno()])
libc.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
print(errno.errorcode[ctypes.get_errno()])
threading.Thread(target=subprocess.run, args=["true"]).start()
socket.if_nameindex()
"""
    async with BubblewrapSandbox() as sandbox:
        assert (await sh(sandbox, "python3", stdin=script.encode())).split() == [
            *calls.values(),
            "EAFNOSUPPORT",
        ]


REAL_PROGRAMS = {
    "gcc": "echo 'int main() { return 0; }' > a.c && gcc a.c -pthread && ./a.out && echo works",
    "psql": """PATH=$PATH:$(ls -d /usr/lib/postgresql/*/bin | tail -1); initdb -N db >/dev/null &&
        pg_ctl -D db -o '-k /tmp' -l log -w start >/dev/null &&
        psql -h /tmp -Atc "select 'works'" postgres""",
    "chromium": """echo '<script>document.write("wor" + "ks")</script>' > a.html
        /usr/lib/chromium/chromium --headless --no-sandbox --disable-gpu --dump-dom a.html""",
}


@pytest.mark.thorough
@pytest.mark.parametrize("program", REAL_PROGRAMS)
async def test_compilers_postgres_and_chromium_run_under_the_filter(program):
    if not shutil.which(program, path="/usr/bin"):
        pytest.skip(f"{program} is not installed")
    async with BubblewrapSandbox() as sandbox:
        assert "works" in await sh(sandbox, REAL_PROGRAMS[program], timeout=170)
