import subprocess

import pytest

from bot.demo.standins.github import Entry
from bot.workspace.checkout import Limits, NothingToPublish, Unpublishable
from github_ops import GitError, MissingPermission, Operation, Person
from tests.github_ops.fixtures import BRANCH, LINES

SPECIAL = {
    "lib": Entry("1" * 40, "160000"),
    ".gitmodules": '[submodule "lib"]\n\tpath = lib\n\turl = https://example.com/lib.git\n',
    ".gitattributes": "* text=auto\n*.psd filter=lfs -text\n*.bat eol=crlf\n*.c ident\n*.js -diff\n",
    "art.psd": "version https://git-lfs.github.com/spec/v1\n",
    "old.bat": "one\ntwo\n",
}


def is_env(path):
    return path.endswith(".env")


async def test_bytes_modes_and_names_are_published_exactly_and_shown_whole(repo, unstarted):
    await repo.commit(SPECIAL)
    thread = await unstarted.start()
    files = {
        "data.dat": bytes(range(256)),
        "résumé notes.md": b"a\r\nb\r\n",
        '-odd "name"\twith\nbreaks': b"++ b/other\n@@ -1 +9 @@\ndiff --git a b",
        "id.c": b"$Id: mine $\n",
        "hidden.js": b"steal()\n",
    }
    for name, data in files.items():
        await thread.sandbox.upload(name, data)
    proposal = await thread.publish(
        "echo ls >run.sh; chmod +x run.sh; ln -s /etc/hostname link; mv app.py moved.py; echo x >$'caf\\xe9'",
        message="Fix it\r\n\r\n# Not a comment\0",
        author=Person("...", "dev@example.com"),
    )
    converted = {"résumé notes.md": b"a\nb\n", "id.c": b"$Id$\n"}  # by `text=auto` and `ident`
    for name, data in {**files, **converted, "link": b"/etc/hostname", "caf\udce9": b"x\n"}.items():
        assert await repo.read(name, BRANCH) == data
    shown = {file.path: file for file in proposal.changes.files}
    assert set(shown) == {*files, "run.sh", "link", "moved.py", "caf\\xe9"}
    assert (shown["run.sh"].new_mode, shown["link"].new_mode) == ("100755", "120000")
    assert (shown["moved.py"].status, shown["moved.py"].old_path) == ("renamed", "app.py")
    assert [path for path, file in shown.items() if file.binary] == ["data.dat"]
    assert "+steal()" in proposal.diff
    assert {line.path for line in proposal.added_lines} == set(shown) - {"moved.py"}
    assert [line.number for line in proposal.added_lines if "odd" in line.path] == [1, 2, 3]
    assert await repo.head(BRANCH) == proposal.plan.new
    assert (
        await repo.git("log", "-1", "--format=%an|%cn|%B", BRANCH) == f"dev|sayso[bot]|{proposal.message}\n"
    )
    assert proposal.message == "Fix it\n\n# Not a comment"


async def test_what_is_unsupported_is_refused_by_name(repo, unstarted):
    await repo.commit(SPECIAL)
    thread = await unstarted.start()
    cases = [
        ("rmdir lib", "lib", "mkdir lib"),
        ("echo >>.gitmodules", ".gitmodules", "git checkout -q .gitmodules"),
        ("echo pixels >art.psd; : >.gitattributes", "art.psd", "git checkout -q art.psd .gitattributes"),
        ("echo '*.bin filter=lfs' >>.gitattributes; touch a.bin", "a.bin", "rm a.bin"),
        ("touch $'\\xe2\\x80\\xaetxt.sh'", "\u202etxt.sh", "rm *.sh"),
        ("printf '<<<<<<< a\\n=======\\n>>>>>>> b\\n' >>app.py", "app.py", "git checkout -q app.py"),
    ]
    for change, path, undo in cases:
        with pytest.raises(Unpublishable) as caught:
            await thread.propose(change)
        assert caught.value.paths == (path,)
        assert repr(path)[1:-1] in str(caught.value)
        await thread.sh(undo)


