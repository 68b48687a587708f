import asyncio
import hashlib
import re

import pytest

from agent.errors import ToolError
from agent.sandboxes import BubblewrapSandbox
from agent.tools import sandbox_tools


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_the_tools_take_the_documented_arguments():
    schemas = {name: tool.spec.parameters for name, tool in sandbox_tools(BubblewrapSandbox()).items()}
    assert {
        name: (s["required"], sorted({*s["properties"]} - {*s["required"]})) for name, s in schemas.items()
    } == {
        "bash": (["command"], ["timeout"]),
        "read": (["path"], ["limit", "offset"]),
        "write": (["path", "content"], []),
        "edit": (["path", "old_string", "new_string"], ["replace_all"]),
        "glob": (["pattern"], ["path"]),
        "grep": (["pattern"], ["include", "path"]),
        "python": (["code"], ["timeout"]),
    }
    with pytest.raises(ValueError, match=r"'shell'.*bash, read"):
        sandbox_tools(BubblewrapSandbox(), ["shell"])


async def test_bash_takes_any_shell_text(use, sandbox):
    for command, expected in {
        "echo a # a comment": "a",
        "cat <<'END'\n$HOME 'x'\nEND": "$HOME 'x'",
        "echo a; echo b >&2; echo c > /dev/stderr; echo d": "a\nb\nc\nd",
        "cat; true & wait": "(no output)",
        r"printf '\033[31mred\033[0m \xff'": "red \ufffd",
        "echo no; exit 3": "no\n[Exit code 3]",
        "true\nnonesuch": "bash: line 2: nonesuch: command not found\n[Exit code 127]",
    }.items():
        output = await use("bash", command=command)
        assert (output.text, output.is_error) == (expected, "Exit code" in expected)
    assert (await use("bash", command="echo hi; exit 4")).facts == {
        "exit_code": 4,
        "output_sha256": sha256(b"hi\n"),
    }
    assert (await sandbox.exec("ls -A /tmp")).stdout == b""


async def test_a_background_process_outlives_its_command(use):
    assert (await use("bash", command="sleep 300 & echo $! > pid; echo started")).text == "started"
    assert not (await use("bash", command="kill $(cat pid)")).is_error


async def test_a_timeout_kills_and_keeps_the_output_so_far(use):
    output = await use("bash", command="echo begun; sleep 300", timeout=9999, options={"max_timeout": 1})
    assert output.is_error
    assert output.text.startswith("begun\n[Timed out after 1 s")


async def test_endless_output_ends_at_the_timeout(use):
    output = await use("bash", command="yes", timeout=0.3)
    assert "Timed out" in output.text
    assert len(output.text) < 13_000


async def test_cancelling_kills_the_command(use, sandbox):
    running = asyncio.create_task(use("bash", command="sleep 300 & echo $! > pid; wait"))
    await sandbox.exec("until [ -s pid ]; do sleep .02; done")
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
    assert not (await sandbox.exec("while kill -0 $(cat pid); do sleep .02; done", timeout=20)).timed_out


@pytest.mark.parametrize("size", [12_001, 5_000_000])
async def test_long_output_is_cut_and_the_whole_is_kept(use, sandbox, size):
    whole = "".join(f"{n}\n" for n in range(1, 900_000)).encode()[:size]
    output = await use("bash", command=f"seq 900000 | head -c {size}")
    assert len(output.text) < 13_000
    assert output.text.startswith("1\n2\n")
    assert output.text.endswith(whole[-20:].decode().rstrip())
    assert output.facts["output_sha256"] == sha256(whole)
    assert await sandbox.download(re.search(r"The whole is in (\S+);", output.text)[1]) == whole


async def test_a_log_that_cannot_be_written_is_not_promised(use):
    output = await use("bash", command="chmod a-w /tmp; seq 400000")
    assert "could not be kept" in output.text


@pytest.mark.thorough
async def test_python_makes_workbooks_and_charts_in_the_working_folder(use, sandbox):
    await sandbox.exec("mkdir 'a b'")
    code = "import pandas as p, matplotlib as m; p.DataFrame([1]).to_excel('x.xlsx')"
    code += "; print(m.get_backend()); 1/0"
    output = await use("python", code=code, options={"cwd": "a b"})
    assert re.match(r"(?is)agg\n.*ZeroDivisionError.*Exit code 1", output.text)
    assert (await sandbox.download("a b/x.xlsx")).startswith(b"PK")


async def test_write_and_read_take_odd_names_and_exact_text(use, sandbox):
    path, content = "new/-a 'b' $(c)\né.txt", "one $& \\1\r\n\ttwo"
    await sandbox.upload("json.py", b"raise SystemExit('a module from the workspace ran')")
    await use("write", path=path, content=content)
    assert await sandbox.download(path) == content.encode()
    assert (await use("read", path=path)).text == "1\tone $& \\1\n2\t\ttwo"


async def test_read_is_capped_whatever_the_range(use, sandbox):
    await sandbox.exec("seq 9000 > n; yes $(seq 200) | head -999 > wide; seq 99999 | tr -d '\\n' > line")
    assert (await use("read", path="n", offset=7, limit=2)).text.startswith("7\t7\n8\t8\n[The file goes on")
    assert (await use("read", path="n", limit=10**6)).text.endswith("offset=2001.]")
    assert len((await use("read", path="wide", offset=2, limit=900)).text) < 51_000
    assert len((await use("read", path="line")).text) < 2200


