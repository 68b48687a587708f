"""What a publish holds, and what people are told when GitHub will not have it."""

import os
import subprocess

import pytest

from bot.demo.standins.github import Entry
from tests.world import FILES, FIX, PUBLISH, REPO, call

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12\n"
UNUSUAL = FILES | {
    ".gitattributes": "*.psd filter=lfs diff=lfs merge=lfs -text\n",
    ".gitmodules": '[submodule "lib"]\n\tpath = lib\n\turl = ../lib.git\n',
    "art.psd": POINTER,
    "lib": Entry("1" * 40, "160000"),
}
MAKE = """
import os, pathlib
pathlib.Path("data.dat").write_bytes(bytes(range(256)) + b"\\r\\n")
pathlib.Path("run.sh").write_text("#!/bin/sh\\n")
pathlib.Path("résumé notes.md").write_bytes(b"one\\r\\ntwo")
os.chmod("run.sh", 0o755)
os.symlink("calc.py", "link")
os.rename("README.md", "GUIDE.md")
"""
TEMPLATE = "## Why\n\n## Checklist\n- [ ] Tested"


def write(path, content):
    return call("write", path=path, content=content)


@pytest.mark.thorough
@pytest.mark.world(files=UNUSUAL, config="limits.max_publish_mb = 1")
async def test_bytes_modes_and_names_are_exact_and_what_is_unsupported_is_refused_before_the_card(world):
    thread = await world.mention(
        "add things",
        call("python", code=MAKE),
        write("art.psd", "new art"),
        PUBLISH,
        write("art.psd", POINTER),
        call("bash", command="head -c 2000000 /dev/zero > big.bin"),
        PUBLISH,
        call("bash", command="mv big.bin /tmp/"),
        PUBLISH,
        "Added.",
    )
    card = await thread.card()
    lfs, large = (notice.content for notice in thread.posts("notice"))
    assert "Git LFS files: `art.psd`" in lfs
    assert "the limit is 1.0 MiB. The largest: `big.bin`" in large
    assert large.count("The work is kept.") == 1
    (page,) = await thread.read(card)
    for line in ("data.dat  binary", "executable", "symlink", "README.md → GUIDE.md", "résumé notes.md"):
        assert line in page
    await thread.click(card, "approve")
    await thread.reply()

    repo, branch = world.repo, world.repo.pulls[0].head
    assert await repo.read("data.dat", branch) == bytes(range(256)) + b"\r\n"
    assert await repo.read("résumé notes.md", branch) == b"one\r\ntwo"
    assert await repo.read("link", branch) == b"calc.py"
    summary = await repo.git("-c", "core.quotePath=false", "diff", "--summary", "main", branch)
    assert sorted(map(str.strip, summary.splitlines())) == [
        "create mode 100644 data.dat",
        "create mode 100644 résumé notes.md",
        "create mode 100755 run.sh",
        "create mode 120000 link",
        "rename README.md => GUIDE.md (100%)",
    ]
    assert await repo.git("diff", "main", branch, "--", "lib", "art.psd", ".gitmodules") == ""


@pytest.mark.thorough
async def test_a_workflow_change_without_the_permission_is_explained_and_the_work_is_kept(world):
    workflow = write(".github/workflows/ci.yml", "on: push\n")
    thread = await world.mention("add ci", workflow, PUBLISH, "All done and published!")
    assert "lacks the `workflows: write` permission" in (await thread.notice()).content
    reply = await thread.reply()
    assert "Not published: 1 file" in reply.content
    assert thread.cards == []
    assert not [token for token in world.github.tokens if "write" in token.permissions.values()]

    world.github.app.permissions["workflows"] = "write"
    await thread.click(reply, "publish")
    card = await thread.card()
    del world.github.app.permissions["workflows"]
    await thread.click(card, "approve")
    reply = await thread.reply()
    assert "lacks the `workflows: write` permission" in reply.content
    await thread.shows("The push failed.", card)
    assert [push["status"] for push in await world.receipts(type="outcome", kind="push")] == ["failed"]
    assert world.github.writes == []

    world.github.app.permissions["workflows"] = "write"
    await thread.click(reply, "publish")
    await thread.approve()
    assert "Opened pull request #1" in (await thread.reply()).content
    assert await world.repo.read(".github/workflows/ci.yml", world.repo.pulls[0].head) == b"on: push\n"


