"""What is published is what `git add --all` in a normal clone gives. The judge is git itself."""

import asyncio
import codecs
import os
import random
import re
import subprocess
from pathlib import PurePath
from shlex import quote

import pytest

from agent.tools import sandbox_tools
from tests.github_ops.fixtures import BRANCH, REPO

RULES = [
    "* text=auto",
    "*.cmd text eol=crlf",
    "*.sh text eol=lf",
    "*.txt text",
    "*.txt -text",
    "*.c ident",
    "*.ps1 text working-tree-encoding=UTF-16LE eol=crlf",
    "*.lat working-tree-encoding=ISO-8859-1",
    "*.dat binary",
    "*.txt filter=undefined",
]
IGNORES = ["*.log", "build/", "!keep.log", "/top.*", "*.dat", "deep/**/a.*", "# a comment", "trailing.txt  "]
FOLDERS = ["", "src/", "build/", "deep/er/", "with space/", "é/"]
STEMS = ["a", "b", "keep", "top", "trailing", "-dash", "[x]", "quo'te", '"q"']
ENDINGS = [".txt", ".cmd", ".sh", ".c", ".ps1", ".lat", ".dat", ".log"]


class Person:
    """Edits a plain clone, and the sandbox in the same way."""

    def __init__(self, seed, clone):
        self.random, self.clone, self.thread = random.Random(seed), clone, None

    def git(self, command):
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "HOME": os.devnull}
        done = subprocess.run(["bash", "-ec", command], cwd=self.clone, env=environment, capture_output=True)
        assert done.returncode == 0, (command, done.stderr)
        return done.stdout.decode()

    async def tool(self, name, **arguments):
        output = await sandbox_tools(self.thread.sandbox)[name].run(arguments)
        assert not output.is_error, output.text
        return output.text

    async def shell(self, command):
        self.git(command)
        if self.thread:
            await self.tool("bash", command=command)

    def new_path(self):
        return "".join(self.random.choice(parts) for parts in (FOLDERS, STEMS, ENDINGS))

    def old_path(self):
        found = (path for path in self.clone.rglob("*") if path.is_file() and not path.is_symlink())
        names = sorted(str(path.relative_to(self.clone)) for path in found)
        return self.random.choice([name for name in names if ".git" not in name] or [None])

    def content(self, path):
        ends = self.random.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])
        lines = ["café", "$Id$", *(f"v{self.random.randrange(10**9)}x" for _ in range(3))]
        text = "".join(line + self.random.choice(ends) for line in lines)
        fixed = {".ps1": "utf-16-le", ".lat": "latin-1"}.get(PurePath(path).suffix)
        return text.encode(fixed or self.random.choice(["utf-8", "utf-8", "utf-8-sig", "cp1252", "utf-16"]))

    async def generate(self, path=None):
        path = path or self.new_path()
        escaped = "".join(f"\\x{byte:02x}" for byte in self.content(path))
        await self.shell(
            f"mkdir -p {quote(f'./{PurePath(path).parent}')}; printf '{escaped}' >./{quote(path)}"
        )
        return path

    async def regenerate(self):
        await self.generate(self.old_path())

    def change_a_value(self):
        """In the clone's bytes. Gives the path and the value, unless the tools take the file for binary."""
        path = self.old_path()
        data = (self.clone / path).read_bytes() if path else b"\0"
        codec = "utf-16-le" if data.startswith(codecs.BOM_UTF16_LE) else "latin-1"
        text = data.decode(codec, "replace")
        if "\0" in text or text.count("\nv") != 3:  # git itself garbles UTF-16 that is marked as `text`
            return None
        value = text[text.index("\nv") + 1 :].partition("x")[0]
        (self.clone / path).write_bytes(text.replace(value, f"{value}0").encode(codec))
        return path, value

    async def edit(self):
        if changed := self.change_a_value():
            path, value = changed
            await self.tool("edit", path=path, old_string=value, new_string=f"{value}0")

    async def read_and_write(self):
        if changed := self.change_a_value():
            path, value = changed
            shown = re.findall(r"^\d+\t(.*)", await self.tool("read", path=path), re.M)
            await self.tool("write", path=path, content="\n".join([*shown, ""]).replace(value, f"{value}0"))

    async def change_mode(self):
        if path := self.old_path():
            await self.shell(f"chmod {self.random.choice('+-')}x ./{quote(path)}")

    async def rename(self):
        if old := self.old_path():
            new = f"moved-{self.random.randrange(10**6)}{PurePath(old).suffix}"
            plain = f"mv ./{quote(old)} {new}"
            by_git = f"git --literal-pathspecs mv ./{quote(old)} {new} || {plain}"
            await self.shell(self.random.choice([plain, by_git]))

    async def delete(self):
        if path := self.old_path():
            await self.shell(f"rm ./{quote(path)}")

    async def link(self):
        await self.shell(f"ln -s {quote('./' + self.new_path())} link-{self.random.randrange(10**6)}")

    async def force_add(self):
        path = await self.generate(f"build/forced-{self.random.randrange(10**6)}.log")
        await self.shell(f"git add --force {path}")

    async def untrack(self):
        if path := self.old_path():
            await self.shell(f"git --literal-pathspecs rm -qf --cached --ignore-unmatch ./{quote(path)}")

    async def ignore(self):
        await self.shell(f"echo {quote(self.random.choice(IGNORES))} >>.gitignore")

    async def set_attribute(self):
        """In a folder of its own: whether a clone converts the older files too depends on their times."""
        folder = f"new-{self.random.randrange(10**6)}"
        await self.shell(f"mkdir {folder}; echo {quote(self.random.choice(RULES))} >{folder}/.gitattributes")
        for ending in self.random.sample(ENDINGS, 3):
            await self.generate(f"{folder}/a{ending}")

    async def do_something(self):
        moves = [self.generate, self.regenerate, self.edit, self.read_and_write, self.change_mode]
        moves += [self.rename, self.edit, self.read_and_write]
        moves += [self.delete, self.link, self.force_add, self.untrack, self.ignore, self.set_attribute]
        await self.random.choice(moves)()


SEEDS = range(int(os.environ.get("SEEDS", "8")))


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.thorough] * (n > 0)) for n in SEEDS])
async def test_random_edits_give_the_same_tree_as_in_a_plain_clone(github, unstarted, tmp_path, seed):
    commit = "git -c user.name=a -c user.email=a@example.com commit -qm edit --allow-empty"
    (first := tmp_path / "first").mkdir()
    person = Person(seed, first)
    (first / ".gitattributes").write_text("".join(f"{rule}\n" for rule in person.random.sample(RULES, 5)))
    (first / ".gitignore").write_text("".join(f"{line}\n" for line in person.random.sample(IGNORES, 4)))
    for _ in range(16):
        await person.generate()
    await asyncio.to_thread(person.git, f"git init -qb main; git add --all --force; {commit}")
    repo = await github.add_repository(REPO, first)
    person.git(f"git clone -q {repo.path} ../clone")
    person.clone, person.thread = tmp_path / "clone", (thread := await unstarted.start())
    for _ in range(2):
        for step in range(14):
            await person.do_something()
            if step % 5 == 4:
                await thread.save()
        await thread.publish()
        await thread.checkout.align(thread.sandbox, thread.state)
        expected = person.git(f"git add --all; {commit}; git ls-tree -r HEAD")
        assert (await repo.git("ls-tree", "-r", BRANCH)).splitlines() == expected.splitlines()