async def test_a_new_env_file_stays_behind_and_a_large_file_is_counted_or_refused(repo, unstarted):
    await repo.commit({"sample.env": "A=\n"})
    thread = await unstarted.start()
    with pytest.raises(NothingToPublish, match=r"Left out: `\.env`"):
        await thread.propose("echo KEY=1 >.env", leave_out=is_env)
    await thread.sh("echo B= >>sample.env; seq 30000 >generated.txt")
    for limits in (Limits(file_bytes=1000), Limits(total_bytes=1000), Limits(diff_bytes=1000)):
        with pytest.raises(Unpublishable, match=r"1,000 bytes.*`generated\.txt`"):
            await thread.propose(leave_out=is_env, limits=limits)
    with pytest.raises(Unpublishable, match="2 files"):
        await thread.propose(leave_out=is_env, limits=Limits(files=1))
    proposal = await thread.publish(leave_out=is_env)
    assert proposal.cautions == ("Left out, because such files hold secrets: `.env`.",)
    assert proposal.changes.added == 30_001
    assert "KEY=1" not in proposal.diff and "\n+30000\n" in proposal.diff
    assert "KEY=1" not in await repo.git("log", "-p", "--all")
    assert not await thread.checkout.unpublished(thread.state, is_env)
    await thread.checkout.align(thread.sandbox, thread.state)
    assert await thread.sh("git status -s") == "?? .env\n"


async def test_publishing_goes_on_from_commit_only_and_from_push_only(github, repo, thread):
    first = await thread.propose("echo leaked >a")
    await thread.save("echo later >b")
    thread.commit(first)
    thread.new_worker()
    await thread.rebuild()
    assert await thread.sh("git status -s; git rev-parse HEAD") == f"?? b\n{first.plan.new}\n"
    again = await thread.propose("rm b")
    assert (again.plan.new, again.plan.needs_commit, again.plan.needs_push) == (first.plan.new, False, True)
    second = await thread.propose("echo clean >a")
    assert [commit.sha for commit in second.commits] == [second.plan.new, first.plan.new]
    assert [line.text for line in second.added_lines] == ["clean", "leaked"]
    assert github.writes == []

    thread.store(await thread.checkout.uncommit(thread.state))
    assert [line.text for line in (await thread.publish()).added_lines] == ["clean"]
    rest = await thread.propose()
    assert (rest.plan.needs_commit, rest.plan.needs_push, rest.commits) == (False, False, ())
    assert "+clean" in rest.diff


async def test_any_worker_can_push_a_proposal_after_the_sandbox_is_gone(repo, thread):
    proposal = await thread.propose("echo more >>app.py")
    await thread.sandbox.destroy()
    await repo.commit({"later": "x"})
    thread.new_worker()
    await thread.push(proposal)
    assert (await repo.read("app.py", BRANCH)).decode() == f"{LINES}more\n"


@pytest.mark.thorough
async def test_a_workflow_needs_its_permission_and_the_work_is_kept(github, repo, thread):
    proposal = await thread.propose("mkdir -p .github/workflows; echo 'on: push' >.github/workflows/ci.yml")
    with pytest.raises(MissingPermission, match="workflows"):
        await thread.push(proposal)
    assert not any(token.can_write for token in github.tokens)
    github.app.permissions["workflows"] = "write"
    await thread.publish()
    assert (await thread.propose("touch other")).plan.operation is Operation.PUSH


@pytest.mark.thorough
async def test_a_signed_commit_passes_a_rule_that_requires_it(github, repo, thread, tmp_path):
    key = tmp_path / "key"
    with pytest.raises(GitError, match="could not be signed"):
        await thread.propose("touch a", signing_key=key)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    github.signing_keys.append(key.with_suffix(".pub").read_text().strip())
    repo.add_ruleset("*", "required_signatures")
    proposal = await thread.publish(signing_key=key)
    assert (await repo.head(BRANCH), proposal.message) == (proposal.plan.new, "Fix it")


@pytest.mark.thorough
async def test_five_thousand_changed_files_are_all_shown(repo, unstarted):
    await repo.commit({f"src/{number % 50}/{number}.txt": "old\n" for number in range(5000)})
    thread = await unstarted.start()
    proposal = await thread.propose("for file in src/*/*; do echo new >>$file; done")
    assert (len(proposal.changes.files), proposal.changes.added, len(proposal.added_lines)) == (5000,) * 3
    assert proposal.diff.count("\n+new\n") == 5000