async def test_what_cannot_be_done_says_why(use, sandbox):
    await sandbox.exec("mkfifo pipe; mkdir d; printf 'a\\0' > bin; printf 'aaa\\n\\tx  y\\n' > f")
    edit = {"path": "f", "new_string": "z"}
    for name, arguments, cause in [
        ("read", {"path": "gone"}, "No such file"),
        ("read", {"path": "pipe"}, "not a regular file"),
        ("read", {"path": "d"}, "is a folder"),
        ("read", {"path": "bin"}, "binary"),
        ("read", {"path": "f", "offset": 9}, "only 2 lines"),
        ("write", {"path": "/usr/x", "content": ""}, "Read-only"),
        ("edit", edit | {"old_string": ""}, "old_string: String should have at least 1"),
        ("edit", edit | {"old_string": "aa"}, "occurs 2 times"),
        ("edit", edit | {"old_string": "x y"}, "other spaces"),
        ("grep", {"pattern": "f("}, "not a valid regular expression"),
        ("grep", {"pattern": "a", "path": "gone"}, "No such file"),
        ("glob", {"pattern": "{a,b}" * 30}, "alternatives"),
    ]:
        with pytest.raises(ToolError, match=cause):
            await use(name, **arguments)
    assert await sandbox.download("f") == b"aaa\n\tx  y\n"


async def test_edit_changes_only_what_was_asked(use, sandbox):
    await sandbox.exec("touch real; chmod 755 real; ln -s real link")
    for before, old, new, after in [
        (b"a = 1", "1", r"$$ $& \1 \g<0>", rb"a = $$ $& \1 \g<0>"),
        (b"\xef\xbb\xbfa\r\nb\r\nc", "a\nb", "x\ny\nz", b"\xef\xbb\xbfx\r\ny\r\nz\r\nc"),
        (b"a\r\nb\nc\r\n", "b", "x\ny", b"a\r\nx\ny\nc\r\n"),
        (b"a\r\nb", "\nb", "\nc", b"a\r\nc"),
        (b"caf\xe9 old \xff", "old", "new", b"caf\xe9 new \xff"),
        ("a\r\nb".encode("utf-16"), "b", "é\nc", "a\r\né\r\nc".encode("utf-16")),
    ]:
        await sandbox.upload("real", before)
        await use("edit", path="link", old_string=old, new_string=new)
        assert await sandbox.download("real") == after
    await sandbox.upload("real", b"a a a")
    assert "3" in (await use("edit", path="link", old_string="a", new_string="b", replace_all=True)).text
    assert (await sandbox.exec("[ -L link -a -x real ] && cat real")).stdout == b"b b b"


async def test_glob_and_grep_see_the_project_and_not_its_clutter(use, sandbox):
    await sandbox.exec(
        """git init -q; echo out/ > .gitignore; mkdir -p src/deep 'src/[id]' out
        for f in a.ts src/b.ts src/deep/c.tsx 'src/[id]/d.js' out/e.ts .git/f.ts
        do echo 'needle 42' > "$f"; done
        git config core.fsmonitor 'touch ran'; seq 150 > many"""
    )
    for pattern, expected in {
        "**/*.{ts,tsx}": "a.ts\nsrc/b.ts\nsrc/deep/c.tsx",
        "*.ts": "a.ts",
        "./src/*/*": "src/[id]/d.js\nsrc/deep/c.tsx",
        "src/[id]/*": "src/[id]/d.js",
        "out/**": "out/e.ts",
        f"{sandbox.workdir}/*.ts": f"{sandbox.workdir}/a.ts",
    }.items():
        assert (await use("glob", pattern=pattern)).text == expected
    found = await use("grep", pattern=r"(pin|needle) \d+$", include="*.ts")
    assert found.text == "a.ts:1:needle 42\nsrc/b.ts:1:needle 42"
    assert (await use("grep", pattern="[[:digit:]]", path="out")).text == "out/e.ts:1:needle 42"
    assert (await use("grep", pattern=".", path="many")).text.endswith(
        "Narrow the pattern, path or include.]"
    )
    assert (await use("glob", pattern="ran")).text.startswith("No files match")


async def test_grep_shows_a_secret_file_only_when_the_path_names_it(use, sandbox):
    await sandbox.exec(
        """mkdir app .ssh; for f in .env app/.env.local app/tls.KEY .ssh/config; do echo KEY=hush > $f; done
        echo KEY=sample > .env.example; ln -s .env notes; ln -s .ssh docs"""
    )
    for arguments in ({}, {"include": ".env"}, {"path": "notes"}, {"path": "docs"}, {"path": "app"}):
        text = (await use("grep", pattern="KEY", **arguments)).text
        assert "hush" not in text
        assert "may hold secrets" in text
    assert "sample" in (await use("grep", pattern="KEY")).text
    assert (await use("grep", pattern="KEY", path=".env")).text == ".env:1:KEY=hush"
