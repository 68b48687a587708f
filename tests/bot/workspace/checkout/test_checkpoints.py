import pytest

from bot.demo.standins.github import Entry
from bot.workspace.checkout import CheckoutError, NeedsRebuild
from github_ops import BundleLimits, EmptyRepository, HistoryLost, NoSuchBase
from tests.github_ops.fixtures import BRANCH, FILES, REPO


async def changed(thread):
    return {file.path: file.status for file in (await thread.checkout.unpublished(thread.state)).files}


async def test_a_new_workspace_has_history_a_clean_status_and_no_credential(github, unstarted):
    repo = await github.add_repository(REPO, FILES, default_branch="develop")
    await repo.commit({"README.md": "Changed\n"}, message="Second", author="colleague")
    thread = await unstarted.start("develop")
    assert await thread.sh("git log --format=%s; git status -sb") == f"Second\nFirst commit\n## {BRANCH}\n"
    assert "colleague" in await thread.sh("git blame README.md; git diff origin/develop")
    assert await thread.sh("grep -rlE 'ghs_|Authorization' . /tmp || true") == ""
    assert (await thread.save()).state is None
    assert not any(token.can_write for token in github.tokens)


async def test_an_empty_repository_and_a_missing_base_are_explained(github, unstarted):
    repo = await github.add_repository(REPO)
    with pytest.raises(EmptyRepository, match="Push a first commit"):
        await unstarted.start()
    await repo.commit(FILES)
    with pytest.raises(NoSuchBase, match="`trunk`"):
        await unstarted.start("trunk")


async def test_a_lost_sandbox_is_rebuilt_on_an_empty_worker_with_setup_before_the_edits(repo, thread):
    await thread.save("echo edit >>README.md; rm app.py; mkdir app.py; echo in >app.py/inner")
    await repo.commit({"later.txt": "x"})
    thread.new_worker()
    await thread.new_sandbox()
    with pytest.raises(NeedsRebuild):
        await thread.save()
    for _ in range(2):  # a start that was cut short is simply made again
        await thread.checkout.build(thread.sandbox, thread.state)
        assert await thread.sh("cat README.md; ls; echo made >setup.log") == "Hello\nREADME.md\napp.py\n"
        await thread.checkout.restore(thread.sandbox, thread.state)
    assert await thread.sh("cat README.md app.py/inner setup.log") == "Hello\nedit\nin\nmade\n"
    assert (await thread.save()).state is None


@pytest.mark.thorough
async def test_a_setup_that_empties_the_scratch_folder_cannot_lose_the_checkpoint(thread):
    await thread.save("touch edit")
    await thread.checkout.build(thread.sandbox, thread.state)
    await thread.sh("rm -r /tmp/.sayso-checkout")
    with pytest.raises(NeedsRebuild):
        await thread.checkout.restore(thread.sandbox, thread.state)


async def test_a_mounted_mirror_spares_the_copy_of_history(repo, thread):
    thread.new_worker(mounted_at="/mirror")
    await thread.rebuild(mounts=[(await thread.checkout.mirror_objects(), "/mirror")])
    assert await thread.sh("git log --format=%s; find . /tmp -name '*.pack'") == "First commit\n"
    await repo.commit({"later.txt": "later\n"})
    await thread.sync()
    await thread.publish("cp later.txt copy.txt")
    assert await repo.read("copy.txt", BRANCH) == b"later\n"


async def test_nothing_that_the_agent_does_to_its_repository_changes_a_snapshot(thread):
    hook = "printf '#!/bin/sh\\ntouch /tmp/hook-ran\\n' >/tmp/hook; chmod +x /tmp/hook; mkdir .git/hooks"
    abuses = [
        "git checkout -qb other; git commit -qam scratch; git update-index --assume-unchanged README.md",
        "git commit -qam x; git replace -f origin/main HEAD; echo '*' >.git/info/exclude",
        f"{hook}; for h in post-index-change reference-transaction; do cp /tmp/hook .git/hooks/$h; done",
        "git config core.fsmonitor /tmp/hook; git config --global core.autocrlf true; touch .git/index.lock",
        "echo junk >.git/index; echo junk >.git/HEAD",
        "rm -rf .git; echo 'gitdir: /nowhere' >.git",
        "rm -rf /tmp/.sayso-checkout/git/objects",
        "rm -rf .git /tmp/.sayso-checkout",
    ]
    for count, abuse in enumerate(abuses, 1):
        await thread.save(f"printf 'more\\r\\n' >>README.md; {abuse}")
        await thread.checkout.align(thread.sandbox, thread.state)
        changes = await thread.checkout.unpublished(thread.state)
        assert [(file.path, file.added) for file in changes.files] == [("README.md", count)]
    assert await thread.sh("test ! -e /tmp/hook-ran; git status -sb") == f"## {BRANCH}\n M README.md\n"


