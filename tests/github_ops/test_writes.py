import pytest

import github_ops
from github_ops import BranchMoved, NoSuchBase, NotFound, Operation, Reads, Refused, Uncertain, writes
from tests.github_ops.fixtures import AUTHOR, BOT, BRANCH, REPO


@pytest.fixture
def commit(staging, history):
    async def commit(parent, name="new.txt"):
        blob = await staging.git.text("hash-object", "-w", "--stdin", stdin=b"hunter2\n")
        env = {"GIT_INDEX_FILE": str(staging.path / "index")}
        await staging.git.run("read-tree", parent, env=env)
        await staging.git.run("update-index", "--add", "--cacheinfo", f"100644,{blob},{name}", env=env)
        return await history.commit(
            await staging.git.text("write-tree", env=env), [parent], name, AUTHOR, BOT
        )

    return commit


@pytest.fixture
def push(app, staging):
    async def push(old, new, branch=BRANCH):
        async with app.token(REPO, Operation.PUSH) as token:
            await writes.push(token, staging, branch=branch, old=old, new=new)

    return push


async def open_pull_request(app, branch=BRANCH, base="main"):
    async with app.token(REPO, Operation.OPEN_PULL_REQUEST) as token:
        return await writes.open_pull_request(
            token, branch=branch, base=base, title="Fix", body="", draft=True
        )


async def test_a_push_only_moves_forward_from_the_expected_head(github, repo, commit, push):
    base = await repo.head()
    first, rival = await commit(base), await commit(base, "rival.txt")
    await push(None, first)
    await push(None, first)
    with pytest.raises(Refused, match="would drop commits"):
        await push(first, rival)
    with pytest.raises(BranchMoved):
        await push(None, rival)
    theirs = await repo.commit({"theirs.txt": "x"}, branch=BRANCH)
    with pytest.raises(BranchMoved):
        await push(first, await commit(first, "second.txt"))
    assert await repo.head(BRANCH) == theirs
    assert [(write.after, write.forced) for write in github.writes] == [(first, False)]


async def test_nothing_is_pushed_outside_sayso_branches_or_to_the_default(github, repo, commit, push):
    new = await commit(await repo.head())
    repo.default_branch = "sayso/trunk"
    for branch in ("main", "sayso", "sayso/../main", "sayso/x:refs/heads/main", "sayso/trunk"):
        with pytest.raises((Refused, github_ops.InvalidName)):
            await push(None, new, branch)
    assert github.writes == []


async def test_each_refusal_of_a_push_has_its_own_explanation(github, repo, commit, push):
    new = await commit(await repo.head())
    repo.add_ruleset("sayso/ruled", "creation")
    repo.add_ruleset("sayso/signed", "required_signatures")
    repo.protected.append("sayso/protected")
    with pytest.raises(github_ops.RulesetViolation, match="creations being restricted"):
        await push(None, new, "sayso/ruled")
    with pytest.raises(github_ops.SignatureRequired, match="SSH"):
        await push(None, new, "sayso/signed")
    with pytest.raises(github_ops.ProtectedBranch):
        await push(None, new, "sayso/protected")
    with pytest.raises(github_ops.MissingPermission, match="workflows"):
        await push(None, await commit(new, ".github/workflows/ci.yml"))
    repo.blocked_secret = "hunter2"
    with pytest.raises(github_ops.SecretDetected):
        await push(None, new)
    assert github.writes == []


@pytest.mark.parametrize(
    ("route", "status", "after", "error"),
    [
        ("git push", None, True, Uncertain),
        ("git push", 502, True, Uncertain),
        ("git refs", 502, False, github_ops.Unavailable),
        ("git refs", 429, False, github_ops.RateLimited),
        ("git refs", 401, False, github_ops.BadCredentials),
    ],
)
async def test_a_push_that_may_have_happened_is_told_from_one_that_did_not(
    github, repo, commit, push, route, status, after, error
):
    new = await commit(await repo.head())
    if status:
        github.faults.fail(route, status, after=after, times=None)
    else:
        github.faults.drop(route, times=None)
    with pytest.raises(error) as caught:
        await push(None, new)
    assert await repo.head(BRANCH) == (new if error is Uncertain else None)
    assert github.tokens[-1].value not in str(caught.value)


async def test_a_lost_answer_is_not_retried_and_the_write_can_be_found(github, repo, app):
    await repo.commit({"a": "a"}, branch=BRANCH)
    github.faults.drop("POST */pulls")
    github.faults.fail("POST */comments", 502, after=True)
    with pytest.raises(Uncertain):
        await open_pull_request(app)
    with pytest.raises(Uncertain):
        async with app.token(REPO, Operation.COMMENT) as token:
            await writes.comment(token, number=1, body="Done", marker="action-1")
    assert [write.kind for write in github.writes] == ["pull_request", "comment"]
    assert (await Reads(app).find_pull_request(REPO, BRANCH)).draft
    assert (await Reads(app).find_comment(REPO, 1, "action-1")).id == github.writes[1].id


async def test_each_refusal_of_a_pull_request_or_comment_is_explained(repo, app):
    await repo.commit({"a": "a"}, branch=BRANCH)
    await repo.move_branch("sayso/same", await repo.head())
    with pytest.raises(NoSuchBase):
        await open_pull_request(app, base="gone")
    with pytest.raises(BranchMoved):
        await open_pull_request(app, "sayso/gone")
    with pytest.raises(Refused, match="holds all of"):
        await open_pull_request(app, "sayso/same")
    assert (await open_pull_request(app)).url == repo.pull(1).url
    with pytest.raises(github_ops.PullRequestExists):
        await open_pull_request(app)
    with pytest.raises(NotFound, match="reply_to"):
        async with app.token(REPO, Operation.COMMENT) as token:
            await writes.comment(token, number=1, body="Yes", marker="m", reply_to=7)