@pytest.mark.thorough
async def test_a_ruleset_push_protection_and_a_rate_limit_are_explained_whatever_the_model_claims(world):
    repo = world.repo
    thread = await world.mention("fix add", FIX, write("notes", "house-secret-1"), PUBLISH, "Published!")
    card = await thread.card()
    repo.add_ruleset("sayso/*", "creation")  # one that was there before would have allowed no card
    await thread.click(card, "approve")
    reply = await thread.reply()
    assert "The push failed. A ruleset of acme/app forbids this push" in reply.content
    assert "Not published: 2 files" in reply.content

    repo.rules.clear()
    repo.blocked_secret = "house-secret-[0-9]"
    await thread.mention("try again", PUBLISH, write("notes", "nothing here"), PUBLISH, "Published!")
    await thread.shows("push protection found a secret", await thread.approve())
    limit = world.faults.rate_limit("POST */pulls", retry_after=900, times=None)
    await thread.approve()
    reply = await thread.reply()
    assert "The pull request failed. GitHub's rate limit was reached" in reply.content
    assert "opened no pull request" in reply.content

    limit.release()
    await thread.click(reply, "publish")
    card = await thread.card()
    assert "Approving allows:* pull request\n" in card.content
    await thread.click(card, "approve")
    assert (await thread.reply()).buttons == {}
    assert await repo.git("rev-list", "--count", f"main..{repo.pulls[0].head}") == "1"
    assert [write.kind for write in world.github.writes] == ["push", "pull_request"]


@pytest.mark.world(
    enterprise=True,
    files=FILES | {".github/PULL_REQUEST_TEMPLATE.md": TEMPLATE},
    config={"repos": {REPO: {"draft": True}}},
)
@pytest.mark.thorough
async def test_an_enterprise_server_gets_a_signed_draft_that_follows_the_template(world, tmp_path):
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    world.github.signing_keys.append(key.with_suffix(".pub").read_text().strip())
    world.repo.add_ruleset("*", "required_signatures")

    thread = await world.mention("acme/app: fix add", FIX, "- The sign was wrong.")
    reply = await thread.reply()
    assert TEMPLATE in world.model.requests[-1].system
    await thread.click(reply, "publish")
    reply = await thread.reply()
    assert "only signed commits. An operator can set SAYSO_COMMIT_SIGNING_KEY" in reply.content
    assert thread.cards == []

    world.env["SAYSO_COMMIT_SIGNING_KEY"] = key
    await world.restart()
    await thread.click(reply, "publish")
    assert "as a draft pull request?" in (await thread.approve()).content
    await thread.reply()
    (pull,) = world.repo.pulls
    assert (pull.title, pull.draft) == ("fix add", True)
    assert pull.body.startswith(f"- The sign was wrong.\n\n{TEMPLATE}\n\n---\nRequested by @requester")
    assert "BEGIN SSH SIGNATURE" in await world.repo.git("cat-file", "commit", pull.head)


@pytest.mark.thorough
@pytest.mark.parametrize("base_moves", [False, True])
async def test_a_one_line_fix_uploads_none_of_the_history(world, base_moves):
    await world.repo.commit({"asset.bin": os.urandom(2**20)})
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    card = await thread.card()
    if base_moves:
        await world.repo.commit({"later.txt": "x"})
    await thread.click(card, "approve")
    await thread.reply()
    assert len(world.repo.pulls) == 1
    assert 0 < sum(world.repo.received) < 5_000
