"""What every sandbox promises. A back end subclasses `SandboxContract` with a started `sandbox` fixture."""

import asyncio
import json
import random
import secrets

import pytest

from agent.errors import SandboxError, SandboxLost
from agent.tools import sandbox_tools


async def sh(sandbox, command, **options):
    result = await sandbox.exec(command, **options)
    assert result.exit_code == 0, result
    return result.stdout.decode().strip()


async def call(sandbox, name, **arguments):
    tool = sandbox_tools(sandbox)[name]
    output = await tool.run(tool.parse(json.dumps(arguments)))
    assert not output.is_error, output
    return output.text


async def check_python_tool(sandbox):
    await call(sandbox, "python", code="import openpyxl; openpyxl.Workbook().save('book.xlsx')")
    assert (await sandbox.download("book.xlsx")).startswith(b"PK")


async def eventually(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.02)


class Sleeper:
    """A command that never ends, and that can be found among the processes by its argument."""

    def __init__(self):
        self.seconds = str(10**8 + secrets.randbelow(10**8))
        self.command = f"sleep {self.seconds}"
        self.tree = f"setsid {self.command} & (setsid nohup {self.command} &); {self.command}"

    async def count(self, sandbox):
        pattern = f"[{self.seconds[0]}]{self.seconds[1:]}"
        return int(await sh(sandbox, f"grep -las '{pattern}' /proc/[0-9]*/cmdline | wc -l"))

    async def reach(self, sandbox, count):
        async def reached():
            return await self.count(sandbox) == count

        await eventually(reached)


