"""Issues, reviews, edits and re-runs: each write, and finding it again."""

import pytest

from bot.demo.standins.github import GitHubStandin
from github_ops import MissingPermission, NotFound, Operation, Reads, Refused, Uncertain, writes
from github_ops.branches import find_branch
from github_ops.edits import own_edits
from github_ops.images import Images
from github_ops.issues import Issues
from github_ops.pull_diffs import NotInDiff, changed_files, find_file
from github_ops.workflow_runs import WorkflowRuns
from policies.actions import LineComment
from tests.github_ops.fixtures import FILES, LINES, REPO, app_for, private_key

EDITED = LINES.replace("line 2\n", "two\n").replace("line 18\n", "eighteen\nand more\n")


@pytest.fixture
async def pull(repo):
    files = {"app.py": EDITED, "README.md": None, "logo.png": b"\0\1"}
    return await repo.add_pull(files, branch="mia/words", title="Words", author="mia")


async def test_a_number_gives_an_issue_or_a_pull_request_or_says_why_not(github, repo, app, pull):
    issues, issue = Issues(app), repo.add_issue("Crash", "It crashes", author="zoe", labels=["bug"])
    repo.comment(issue.number, "Same here", author="kim")
    read = await issues.get(REPO, 2)
    assert (read.title, read.author, read.labels) == ("Crash", "zoe", ("bug",))
    assert [comment.body for comment in await issues.discussion(REPO, read)] == ["Same here"]
    with pytest.raises(NotFound, match="no issue or pull request #3"):
        await issues.get(REPO, 3)
    issue.url = issue.url.replace(REPO, "acme/secret")
    with pytest.raises(NotFound, match="moved to another repository"):
        await issues.get(REPO, 2)
    issue.deleted = True
    with pytest.raises(NotFound, match="was deleted"):
        await issues.get(REPO, 2)


async def test_an_app_without_the_issues_permission_still_reads_pull_requests(github, repo, app, pull):
    repo.add_issue("Crash")
    del github.app.permissions["issues"]
    assert (await Issues(app).get(REPO, 1)).branch == "mia/words"
    with pytest.raises(MissingPermission, match="issues: read"):
        await Issues(app).get(REPO, 2)


async def test_only_images_uploaded_to_github_are_downloaded(github, repo, app):
    small, large = github.add_image(b"picture"), github.add_image(b"x" * 100)
    elsewhere = f"![]({github.storage_url}/user-attachments/assets/1) ![]({github.server_url}/login/device)"
    repo.add_issue("Crash", f"![screen]({small}) {elsewhere}")
    repo.comment(1, f'<img width="9" src="{large}">')
    images, issue = Images(app), await Issues(app).get(REPO, 1)
    [comment] = await Issues(app).discussion(REPO, issue)
    found = await images.addresses(REPO, issue) + await images.addresses(REPO, issue, comment)
    assert [await images.download(address, 99) for address in found] == [b"picture", None]


async def test_a_line_is_accepted_exactly_when_github_would_accept_it(repo, app, pull):
    file = find_file(await changed_files(app, REPO, 1), "./app.py")
    assert file.lines(18, 19) == ["eighteen", "and more"]
    async with app.token(REPO, Operation.REVIEW) as token:
        for first, last in [(1, 1), (5, 5), (6, 6), (14, 14), (15, 21), (22, 22), (5, 15), (3, 2), (0, 0)]:
            comments = [LineComment("app.py", last, "Why?", first if first != last else None)]
            review = writes.review(
                token, number=1, commit=pull.head_sha, body="Hm", marker="m", comments=comments
            )
            try:
                file.lines(first, last)
            except NotInDiff as error:
                assert "1-5, 15-21" in str(error)
                with pytest.raises(Refused):
                    await review
            else:
                await review
    assert [review.state for review in pull.reviews] == ["COMMENTED"] * 3


async def test_a_file_with_no_lines_to_comment_on_is_explained(app, pull):
    files = await changed_files(app, REPO, 1)
    for path in ("README.md", "logo.png"):
        with pytest.raises(NotInDiff, match="no new lines"):
            find_file(files, path).lines(1, 1)
    with pytest.raises(NotInDiff, match=r"does not change other\.py"):
        find_file(files, "other.py")