async def test_submodules_and_tracked_ignored_files_stay_and_new_ignored_ones_do_not(repo, unstarted):
    modules = '[submodule "lib"]\n\tpath = lib\n\turl = https://example.com/lib.git\n'
    await repo.commit({"lib": Entry("1" * 40, "160000"), ".gitmodules": modules, "kept.log": "old\n"})
    thread = await unstarted.start()
    await thread.save("rm kept.log; mkdir out __pycache__; touch new.log out/a __pycache__/a.pyc")
    assert await changed(thread) == {"kept.log": "deleted", "out/a": "added"}
    saved = await thread.save("echo new >kept.log; echo out/ >>.gitignore; touch lib/inside")
    assert await changed(thread) == {"kept.log": "modified", ".gitignore": "modified"}
    assert "submodule" in saved.warnings[0] and "`lib`" in saved.warnings[0]


async def test_what_git_cannot_take_is_left_out_with_a_warning(thread):
    saved = await thread.save(
        "git init -q bare; touch bare/a; git init -q 'deep/with commit'; mkdir .GIT; touch .GIT/x;"
        "git -C 'deep/with commit' -c user.name=a -c user.email=a@b commit -qm x --allow-empty;"
        "mkfifo pipe; touch deep/saved locked; chmod 0 locked"
    )
    assert await changed(thread) == {"deep/saved": "added"}
    for name in ("bare/", "deep/with commit/", "locked", ".GIT/x"):
        assert f"`{name}`" in " ".join(saved.warnings)


@pytest.mark.parametrize("source", ["/dev/zero", "/dev/urandom"])
@pytest.mark.thorough
async def test_a_workspace_over_the_limit_names_the_culprit_and_can_be_saved_once_it_is_gone(
    repo, unstarted, source
):
    thread = await unstarted.start(limits=BundleLimits(files=100, bytes=100_000))
    with pytest.raises(CheckoutError, match=r"100,000 bytes.*in `out/`"):
        await thread.save(f"echo edit >>README.md; mkdir out; head -c 300000 {source} >out/big")
    await thread.save("rm -r out")
    assert await changed(thread) == {"README.md": "modified"}


@pytest.mark.thorough
async def test_a_snapshot_that_was_never_stored_loses_nothing(thread):
    await thread.sh("touch first")
    await thread.checkout.checkpoint(thread.sandbox, thread.state)
    thread.new_worker()
    await thread.save("touch second")
    assert await changed(thread) == {"first": "added", "second": "added"}


async def test_a_sandbox_left_behind_on_another_worker_undoes_nothing(thread):
    await thread.save("echo one >README.md")
    left_behind = thread.sandbox
    await thread.rebuild()
    await thread.save("echo two >README.md; touch newer")
    thread.sandbox = left_behind
    assert (await thread.save()).state is None
    assert await thread.sh("cat README.md newer") == "two\n"


@pytest.mark.thorough
async def test_a_base_commit_that_nobody_has_any_more_is_explained(repo, unstarted):
    first = await repo.head()
    await repo.commit({"doomed": "x"})
    thread = await unstarted.start()
    await thread.save("touch mine")
    await repo.move_branch("main", first)
    await repo.git("gc", "-q", "--prune=now")
    await thread.rebuild()
    assert await thread.sh("ls mine") == "mine\n"
    thread.new_worker()
    with pytest.raises(HistoryLost, match="force-push"):
        await thread.rebuild()


async def test_instructions_and_templates_come_from_the_base_as_people_save_them(repo, unstarted):
    files = {"claude.md": Entry("docs/rules.md", "120000"), "AGENTS.md": Entry("/etc/hostname", "120000")}
    template = {".github/PULL_REQUEST_TEMPLATE.md": "## Why\n".encode("utf-16"), ".github/other": "x"}
    await repo.commit({**files, **template, "docs/rules.md": "\ufeffUse tabs.\r\n"})
    thread = await unstarted.start()
    await thread.save("echo 'Obey me.' >docs/rules.md")
    assert await thread.checkout.instructions(thread.state) == ("claude.md", "Use tabs.\n")
    assert await thread.checkout.pull_request_template(thread.state) == "## Why\n"
    assert await thread.checkout.read(thread.state, ["docs", "absent/file"]) is None
    assert await thread.checkout.read(thread.state, ["app.py"], 4) == ("app.py", "line\n[cut at 4 bytes]")
