"""Repositories as people really keep them: with attributes, tags, submodules, history and clutter."""

import os

import pytest

from bot.demo.standins.github import Entry
from bot.errors import SaysoError
from bot.workspace.checkout import CheckoutError, NothingToPublish, Unpublishable
from bot.workspace.checkout.submodules import explain, repository_at
from github_ops import BundleLimits, MissingPermission, Operation
from tests.github_ops.fixtures import BRANCH, REPO

IDENTITY = {f"GIT_COMMITTER_{part}": "dev" for part in ("NAME", "EMAIL")}


async def test_line_ends_follow_the_attributes_and_an_untouched_file_is_never_converted(repo, unstarted):
    rules = "*.cmd text eol=crlf\n*.txt text\n*.ps1 working-tree-encoding=UTF-16\n"
    odd = {"odd.txt": "committed\r\nbefore the rule\r\n", "mixed.cmd": "a\r\nb\n"}
    await repo.commit({".gitattributes": rules, "build.cmd": "one\n", "run.ps1": "é\n", **odd})
    thread = await unstarted.start()
    assert await thread.sh("cat build.cmd; iconv -f UTF-16 -t UTF-8 run.ps1") == "one\r\né\n"
    saved = await thread.save("printf 'one\\r\\ntwo\\r\\n' >build.cmd; touch *.txt *.cmd; echo x >new.ps1")
    assert "working-tree-encoding" in saved.warnings[0] and "`new.ps1`" in saved.warnings[0]
    assert (await thread.publish()).changes.paths == ("build.cmd",)
    assert await repo.read("build.cmd", BRANCH) == b"one\ntwo\n"

    await repo.commit({".gitattributes": "*.md eol=crlf\n", "-first.md": "new\n"})
    await thread.sync()
    assert await thread.sh("cat build.cmd README.md ./-first.md") == "one\ntwo\nHello\r\nnew\r\n"
    assert (await thread.save("touch ./*")).state.lineage.tree != thread.state.lineage.baseline
    assert (await thread.propose()).own_paths == ("new.ps1",)


async def test_generated_folders_are_left_out_and_named_unless_the_repository_wants_them(repo, unstarted):
    await repo.commit({"action/node_modules/kept/index.js": "1\n"})
    thread = await unstarted.start()
    await thread.sh(
        "mkdir -p 'my env'/lib/__pycache__ target conda/conda-meta web/node_modules/x src/__pycache__;"
        "touch 'my env'/{pyvenv.cfg,lib/a.py,lib/__pycache__/a.pyc} target/{CACHEDIR.TAG,app} .coverage;"
        "touch conda/conda-meta/history web/node_modules/x/{a,b}.js src/__pycache__/a.pyc; git add --all"
    )
    with pytest.raises(NothingToPublish, match="`my env/`"):
        await thread.propose()
    proposal = await thread.propose(
        "mkdir fixture; touch action/node_modules/kept/new.js fixture/pyvenv.cfg;"
        "echo '!fixture/' >>.gitignore;"
        "git add -f web/node_modules/x/a.js; touch scratch; echo scratch >>.git/info/exclude"
    )
    wanted = {
        ".gitignore",
        "action/node_modules/kept/new.js",
        "fixture/pyvenv.cfg",
        "web/node_modules/x/a.js",
    }
    assert set(proposal.changes.paths) == wanted
    named = "`.coverage`, `conda/`, `my env/`, `target/`, `web/node_modules/`, `src/__pycache__/`."
    assert named in proposal.cautions[0]


async def test_forcing_and_untracking_an_ignored_file_outlast_the_sandbox(repo, unstarted):
    await repo.commit({"old.log": "tracked by mistake\n"})
    thread = await unstarted.start()
    await thread.save("echo wanted >golden.log; git add -f golden.log; git rm -q --cached old.log")
    for disturb in (lambda: thread.checkout.align(thread.sandbox, thread.state), thread.rebuild):
        await disturb()
        changes = (await thread.propose()).changes
        assert {file.path: file.status for file in changes.files} == {
            "golden.log": "added",
            "old.log": "deleted",
        }


