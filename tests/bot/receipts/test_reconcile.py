import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from bot.demo.standins.github import GitHubStandin, new_private_key
from bot.receipts.reconcile import reconcile
from bot.tools.registry import audited
from github_ops import GitHubApp
from github_ops.records import with_marker
from policies.actions import Comment, PullRequest, Push
from tests.bot.receipts.books import SHA

REPO, BRANCH = "acme/app", "sayso/fix"


@pytest.fixture(scope="module")
def app_key():
    return new_private_key()


@pytest.fixture
async def world(books, app_key):
    """GitHub, on which the App has pushed, opened a pull request and commented."""
    async with GitHubStandin(private_key=app_key) as github:
        app = GitHubApp(github.app.id, app_key, github.api_url, github.server_url)
        login = (await app.identity()).login
        repo = await github.add_repository(REPO, {"a": "1"})
        sha = await repo.commit({"a": "2"}, branch=BRANCH, author=login)
        pull = repo.open_pull(BRANCH, "main", await repo.branches(), title="Fix", body="", author=login)
        comment = repo.comment(pull.number, with_marker("Done", "rcpt_comment"), author=login)
        repo.comment(pull.number, with_marker("A person's copy", "rcpt_other"))
        evidence = [
            {"sha": sha, "before": None},
            {"number": pull.number, "url": pull.url},
            {"id": comment.id, "url": comment.url},
        ]

        async def record(status):
            proof = evidence if status == "succeeded" else [{"error": "No answer."}] * 3
            return [
                await books.record(Push(REPO, BRANCH, None, sha), status, evidence=proof[0]),
                await books.record(
                    PullRequest(REPO, BRANCH, sha, "main", "Fix", ""), status, evidence=proof[1]
                ),
                await books.record(
                    Comment(REPO, 1, "Done"), status, evidence=proof[2], receipt="rcpt_comment"
                ),
            ]

        async def run(**options):
            return await reconcile(books.database, books.ledger, app, audited(), **options)

        yield SimpleNamespace(
            github=github, repo=repo, login=login, evidence=evidence, record=record, run=run
        )
        await app.aclose()


async def record_unmade_writes(books, status):
    return [
        await books.record(Push(REPO, "sayso/other", None, SHA), status, evidence={"sha": SHA}),
        await books.record(
            PullRequest(REPO, "sayso/other", SHA, "main", "", ""), status, evidence={"number": 9}
        ),
        await books.record(Comment(REPO, 9, "Hi"), status, evidence={"id": 9}, receipt="rcpt_other"),
    ]


async def test_honest_receipts_agree_and_only_read_tokens_are_used(books, world):
    await world.record("succeeded")
    await record_unmade_writes(books, "denied")
    await world.repo.commit({"b": "a person's work"}, branch=BRANCH)
    result = await books.audit("reconcile", **world.github.environment)
    assert (result.code, "Writes matched: 3" in result.out) == (0, True)
    assert all(token.revoked and set(token.permissions.values()) == {"read"} for token in world.github.tokens)


async def test_writes_with_no_receipt_are_found_in_every_installed_repository(books, world):
    await world.record("failed")
    other = await world.github.add_repository("elsewhere/lib", {"a": "1"})
    await other.commit({"a": "2"}, author=world.login)
    await other.commit({"a": "3"}, branch="theirs")
    theirs = other.open_pull("theirs", "main", await other.branches(), title="", body="", author="octo-dev")
    other.comment(theirs.number, "On a line", author=world.login, path="a", line=1)
    result = await books.audit("reconcile", "--json", **world.github.environment)
    found = [
        (each["repo"], each["what"].split()[0]) for each in json.loads(result.out)["writes_without_receipt"]
    ]
    assert result.code == 1
    assert found == [
        *((REPO, word) for word in ("branch", "pull", "comment")),
        *(("elsewhere/lib", word) for word in ("push", "comment")),
    ]


@pytest.mark.thorough
async def test_one_receipt_does_not_cover_two_writes(world):
    await world.record("succeeded")
    await world.repo.move_branch(BRANCH, None)
    await world.repo.move_branch(BRANCH, world.evidence[0]["sha"], by=world.login)
    world.repo.comment(1, with_marker("Done", "rcpt_comment"), author=world.login)
    assert len((await world.run()).writes_without_receipt) == 2


async def test_receipts_with_no_write_are_found_once_github_has_had_time_to_list_it(books, world):
    await world.record("succeeded")
    claimed = await record_unmade_writes(books, "succeeded")
    fresh = await world.run()
    assert fresh.agrees and [finding.receipt for finding in fresh.still_open] == claimed
    report = await world.run(now=datetime.now(UTC) + timedelta(minutes=5))
    assert [finding.receipt for finding in report.receipts_without_write] == claimed
    assert (report.agrees, report.writes_without_receipt) == (False, [])
    assert (await world.run(since=datetime.now(UTC) + timedelta(hours=1))).agrees


async def test_unknown_outcomes_are_settled_once_by_new_entries(books, world):
    made, unmade = await world.record("unknown"), await record_unmade_writes(books, "unknown")
    before = await books.lines()
    soon = await world.run()
    assert ([each.receipt for each in soon.settled], [each.receipt for each in soon.still_open]) == (
        made,
        unmade,
    )
    later = datetime.now(UTC) + timedelta(minutes=6)
    assert [each.receipt for each in (await world.run(now=later)).settled] == unmade
    again = await world.run(now=later)
    assert (again.agrees, again.settled) == (True, [])
    new = (await books.entries())[len(before) :]
    assert [entry["status"] for entry in new] == ["succeeded"] * 3 + ["failed"] * 3
    assert [entry["evidence"] for entry in new[:3]] == [
        e | {"settled_by": "reconcile"} for e in world.evidence
    ]
    assert all(entry["authority"]["approvers"] == ["U2"] for entry in new)
    assert (await books.audit("verify")).code == 0


@pytest.mark.thorough
async def test_a_write_under_way_is_left_to_the_bot(books, world):
    await world.record("started")
    report = await world.run(now=datetime.now(UTC) + timedelta(days=1))
    assert (report.agrees, len(report.still_open), len(await books.lines())) == (True, 3, 6)


@pytest.mark.thorough
async def test_a_repository_that_cannot_be_read_is_never_passed(books, world):
    await world.record("unknown")
    world.repo.installed = False
    report = await world.run(now=datetime.now(UTC) + timedelta(days=1))
    assert (report.agrees, report.settled) == (False, [])
    assert "not installed" in report.unchecked[0].what
