import asyncio
import os
import subprocess
import sys
import zlib
from datetime import timedelta
from pathlib import Path

import pytest

from bot.demo.standins.clock import until
from github_ops import BadBundle, BundleLimits, GitError, Operation, Repositories, TooLarge, check_git
from github_ops.git import bundles
from tests.changing import contents, paths_under
from tests.github_ops.fixtures import REPO

LIMITS = BundleLimits(files=100, bytes=100_000)
FETCH = """
import asyncio, os, pathlib, sys
from github_ops import GitHubApp, Operation, Repositories

async def main():
    names = ("APP_ID", "APP_PRIVATE_KEY", "API_URL", "SERVER_URL")
    app = GitHubApp(*(os.environ[f"GITHUB_{name}"] for name in names))
    async with app.token("acme/app", Operation.READ_CONTENTS) as token:
        await Repositories(pathlib.Path(sys.argv[1])).mirror("acme/app").fetch(token, sys.argv[2])

asyncio.run(main())
"""


async def fetch(app, mirror, commit):
    async with app.token(REPO, Operation.READ_CONTENTS) as token:
        await mirror.fetch(token, commit)


@pytest.fixture
async def forge(tmp_path, repo):
    """Makes trees that `git add` would not, and their bundles, in a repository of the test's own."""
    folder = tmp_path / "forge"
    subprocess.run(["git", "init", "-q", "--bare", folder], check=True)
    base = await repo.head()

    def git(*arguments, stdin):
        return subprocess.run(["git", "-C", folder, *arguments], input=stdin, capture_output=True).stdout

    class Forge:
        def blob(self, data):
            return git("hash-object", "-w", "--stdin", stdin=data).decode().strip()

        def tree(self, target, names, mode="100644 blob"):
            listing = "".join(f"{mode} {target}\t{name}\n" for name in names)
            return git("mktree", stdin=listing.encode()).decode().strip()

        def bundle(self, tree):
            pack = git("pack-objects", "--revs", "--stdout", stdin=f"{tree}\n".encode())
            return bundles.header(base, [tree]) + pack

    return Forge()


async def test_many_fetches_at_once_come_to_one(github, repo, app, tmp_path):
    mirrors = [Repositories(tmp_path).mirror(name) for name in (REPO, REPO.upper())] * 3
    head = await repo.head()
    await asyncio.gather(*(fetch(app, mirror, head) for mirror in mirrors))
    assert all(mirror.has(head) for mirror in mirrors)
    assert sum(call.route == "git refs" for call in github.faults.calls) == 1


@pytest.mark.thorough
async def test_a_fetch_that_was_killed_heals(github, repo, app, tmp_path):
    head, hold = await repo.head(), github.faults.hold("git fetch")
    arguments = (sys.executable, "-c", FETCH, str(tmp_path), head)
    worker = await asyncio.create_subprocess_exec(*arguments, env=os.environ | github.environment)
    await hold.reached()
    worker.kill()
    await worker.wait()
    hold.discard()
    mirror = Repositories(tmp_path).mirror(REPO)
    (mirror.path / "refs/pins").mkdir(exist_ok=True)
    (mirror.path / f"refs/pins/{head}.lock").touch()
    (mirror.objects / "pack/tmp_pack_half").touch()
    await fetch(app, mirror, head)
    assert mirror.has(head) and not list(mirror.objects.glob("pack/tmp*"))


async def test_the_token_is_in_no_argument_or_file_and_a_cancelled_git_ends(github, repo, app, repositories):
    mirror, hold = repositories.mirror(REPO), github.faults.hold("git fetch")
    task = asyncio.create_task(fetch(app, mirror, await repo.head()))
    await hold.reached()

    def commands():
        listing = subprocess.run(["ps", "-ww", "-eo", "args"], capture_output=True, errors="replace").stdout
        return [line for line in listing.splitlines() if f"{repo.url}.git" in line]

    assert commands() and not any("ghs_" in line or "Authorization" in line for line in commands())
    assert not any(b"Authorization" in data for data in contents(paths_under(mirror.path)).values())
    task.cancel()
    await asyncio.wait([task])
    await until(lambda: not commands(), "git to end")


