import pytest

from bot.workspace.checkout import CheckoutError, NeedsRebuild, NothingToPublish, Unpublishable
from github_ops import BranchMoved, Operation
from tests.github_ops.fixtures import BRANCH, LINES


def paths(proposal):
    return [file.path for file in proposal.changes.files]


async def parents(repo, ref=BRANCH):
    return (await repo.git("log", "-1", "--format=%P", ref)).split()


async def test_a_push_while_the_card_waits_survives_beside_ours(github, repo, thread):
    await thread.publish("touch first")
    waiting = await thread.propose("sed -i 's/line 1$/ours/' app.py")
    edits = {"app.py": LINES.replace("line 20", "theirs"), "theirs.log": "tracked", "first": None}
    theirs = await repo.commit(edits, branch=BRANCH, author="colleague", message="Help")
    with pytest.raises(BranchMoved):
        await thread.push(waiting)
    merged = await thread.absorb()
    assert (merged.branch, merged.files) == ("advanced", ("app.py", "first", "theirs.log"))
    assert [(commit.author, commit.subject) for commit in merged.commits] == [("colleague", "Help")]
    with pytest.raises(CheckoutError, match="Publish again"):
        thread.commit(waiting)
    assert await thread.sh("git status -s; git rev-parse HEAD") == f" M app.py\n{theirs}\n"
    proposal = await thread.publish()
    assert (paths(proposal), await parents(repo)) == (["app.py"], [theirs])
    assert (await repo.read("app.py", BRANCH)).decode() == edits["app.py"].replace("line 1\n", "ours\n")
    assert not any(write.forced for write in github.writes)


@pytest.mark.thorough
async def test_a_push_that_resolved_a_conflict_is_not_reverted_into_markers(repo, thread):
    first = await thread.publish("echo ours >app.py")
    await repo.commit({"app.py": "theirs\n"})
    await thread.sync()
    resolved = await thread.publish("echo both >app.py")
    with pytest.raises(CheckoutError, match=r"resolved a conflict with `main` in .*app\.py"):
        await thread.checkout.revert(thread.state, first.plan.new, resolved.plan.new)


@pytest.mark.thorough
async def test_an_approved_commit_and_a_persons_commit_are_merged(repo, thread):
    await thread.publish("touch first")
    approved = await thread.propose("echo ours >ours")
    thread.commit(approved)
    theirs = await repo.commit({"theirs": "theirs\n"}, branch=BRANCH)
    thread.new_worker()
    await thread.absorb()
    proposal = await thread.publish()
    assert await parents(repo) == [approved.plan.new, theirs]
    assert (paths(proposal), proposal.own_paths, len(proposal.commits)) == (["ours"], ("ours",), 2)
    assert [line.text for line in proposal.added_lines] == ["ours"]


@pytest.mark.parametrize(
    "crash",
    [
        "before aligning",
        pytest.param("before storing", marks=pytest.mark.thorough),
        pytest.param("aligned but not stored", marks=pytest.mark.thorough),
    ],
)
async def test_a_crash_around_a_merge_reverts_nobodys_work(repo, thread, crash):
    await thread.publish("touch first")
    await thread.save("echo ours >README.md")
    await repo.commit({"theirs": "theirs\n", "first": None}, branch=BRANCH)
    merged = await thread.checkout.absorb(thread.state)
    if crash == "before aligning":
        thread.store(merged.state)
    elif crash == "aligned but not stored":
        await thread.checkout.align(thread.sandbox, merged.state)
    thread.new_worker()
    await thread.save("touch afterwards")
    await thread.absorb()
    assert paths(await thread.publish()) == ["README.md", "afterwards"]
    assert await thread.sh("cat README.md theirs; test ! -e first") == "ours\ntheirs\n"


@pytest.mark.thorough
async def test_a_write_that_was_cut_short_is_finished(repo, thread):
    await repo.commit({"README.md": "New\n", "locked/file": "x"})
    await thread.sh("mkdir -m 500 locked")
    with pytest.raises(CheckoutError, match="locked/file"):
        await thread.sync()
    assert (await thread.save("chmod 700 locked")).state is None
    assert await thread.sh("cat README.md locked/file") == "New\nx"


@pytest.mark.thorough
async def test_files_that_missed_a_merge_and_lost_their_journal_are_not_saved(repo, thread):
    await repo.commit({"theirs": "x"})
    thread.store((await thread.checkout.sync(thread.state)).state)
    with pytest.raises(NeedsRebuild):
        await thread.save("rm -rf /tmp/.sayso-checkout")


@pytest.mark.thorough
async def test_a_push_that_was_never_recorded_is_recognised(thread):
    proposal = await thread.propose("touch first")
    await thread.push(proposal)
    merged = await thread.absorb()
    assert (merged.files, merged.conflicts) == ((), ())
    assert thread.state.committed(proposal.plan, proposal.bundle).pushed(proposal.plan) == thread.state