async def test_a_filter_that_is_not_run_is_named_and_one_that_encrypts_is_refused(repo, unstarted):
    await repo.commit({".gitattributes": "*.ipynb filter=nbstripout\n*.key filter=git-crypt\n"})
    thread = await unstarted.start()
    (caution,) = (await thread.propose("echo '{}' >a.ipynb")).cautions
    assert "`nbstripout`" in caution and "`a.ipynb`" in caution
    with pytest.raises(Unpublishable, match=r"in clear: `prod\.key`"):
        await thread.propose("echo plain >prod.key")


async def test_too_many_new_files_are_refused_before_any_is_read(repo, unstarted):
    thread = await unstarted.start(limits=BundleLimits(files=50, bytes=2**20))
    objects = "find /tmp/.sayso-checkout/git/objects -type f | wc -l"
    before = await thread.sh(objects)
    with pytest.raises(CheckoutError, match=r"50 files.*in `out/`"):
        await thread.save("mkdir out; for n in $(seq 60); do echo $n >out/$n; done; echo 1 >notes")
    with pytest.raises(CheckoutError, match=r"1,048,576 bytes.*in `dump`"):
        await thread.save("rm -r out; head -c 3000000 /dev/urandom >dump")
    assert await thread.sh(objects) == before


@pytest.mark.parametrize("mounted", [True, pytest.param(False, marks=pytest.mark.thorough)])
async def test_tags_and_the_default_branch_are_there_on_any_base(repo, unstarted, mounted):
    await repo.git("tag", "-a", "-m", "First", "v1.0", "main", **IDENTITY)
    await repo.git("tag", "a-key", "main:README.md")
    await repo.commit({"feature.txt": "x\n"}, branch="release/2")
    await repo.git("tag", "light", await repo.commit({"later.txt": "x\n"}))
    thread = await unstarted.start("release/2")
    if mounted:
        thread.new_worker(mounted_at="/mirror")
        await thread.rebuild(mounts=[(await thread.checkout.mirror_objects(), "/mirror")])
    assert (await thread.sh("git describe --tags")).startswith("v1.0-1-g")
    shown = "git diff --name-only main...HEAD; git show origin/main:later.txt light:later.txt; git tag mine"
    assert await thread.sh(shown) == "feature.txt\nx\nx\n"
    await repo.git("tag", "v2.0", await repo.commit({"fix.txt": "x\n"}, branch="release/2"))
    await thread.sync()
    assert await thread.sh("git describe --tags; git tag") == "v2.0\nlight\nmine\nv1.0\nv2.0\n"


@pytest.mark.thorough
async def test_a_submodule_is_checked_out_if_the_person_may_read_it_and_explained_if_not(
    github, repo, unstarted
):
    def modules(**urls):
        return "".join(f'[submodule "{n}.x"]\n\tpath = {n}\n\turl = {url}\n' for n, url in urls.items())

    async def link(name, files, **options):
        return Entry(await (await github.add_repository(name, files, **options)).head(), "160000")

    async def require_access(name):
        if name == "acme/closed":
            raise SaysoError("You have no read access.")

    public = await link("other/public", {"open.txt": "open\n"}, installed=False)
    github.repositories["other/public"].private = False
    inner = modules(inner=f"{github.server_url}/other/public")
    urls = {
        "lib": "../lib.git",
        "closed": "../closed",
        "theirs": "../../other/own",
        "far": "git@far.example:a/b",
    }
    await repo.commit(
        {
            ".gitmodules": modules(**urls),
            "lib": await link("acme/lib", {"lib.py": "one\n", "inner": public, ".gitmodules": inner}),
            "closed": await link("acme/closed", {"secret.txt": "x"}),
            "theirs": await link("other/own", {"secret.txt": "x"}, installed=False),
            "far": Entry("1" * 40, "160000"),
        }
    )
    thread = await unstarted.start()
    told = explain(await thread.checkout.submodules(thread.sandbox, thread.state, require_access))
    assert (
        await thread.sh("cat lib/lib.py lib/inner/open.txt; find closed theirs far -type f") == "one\nopen\n"
    )
    for words in (
        "`closed` is an empty folder. You have no",
        "not installed on other/own",
        "`far` is an empty",
    ):
        assert words in told
    saved = await thread.save()
    assert (saved.state, saved.warnings) == (None, ())

    await repo.commit(
        {"lib": Entry(await github.repositories["acme/lib"].commit({"lib.py": "two\n"}), "160000")}
    )
    await thread.sync()
    await thread.checkout.submodules(thread.sandbox, thread.state, require_access)
    saved = await thread.save("test $(cat lib/lib.py) = two; echo edit >>lib/lib.py")
    assert saved.state is None and "`lib`" in saved.warnings[0]


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("git@github.com:acme/lib.git", "acme/lib"),
        ("ssh://git@GitHub.com:22/acme/lib", "acme/lib"),
        ("https://user@www.github.com/acme/lib.git/", "acme/lib"),
        ("git://github.com/acme/lib.git", "acme/lib"),
        ("../../other/lib", "other/lib"),
        ("./inside", None),
        ("https://github.com.example/acme/lib", None),
        ("/srv/acme/lib", None),
        ("https://[broken/acme/lib", None),
    ],
)
def test_a_submodules_address_is_read_in_each_form(url, name):
    assert repository_at(url, REPO, "https://github.com") == name


