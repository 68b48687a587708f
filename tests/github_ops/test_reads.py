from datetime import UTC, datetime, timedelta

import pytest

from github_ops import EmptyRepository, InvalidName, Operation, RateLimited, Reads, Unavailable, writes
from github_ops.reads import LOG_TAIL, MAX_LOGS
from tests.github_ops.fixtures import BRANCH, REPO


@pytest.fixture
def reads(app):
    return Reads(app)


@pytest.fixture
async def pull(repo):
    await repo.commit({"new.txt": "new\n"}, branch=BRANCH)
    return repo.open_pull(BRANCH, "main", await repo.branches(), title="Fix", body="", author="sayso[bot]")


async def test_a_repository_is_given_as_github_spells_it(github, reads):
    await github.add_repository("Acme/Web", {"a": "a"}, default_branch="develop")
    found = await reads.repository("acme/WEB")
    assert (found.name, found.default_branch) == ("Acme/Web", "develop")


async def test_access_is_looked_up_and_a_failure_is_no_answer(github, repo, reads):
    repo.set_access("keeper", "maintain")
    repo.set_access("sorter", "triage")
    assert [await reads.access(REPO, who) for who in ("keeper", "sorter", "x")] == ["write", "read", "none"]
    with pytest.raises(InvalidName):
        await reads.access(REPO, "../keeper")
    fault = github.faults.fail("GET */permission", times=None)
    with pytest.raises(Unavailable):
        await reads.access(REPO, "keeper")
    assert len(fault.struck) == 3


async def test_a_read_survives_a_lost_answer_but_reports_a_long_rate_limit(github, repo, reads):
    github.faults.drop("GET */git/ref/*")
    assert await reads.branch_head(REPO, "main") == await repo.head()
    github.faults.rate_limit("GET */git/ref/*", 90)
    with pytest.raises(RateLimited, match="90 seconds") as caught:
        await reads.branch_head(REPO, "main")
    assert caught.value.retry_after == 90


async def test_branches_and_their_rules(github, repo, reads):
    head = await repo.commit({"a": "a"}, branch="fix/#12-é%")
    repo.add_ruleset("sayso/*", "required_signatures")
    assert await reads.branch_head(REPO, "fix/#12-é%") == head
    assert await reads.branch_head(REPO, "fix") is None
    assert await reads.branch_rules(REPO, BRANCH) == {"required_signatures"}
    await github.add_repository("acme/empty")
    with pytest.raises(EmptyRepository):
        await reads.branch_head("acme/empty", "main")


async def test_a_pull_request_is_found_by_branch_in_each_state(repo, pull, reads):
    assert await reads.find_pull_request(REPO, "sayso/other") is None
    repo.close(1)
    assert (await reads.find_pull_request(REPO, BRANCH)).state == "closed"
    repo.open_pull(BRANCH, "main", await repo.branches(), title="Again", body="", author="octo-dev")
    found = await reads.find_pull_request(REPO, BRANCH)
    assert (found.number, found.state, found.head) == (2, "open", await repo.head(BRANCH))
    await repo.merge(2, squash=True)
    assert (await reads.pull_request(REPO, 2)).state == "merged"
    assert [own.number for own in await reads.own_pull_requests(REPO)] == [1]


async def test_feedback_is_whole_across_pages_and_can_be_answered(github, repo, pull, app, reads):
    github.max_page_size = 2
    for number in range(5):
        repo.comment(1, f"remark {number}")
    repo.review(1, "Needs work", comments=[("new.txt", 1, "Why?")])
    pages = [await reads.feedback(REPO, 1, page, per_page=4) for page in (1, 99)]
    assert [(page.page, page.pages, page.total) for page in pages] == [(1, 2, 7), (2, 2, 7)]
    by_body = {comment.body: comment for page in pages for comment in page.comments}
    assert by_body["Needs work"].verdict == "changes_requested"
    assert (by_body["Why?"].path, by_body["Why?"].line) == ("new.txt", 1)
    async with app.token(REPO, Operation.COMMENT) as token:
        await writes.comment(token, number=1, body="Because.", marker="m1", reply_to=by_body["Why?"].reply_to)
    assert pull.comments[-1].in_reply_to == by_body["Why?"].id
    assert (await reads.find_comment(REPO, 1, "m1")).reply_to == by_body["Why?"].id


async def test_a_marker_that_someone_else_copied_is_not_found(repo, pull, reads):
    repo.comment(1, "Done\n\n<!-- sayso:m1 -->")
    assert await reads.find_comment(REPO, 1, "m1") is None


async def test_failing_checks_come_with_bounded_log_tails(github, repo, reads):
    log = "2026-01-01T00:00:00.0000000Z noise\n" * 50_000 + "\x1b[31mAssertionError\x1b[0m\r\n"
    await repo.add_check("main", "tests", log=log)
    await repo.add_check("main", "other", log=None, summary="See our site")
    await repo.add_check("main", "lint", "success")
    await repo.add_check("main", "slow", None)
    for number in range(MAX_LOGS):
        await repo.add_check("main", f"matrix {number}", log="failed")
    checks = await reads.ci_logs(REPO, await repo.head())
    tests, other, *_, last = checks.failed
    assert (checks.passed, checks.running) == (("lint",), ("slow",))
    assert tests.log.endswith("noise\nnoise\nAssertionError\n") and len(tests.log) <= LOG_TAIL
    assert (other.log, other.summary) == (None, "See our site")
    assert last.log is None and f"first {MAX_LOGS}" in last.no_log
    del github.app.permissions["actions"]
    assert "`actions: read`" in (await reads.ci_logs(REPO, await repo.head())).failed[0].no_log


async def test_activity_is_paged_and_filtered(github, repo, reads):
    github.max_page_size = 1
    first, second = [await repo.commit({"a": text}, branch=BRANCH) for text in "12"]
    changes = await reads.activity(REPO, branch=BRANCH)
    assert [(change.before, change.after) for change in changes] == [(first, second), (None, first)]
    assert await reads.activity(REPO, since=datetime.now(UTC) + timedelta(days=1)) == []