async def test_a_conflict_with_the_base_is_resolved_into_a_real_merge(repo, thread):
    ours = (await thread.publish("echo ours >README.md")).plan.new
    await thread.open_pull_request()
    base = await repo.commit({"README.md": "base\n", ".github/workflows/ci.yml": "from the base\n"})
    assert not await repo.mergeable(1)
    assert (await thread.absorb()).state == thread.state and thread.state.lineage.parents == (ours,)
    assert (await thread.sync()).conflicts == ("README.md",)
    thread.new_worker()
    await thread.rebuild()
    assert await thread.sh("cat README.md") == "<<<<<<< workspace\nours\n=======\nbase\n>>>>>>> incoming\n"
    with pytest.raises(Unpublishable, match=r"markers remain in `README\.md`"):
        await thread.propose("sed -i 1d README.md")
    proposal = await thread.publish("printf 'base\\nboth\\n' >README.md")
    assert await parents(repo) == [ours, base] and await repo.mergeable(1)
    assert paths(proposal) == [".github/workflows/ci.yml", "README.md"]
    assert [(line.path, line.number, line.text) for line in proposal.added_lines] == [
        ("README.md", 2, "both")
    ]
    assert [commit.from_base for commit in proposal.commits] == [False, True]
    assert (proposal.own_paths, proposal.resolved) == (("README.md",), ("README.md",))
    assert proposal.plan.operation is Operation.PUSH


@pytest.mark.thorough
async def test_undoing_what_a_merge_brought_counts_as_touching_it(repo, thread):
    await thread.publish("touch first")
    await repo.commit({"CODEOWNERS": "* @security\n"})
    await thread.sync()
    assert (await thread.propose("rm CODEOWNERS")).own_paths == ("CODEOWNERS",)


@pytest.mark.thorough
async def test_a_sync_before_the_first_commit_stays_linear(repo, thread):
    await thread.save("touch ours")
    base = await repo.commit({"app.py": None, "app.py/now a folder": "x"})
    await thread.sync()
    assert (paths(await thread.publish()), await parents(repo)) == (["ours"], [base])


async def test_what_a_force_push_took_out_does_not_come_back(repo, thread):
    first = (await thread.publish("touch kept")).plan.new
    await thread.publish("touch dropped")
    await thread.save("touch unpublished")
    await repo.move_branch(BRANCH, first)
    await repo.git("gc", "-q", "--prune=now")
    thread.new_worker()
    assert (await thread.absorb()).branch == "rewritten"
    assert (paths(await thread.publish()), await parents(repo)) == (["unpublished"], [first])


@pytest.mark.thorough
async def test_what_was_purged_from_the_base_does_not_come_back(repo, unstarted):
    first = await repo.head()
    await repo.commit({"leaked": "x"})
    thread = await unstarted.start()
    await thread.save("touch ours")
    await repo.move_branch("main", first)
    await thread.absorb()
    assert (paths(await thread.publish()), await parents(repo)) == (["ours"], [first])


@pytest.mark.thorough
async def test_a_deleted_branch_is_made_again_with_all_of_its_diff_shown(repo, thread):
    await thread.publish("touch first")
    await repo.move_branch(BRANCH, None)
    assert (await thread.absorb()).branch == "deleted"
    proposal = await thread.publish("echo x >second")
    assert (proposal.plan.old, paths(proposal), len(proposal.commits)) == (None, ["first", "second"], 2)


@pytest.mark.parametrize(
    "ending",
    [
        "squashed and deleted",
        pytest.param("merged", marks=pytest.mark.thorough),
        pytest.param("closed", marks=pytest.mark.thorough),
    ],
)
async def test_after_the_pull_request_ends_only_unpublished_edits_move_on(repo, thread, ending):
    old = (await thread.publish("echo published >README.md")).plan.new
    await thread.open_pull_request()
    thread.commit(await thread.propose("echo a >committed"))
    await thread.save("echo b >edited")
    if ending == "closed":
        repo.close(1)
    else:
        await repo.merge(1, squash=ending != "merged", delete_branch=ending != "merged")
    base = await repo.commit({"README.md": "edited since\n"})
    await thread.absorb()
    thread.new_worker()
    assert (await thread.take(thread.checkout.restart(thread.state, "sayso/next"))).conflicts == ()
    assert await thread.sh("cat README.md; git branch --show-current") == "edited since\nsayso/next\n"
    assert (paths(await thread.publish()), await parents(repo, "sayso/next")) == (
        ["committed", "edited"],
        [base],
    )
    assert await repo.head(BRANCH) in (old, None)


@pytest.mark.thorough
async def test_a_restart_does_not_mistake_the_base_for_unpublished_edits(repo, thread):
    await thread.publish("touch first")
    await repo.commit({"README.md": "two\n"})
    await thread.sync()
    await repo.commit({"README.md": "three\n"})
    assert (await thread.take(thread.checkout.restart(thread.state, "sayso/next"))).conflicts == ()
    with pytest.raises(NothingToPublish):
        await thread.propose()
