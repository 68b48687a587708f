"""GitHub is slow to learn of new tokens and pushes, and limits how many tokens it mints."""

import asyncio
import time

import pytest

from github_ops import BadCredentials, MissingPermission, NotInstalled, Operation, Reads, Unavailable, writes
from github_ops.read_tokens import REUSE_SECONDS
from tests.github_ops.fixtures import AUTHOR, BOT, BRANCH, FILES, REPO, app_for


@pytest.fixture
async def app(github):
    app = app_for(github, settling_seconds=60)
    yield app
    await app.aclose()


async def test_all_reads_of_a_repository_share_one_token_that_cannot_write(github, repo, app):
    reads = Reads(app)
    await github.add_repository("acme/other", FILES)
    await repo.add_check("main", log="failed")
    await asyncio.gather(
        reads.repository("Acme/App"),
        reads.branch_head(REPO, "absent"),
        reads.find_pull_request(REPO, BRANCH),
        reads.ci_logs(REPO, await repo.head()),
    )
    await reads.repository("acme/other")
    assert [token.repositories for token in github.tokens] == [[REPO], ["acme/other"]]
    assert not any(token.can_write or token.revoked for token in github.tokens)
    with pytest.raises(ValueError, match="is a write"):
        await app.read_token(REPO, Operation.PUSH)
    await app.aclose()
    assert all(token.revoked for token in github.tokens)


async def test_a_read_token_is_replaced_before_it_expires(github, repo, app, monkeypatch):
    await Reads(app).repository(REPO)
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + REUSE_SECONDS)
    await Reads(app).repository(REPO)
    assert len(github.tokens) == 2


async def test_a_read_token_that_github_has_dropped_is_replaced_for_rest_and_git(github, repo, repositories):
    app = app_for(github, settling_seconds=0)
    token = await app.read_token(REPO, Operation.READ_CONTENTS)
    github.expire_tokens()
    await repositories.mirror(REPO).fetch(token, await repo.head())
    github.tokens[-1].repositories.clear()  # as when the repository is taken out and added again
    assert await Reads(app).branch_head(REPO, "main") == await repo.head()
    assert len(github.tokens) == 3
    await app.aclose()


async def test_a_lost_installation_is_never_taken_for_a_missing_branch_or_person(repo, app):
    reads = Reads(app)
    await reads.repository(REPO)
    repo.installed = False
    for question in (reads.branch_head(REPO, "main"), reads.access(REPO, "octo-dev")):
        with pytest.raises(NotInstalled):
            await question


async def test_a_permission_counts_as_soon_as_it_is_granted_or_withdrawn(github, repo, app):
    reads, granted = Reads(app), github.app.permissions
    del granted["pull_requests"]
    await reads.repository(REPO)
    with pytest.raises(MissingPermission, match="pull_requests"):
        await reads.find_pull_request(REPO, BRANCH)
    granted["pull_requests"] = "write"
    assert await reads.find_pull_request(REPO, BRANCH) is None
    del granted["pull_requests"]
    with pytest.raises(MissingPermission, match="pull_requests"):
        await reads.find_pull_request(REPO, BRANCH)
    assert len(github.tokens) == 2


async def test_a_young_token_is_tried_again_and_never_replaced(github, repo, app, repositories):
    github.delays.token_calls = 3
    reads, staging = Reads(app), repositories.staging(REPO, "thread")
    base = await reads.branch_head(REPO, "main")
    await staging.open()
    await staging.mirror.fetch(await app.read_token(REPO, Operation.READ_CONTENTS), base)
    async with app.token(REPO, Operation.PUSH) as token:
        await writes.push(token, staging, branch=BRANCH, old=None, new=base)
    async with app.token(REPO, Operation.COMMENT):
        pass  # so that its revocation is what comes too early
    assert base == await repo.head() == await repo.head(BRANCH)
    assert github.delays.refused == [401, 404, 403] * 5
    assert [token.revoked for token in github.tokens] == [False, True, True]


async def test_a_young_tokens_404_does_not_deny_a_person_their_access(github, repo, app):
    repo.set_access("keeper", "write")
    github.faults.fail("GET */permission", 404, times=3)
    assert await Reads(app).access(REPO, "keeper") == "write"


async def test_a_refusal_that_lasts_is_reported_and_a_retry_can_be_called_off(github, repo):
    app = app_for(github, settling_seconds=0.3)
    github.faults.fail("GET /repos/{owner}/{repo}", 401, times=None)
    with pytest.raises(BadCredentials):
        await Reads(app).repository(REPO)
    await app.aclose()

    async def call_off():
        raise PermissionError("The thread has moved.")

    app = app_for(github, settling_seconds=60)
    with pytest.raises(PermissionError):
        async with app.token(REPO, Operation.PUSH, call_off) as token:
            await token.get()
    await app.aclose()


async def test_a_branch_that_is_late_in_the_api_is_confirmed_and_gets_its_pull_request(
    github, repo, app, staging, history
):
    github.delays.branch_calls = 3
    base, reads = await repo.head(), Reads(app)
    new = await history.commit(await staging.tree_of(base), [base], "Fix", AUTHOR, BOT)
    async with app.token(REPO, Operation.PUSH) as token:
        await writes.push(token, staging, branch=BRANCH, old=None, new=new)
    assert await reads.branch_head(REPO, BRANCH, expected=new) == new
    async with app.token(REPO, Operation.OPEN_PULL_REQUEST) as token:
        pull = await writes.open_pull_request(token, branch=BRANCH, base="main", title="Fix", body="")
    assert (pull.head, len(repo.pulls)) == (new, 1)
    assert sum(call.route == "POST /repos/{owner}/{repo}/pulls" for call in github.faults.calls) == 4


async def test_a_push_is_safe_to_repeat_after_the_workflow_check_timed_out(repo, app, staging):
    repo.workflow_check_timeouts = 1
    async with app.token(REPO, Operation.PUSH) as token:
        with pytest.raises(Unavailable, match="timed out"):
            await writes.push(token, staging, branch=BRANCH, old=None, new=await repo.head())
        await writes.push(token, staging, branch=BRANCH, old=None, new=await repo.head())
    assert await repo.head(BRANCH) == await repo.head()