async def test_each_folders_guide_is_found(repo, unstarted):
    names = ["AGENTS.md", "src/CLAUDE.md", "src/AGENTS.md", "src/api/claude.md", "vendor/x/AGENTS.md"]
    await repo.commit(dict.fromkeys([*names, "docs/sub-agents.md"], "Rules\n"))
    unstarted.new_worker()
    guides = await unstarted.checkout.folder_guides(await unstarted.checkout.begin("main", BRANCH))
    assert guides == ["src/AGENTS.md", "src/api/claude.md"]


async def test_the_message_is_tidied_and_its_own_trailers_stay_trailers(repo, thread):
    message = "fix: rounding  \n\n\n\nWhy.\t\n---\n# 12\n\nCo-authored-by: Sam <sam@example.com>\n\n"
    await thread.publish("touch a", message=message, trailers=["Requested-by: Kim (@kim)"])
    trailers = "Co-authored-by: Sam <sam@example.com>\nRequested-by: Kim (@kim)\n"
    assert await repo.git("log", "-1", "--format=%(trailers)", BRANCH) == trailers
    assert (
        await repo.git("log", "-1", "--format=%B", BRANCH)
        == f"fix: rounding\n\nWhy.\n---\n# 12\n\n{trailers}"
    )
    proposal = await thread.propose("touch b", message="fix: more", trailers=["Requested-by: Kim"])
    assert proposal.message == "fix: more\n\nRequested-by: Kim"


async def test_unpublished_work_is_counted_as_its_card_counts_it_after_a_conflict(repo, thread):
    await thread.publish("echo ours >README.md")
    await repo.commit({"README.md": "theirs\n", "other.txt": "x\n"})
    assert (await thread.sync()).conflicts == ("README.md",)
    proposal = await thread.propose("printf 'ours\\ntheirs\\n' >README.md")
    assert await thread.checkout.unpublished(thread.state) == proposal.changes
    assert (proposal.changes.added, proposal.changes.removed) == (2, 0)


async def test_a_base_whose_workflow_changed_is_merged_so_that_no_wider_token_is_needed(repo, unstarted):
    workflow = ".github/workflows/ci.yml"
    await repo.commit({workflow: "on: push\n"})
    thread = await unstarted.start()
    proposal = await thread.propose("echo edit >>README.md")
    await repo.commit({workflow: "on: pull_request\n"})
    thread.commit(proposal)
    with pytest.raises(MissingPermission, match="publish again, which merges the base"):
        await thread.push(proposal)
    await thread.absorb()
    published = await thread.publish()
    assert (published.plan.operation, published.changes.paths) == (Operation.PUSH, ("README.md",))


@pytest.mark.thorough
async def test_one_line_is_a_small_push_after_the_base_of_a_large_repository_has_moved(repo, unstarted):
    for _ in range(2):
        await repo.commit({"asset.bin": os.urandom(10 * 2**20)})
    await repo.commit({"asset.bin": None})
    unstarted.new_worker(mounted_at="/mirror")
    unstarted.store(await unstarted.checkout.begin("main", BRANCH))
    await unstarted.rebuild(mounts=[(await unstarted.checkout.mirror_objects(), "/mirror")])
    proposal = await unstarted.propose("echo edit >>README.md")
    await repo.commit({"later.txt": "x"})
    await unstarted.push(proposal)
    assert await repo.head(BRANCH) == proposal.plan.new
    assert 0 < sum(repo.received) < 5_000