async def test_a_write_whose_answer_was_lost_is_found_and_a_copy_of_its_marker_is_not(
    github, repo, app, pull
):
    issues, runs = Issues(app), WorkflowRuns(app)
    repo.add_issue("Copy", "<!-- sayso:i -->", author="eve")
    repo.review(1, "<!-- sayso:r -->", author="eve")
    await repo.add_check("mia/words")
    [run] = await runs.on_commit(REPO, pull.head_sha)
    assert run.failed
    assert not await issues.find_own(REPO, "i") and not await issues.find_own_comment(REPO, 1, "r")
    assert not await runs.attempt(REPO, run.id, 2)
    github.faults.drop("POST /repos/*", times=None)
    for operation, write in (
        (Operation.WRITE_ISSUE, lambda token: writes.create_issue(token, title="Later", body="", marker="i")),
        (Operation.REVIEW, lambda t: writes.review(t, number=1, commit=pull.head_sha, body="Hm", marker="r")),
        (Operation.RERUN, lambda token: writes.rerun_failed_jobs(token, run=run.id)),
    ):
        with pytest.raises(Uncertain):
            async with app.token(REPO, operation) as token:
                await write(token)
    assert [write.kind for write in github.writes] == ["issue", "review", "rerun"]
    assert (await issues.find_own(REPO, "i")).number == 3
    assert (await issues.find_own_comment(REPO, 1, "r")).id == github.writes[1].id
    assert await runs.own_reruns(REPO) == [await runs.attempt(REPO, run.id, 2)]


@pytest.mark.parametrize("enterprise", [False, True])
async def test_every_edit_takes_effect_and_shows_in_the_history_as_the_apps(enterprise):
    async with GitHubStandin(private_key=private_key(), enterprise=enterprise) as github:
        repo, app = await github.add_repository(REPO, FILES), app_for(github)
        repo.set_access("kim", "read")
        await repo.add_pull({"a": "a"}, branch="a", title="Old", body="Old", author=github.app.login)
        async with app.token(REPO, Operation.CHANGE_DRAFT) as token:
            await writes.set_draft(token, (await Reads(app).pull_request(REPO, 1)).node_id, True)
        async with app.token(REPO, Operation.EDIT_PULL_REQUEST) as token:
            await writes.edit_pull_request(token, 1, "title", "New")
            for label in ("needs: a/b?", "..", "bug"):
                await writes.add_label(token, 1, label)
            for label in ("needs: a/b?", ".."):
                await writes.remove_label(token, 1, label)
            await writes.add_reviewer(token, 1, "kim")
            await writes.add_reviewer(token, 1, "acme/core")
            await writes.remove_reviewer(token, 1, "kim")
            await writes.edit_pull_request(token, 1, "state", "closed")
            await writes.edit_pull_request(token, 1, "body", "New body")
        pull = await Reads(app).pull_request(REPO, 1)
        edits = await own_edits(app, REPO, pull)
        await app.aclose()
    assert (pull.title, pull.body, pull.state, pull.draft) == ("New", "New body", "closed", True)
    assert (pull.labels, pull.reviewers) == (("bug",), ("acme/core",))
    assert [{edit.change: edit.value} for edit in edits] == [write.request for write in github.writes]


async def test_a_branch_is_protected_only_by_rules_that_would_stop_a_push(repo, app, pull):
    assert await find_branch(app, REPO, "mia/none") is None
    repo.add_ruleset("*", "non_fast_forward", "deletion")
    branch = await find_branch(app, REPO, "mia/words")
    assert (branch.head, branch.author, branch.protected) == (pull.head_sha, "mia", False)
    repo.add_ruleset("mia/*", "pull_request")
    repo.protected.append("main")
    assert [(await find_branch(app, REPO, name)).protected for name in ("mia/words", "main")] == [True, True]


async def test_a_forks_branch_is_not_taken_for_the_repositorys_own_of_that_name(repo, app):
    await repo.add_pull({"a": "a"}, branch="main", title="From outside", author="zoe", fork=True)
    assert (await Reads(app).pull_request(REPO, 1)).from_fork
    assert await Reads(app).find_pull_request(REPO, "main") is None