class SandboxContract:
    async def test_a_command_gives_its_exit_code_and_both_streams(self, sandbox):
        result = await sandbox.exec("printf out; printf 'e\\0\\377' >&2; exit 7")
        assert (result.exit_code, result.stdout, result.stderr) == (7, b"out", b"e\0\xff")
        assert not result.timed_out and not result.truncated
        assert (await sandbox.exec("kill -TERM $$")).exit_code == 143
        assert (await sandbox.exec("no-such-program")).exit_code == 127
        assert (await sandbox.exec("if then")).exit_code == 2

    async def test_a_command_may_have_any_shape_and_length(self, sandbox):
        shapes = {
            "": "",
            "echo a # a comment": "a",
            "cat <<'END'\n$HOME 'é' \\\nEND": "$HOME 'é' \\",
            "echo a; true &": "a",
            "x=(a b); [[ ${x[1]} == b ]] && cat <(echo bash)": "bash",
            "cat\necho after": "after",
            "echo '@exit 1 MA== d2hvbGU='; echo more": "@exit 1 MA== d2hvbGU=\nmore",
            "yes | head -1": "y",
            f"x={'a' * 140_000}; echo ${{#x}}": "140000",
        }
        assert await asyncio.gather(*(sh(sandbox, shape) for shape in shapes)) == list(shapes.values())

    async def test_folder_variables_and_input_hold_for_one_command(self, sandbox):
        await sh(sandbox, "mkdir 'a b'; cd 'a b'; export LEFT=over")
        said = await sh(sandbox, 'pwd; echo "$X"; cat', cwd="a b", env={"X": "'$y\n="}, stdin=b"in")
        assert said == f"{sandbox.workdir}/a b\n'$y\n=\nin"
        assert await sh(sandbox, 'echo "$PWD$X$LEFT"') == sandbox.workdir
        assert await sh(sandbox, "echo unread", stdin=bytes(200_000)) == "unread"

    async def test_bad_input_is_refused_and_the_sandbox_lives_on(self, sandbox):
        with pytest.raises(SandboxError, match="nowhere"):
            await sandbox.exec("true", cwd="nowhere")
        with pytest.raises(SandboxError, match="nowhere"):
            await sandbox.spawn("true", cwd="nowhere")
        with pytest.raises(SandboxError, match="NUL"):
            await sandbox.exec("echo a\0; echo b")
        with pytest.raises(SandboxError, match="A=B"):
            await sandbox.exec("true", env={"A=B": "c"})
        with pytest.raises(SandboxError, match="must be text"):
            await sandbox.exec(["ls", "-l"])
        await sandbox.upload("file", b"alive")
        with pytest.raises(SandboxError, match="as bytes"):
            await sandbox.upload("file", "text")
        assert await sh(sandbox, "cat file") == "alive"

    async def test_long_output_keeps_its_head_and_tail(self, sandbox):
        result = await sandbox.exec("printf head; head -c 20000000 /dev/zero; printf tail", max_output=1000)
        assert result.truncated and result.stdout == b"head" + bytes(992) + b"tail"
        exact = await sandbox.exec("printf 12345", max_output=5)
        assert exact.stdout == b"12345" and not exact.truncated

    async def test_a_timeout_kills_the_whole_tree_and_keeps_the_output(self, sandbox):
        sleeper = Sleeper()
        result = await sandbox.exec(f"trap '' TERM; echo early; {sleeper.tree}", timeout=1)
        assert result.timed_out and result.exit_code != 0 and result.stdout == b"early\n"
        assert await sleeper.count(sandbox) == 0

    async def test_cancelling_kills_the_whole_tree_and_nothing_else(self, sandbox):
        sleeper, bystander = Sleeper(), Sleeper()
        await sh(sandbox, f"{bystander.command} &")
        task = asyncio.create_task(sandbox.exec(sleeper.tree))
        await sleeper.reach(sandbox, 3)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await sleeper.count(sandbox) == 0
        assert await bystander.count(sandbox) == 1

    async def test_a_background_process_outlasts_its_command_and_may_go_on_printing(self, sandbox):
        await sh(sandbox, "mkfifo go; (read < go; head -c 1000000 /dev/zero && touch done) &")
        await sh(sandbox, "echo > go; until [ -e done ]; do sleep 0.02; done", timeout=60)

    async def test_background_processes_are_listed_and_ended_and_running_commands_spared(self, sandbox):
        left, running = Sleeper(), Sleeper()
        await sh(sandbox, f"{left.command} & (setsid {left.command} &)")
        await sandbox.spawn(running.command)
        await left.reach(sandbox, 2)
        await running.reach(sandbox, 1)
        assert [process.command for process in await sandbox.end_background()] == [left.command] * 2
        assert await sandbox.background() == []
        assert (await left.count(sandbox), await running.count(sandbox)) == (0, 1)

    async def test_commands_run_side_by_side(self, sandbox):
        await sh(sandbox, "mkfifo meet")
        heard, _ = await asyncio.gather(sh(sandbox, "cat meet"), sh(sandbox, "echo hello > meet"))
        assert heard == "hello"

    async def test_a_spawned_process_converses(self, sandbox):
        process = await sandbox.spawn("read -r line; echo got $line; cat; echo bye >&2; exit 3")
        await process.write(b"one\n")
        assert await process.read() == b"got one\n"
        data = random.Random(1).randbytes(200_000)
        await process.write(data)
        await process.close_stdin()
        echoed = b""
        while piece := await process.read():
            echoed += piece
        result = await process.wait()
        assert echoed == data and (result.exit_code, result.stderr) == (3, b"bye\n")

    async def test_killing_a_spawned_process_kills_its_children(self, sandbox):
        sleeper = Sleeper()
        process = await sandbox.spawn(sleeper.tree)
        await sleeper.reach(sandbox, 3)
        await process.kill()
        assert (await process.wait()).exit_code != 0
        assert await sleeper.count(sandbox) == 0

    async def test_binary_empty_and_large_files_come_back_whole(self, sandbox):
        for data in (bytes(range(256)) + b"\r\n", b"", random.Random(2).randbytes(5_000_000)):
            await sandbox.upload("deep/er/file", data)
            assert await sh(sandbox, "wc -c < deep/er/file") == str(len(data))
            assert await sandbox.download(f"{sandbox.workdir}/deep/er/file") == data

    async def test_odd_names_are_only_names(self, sandbox):
        names = ["-rf", "a b", 'it\'s "so"', "$(touch hacked)", "two\nlines\n", "naïve ☃", "*", "a\\b", "~"]
        await asyncio.gather(*(sandbox.upload(name, name.encode()) for name in names))
        found = (await sandbox.exec("find . -type f -print0")).stdout.decode().split("\0")[:-1]
        assert sorted(found) == sorted(f"./{name}" for name in names)
        assert await asyncio.gather(*map(sandbox.download, names)) == [name.encode() for name in names]

    async def test_replacing_a_file_keeps_its_mode(self, sandbox):
        await sh(sandbox, "echo old > run; chmod +x run")
        await sandbox.upload("run", b"echo new")
        assert await sh(sandbox, "./run") == "new"

    async def test_a_transfer_that_cannot_work_says_why(self, sandbox):
        await sh(sandbox, "mkdir folder; mkfifo pipe; printf 12345 > five")
        for path, cause in {"absent": "no such file", "folder": "a folder", "pipe": "not a regular"}.items():
            with pytest.raises(SandboxError, match=f"{path}.*{cause}"):
                await sandbox.download(path)
        with pytest.raises(SandboxError, match="larger than"):
            await sandbox.download("five", max_bytes=4)
        assert await sandbox.download("five", max_bytes=5) == b"12345"
        for path in ("folder", "pipe", "five/below", "new/"):
            with pytest.raises(SandboxError, match=path):
                await sandbox.upload(path, b"x")

    async def test_sleep_ends_processes_and_keeps_files(self, sandbox):
        sleeper = Sleeper()
        assert not sandbox.tmpdir.startswith(sandbox.workdir + "/")
        await sh(sandbox, f"echo w > w; echo t > {sandbox.tmpdir}/t; setsid {sleeper.command} &")
        await sandbox.start()
        await sleeper.reach(sandbox, 1)
        await sandbox.stop()
        await sandbox.stop()
        assert await sandbox.exists()
        await sandbox.start()
        assert await sh(sandbox, f"cat w {sandbox.tmpdir}/t") == "w\nt"
        assert await sleeper.count(sandbox) == 0

    async def test_a_lost_server_is_reported_and_starting_again_recovers(self, sandbox):
        sleeper = Sleeper()
        with pytest.raises(SandboxLost):
            await sandbox.exec(f"echo kept > file; kill -9 $PPID; {sleeper.command}")
        with pytest.raises(SandboxLost):
            await sandbox.exec("true")
        await sandbox.start()
        assert await sh(sandbox, "cat file") == "kept"
        assert await sleeper.count(sandbox) == 0

    async def test_destroying_twice_leaves_nothing(self, sandbox):
        await sh(sandbox, "mkdir -p locked/in; touch locked/in/file; chmod 0 locked/in; chmod 500 locked")
        await sandbox.destroy()
        await sandbox.destroy()
        assert not await sandbox.exists()
        with pytest.raises(SandboxError):
            await sandbox.exec("true")

    async def test_the_shell_and_file_tools_work(self, sandbox):
        await call(sandbox, "write", path="src/app.py", content="answer = 41\n")
        await call(sandbox, "edit", path="src/app.py", old_string="41", new_string="42")
        assert "answer = 42" in await call(sandbox, "read", path="src/app.py")
        assert "src/app.py" in await call(sandbox, "glob", pattern="**/*.py")
        assert "answer = 42" in await call(sandbox, "grep", pattern="ans.er", include="*.py")
        assert "answer = 42" in await call(sandbox, "bash", command="cat src/app.py")

    @pytest.mark.slow  # a sandbox on another machine must first be sent matplotlib and numpy
    @pytest.mark.timeout(900)
    async def test_the_python_tool_has_its_packages(self, sandbox):
        await check_python_tool(sandbox)