async def test_half_made_folders_heal_and_the_users_git_settings_are_ignored(
    repo, app, repositories, tmp_path, monkeypatch
):
    (tmp_path / ".gitconfig").write_text("[broken")
    for name in ("HOME", "GIT_OBJECT_DIRECTORY", "GIT_CONFIG_PARAMETERS"):
        monkeypatch.setenv(name, str(tmp_path))
    staging, head = repositories.staging(REPO, "../a thread"), await repo.head()
    for folder in (staging.path, staging.mirror.path):
        folder.mkdir(parents=True)
        (folder / "config").write_text("[cor")
    await staging.open()
    await fetch(app, staging.mirror, head)
    assert await staging.missing([head]) == []


async def test_a_fetched_commit_outlives_a_force_push_and_gc(repo, app, staging):
    first, doomed = await repo.head(), await repo.commit({"a": "a"})
    await fetch(app, staging.mirror, doomed)
    await repo.move_branch("main", first)
    await fetch(app, staging.mirror, await repo.commit({"b": "b"}))
    subprocess.run(["git", "-C", staging.mirror.path, "gc", "-q", "--prune=now"], check=True)
    assert await staging.missing([doomed]) == []


async def test_pruning_goes_by_age_and_staging_notices_a_new_mirror(repo, repositories, staging):
    day, now = timedelta(days=1), timedelta(0)
    blob = await staging.git.text("hash-object", "-w", "--stdin", stdin=b"x")
    assert await repositories.prune(staging=day, mirrors=day) == 0
    assert await repositories.prune(staging=day, mirrors=now) == 1
    await staging.open()
    assert await staging.missing([blob]) == [blob]
    assert await repositories.prune(staging=now, mirrors=now) == 2
    assert not staging.path.exists() and not staging.mirror.path.exists()


async def test_a_small_bundle_that_expands_too_far_is_refused(repo, staging, forge):
    since = await staging.tree_of(await repo.head())
    nested = forge.tree(forge.blob(b"x"), "a")
    for _ in range(6):
        nested = forge.tree(nested, "abcdefghij", "040000 tree")
    compressible = forge.tree(forge.blob(bytes(200_000)), "a")
    repeated = forge.tree(forge.blob(bytes(60_000)), "ab")
    for tree, limit in ((nested, "100 files"), (compressible, "100,000 bytes"), (repeated, "100,000 bytes")):
        assert len(forge.bundle(tree)) < 3000
        with pytest.raises(TooLarge, match=limit):
            await staging.receive(forge.bundle(tree), [tree], since, LIMITS)
    assert await staging.missing([compressible]) == [compressible]


def test_a_delta_counts_at_the_size_of_its_result():
    delta = b"\x01" + b"\x80\x80\x80\x80\x04"  # from one byte to a gibibyte
    pack = b"PACK\0\0\0\2\0\0\0\1" + bytes([0x70 | len(delta)]) + bytes(20) + zlib.compress(delta) + bytes(20)
    with pytest.raises(TooLarge):
        bundles.packs(bundles.header("0" * 40, []) + pack, LIMITS)


async def test_a_damaged_bundle_or_a_forbidden_name_is_refused(repo, staging, forge):
    head, blob = await repo.head(), forge.blob(b"x")
    since, good = await staging.tree_of(head), forge.tree(blob, "a")
    cases = [(forge.bundle(good)[:-30], good), (b"hello", good), (forge.bundle(good), head)]
    for name in (".git", ".GIT", "..", "git~1"):
        cases.append((forge.bundle(tree := forge.tree(blob, [name])), tree))
    for bundle, tree in cases:
        with pytest.raises(BadBundle):
            await staging.receive(bundle, [tree], since, LIMITS)


async def test_an_old_git_is_refused_by_version(tmp_path, monkeypatch):
    assert (await check_git()).startswith(("2.", "3."))
    old = Path(tmp_path, "git")
    old.write_text("#!/bin/sh\necho git version 2.34.1\n")
    old.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(GitError, match=r"2\.38 or newer"):
        await check_git()


async def test_only_the_paths_whose_filter_is_lfs_are_in_lfs(app, repo, staging):
    before = await repo.head()
    attributes = "*.psd filter=lfs\n*.key filter=git-crypt\n"
    await repo.commit({".gitattributes": attributes, "a.psd": "1", "b.key": "2", "c.txt": "3"})
    await fetch(app, staging.mirror, after := await repo.head())

    assert await staging.in_lfs(after, await staging.entries(before, after)) == {"a.psd"}
