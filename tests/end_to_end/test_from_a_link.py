"""Requests that start from an issue, a pull request or a branch that is on GitHub already."""

import json

import pytest

from agent.models.catalog import load_litellm
from tests.end_to_end.guards import bash, configure_repo, refusal, write
from tests.world import COLLEAGUE, FIX, NO_REPO_CHANNEL, PUBLISH, REPO, REQUESTER, RUN_TESTS, call

HALF = "def half(n):\n    return n / 3\n"
SUGGESTION = "```suggestion\n    return n / 2\n```"
PROMPT_TOKENS = 3500


def checkout(target, **options):
    return call("checkout", target=target, **options)


def review(number, line):
    return call("review", number=number, body="One bug.", comments=[on_line(line)])


def on_line(line):
    return {"path": "half.py", "line": line, "body": SUGGESTION}


def results(world):
    return world.model.requests[-1].results


def written(world):
    return [write.kind for write in world.github.writes]


async def their_pull(repo, **options):
    return await repo.add_pull(
        {"half.py": HALF}, **{"branch": "mia/half", "title": "Add half", "author": "colleague"} | options
    )


async def files_changed(repo, pull):
    return (await repo.git("diff", "--name-only", f"{pull.base}...{pull.head}")).split()


async def test_a_link_to_an_issue_becomes_a_pull_request_that_fixes_it_with_one_click(world):
    issue = world.repo.add_issue("Wrong sums", "add(2, 3) gives -1", author="colleague")
    world.repo.comment(1, "Since Tuesday.", author="colleague")
    thread = await world.mention(f"fix <{issue.url}>", FIX, PUBLISH, "Fixed.")
    card = await thread.approve()
    await thread.reply()

    first = world.model.requests[0]
    assert "add(2, 3) gives -1" in first.text and "Since Tuesday." in first.text
    assert "*Fixes* #1" in card.content and "outside the team" not in card.content
    assert world.repo.pulls[0].body.startswith("Fixes #1\n") and thread.cards == [card]

    (system,) = [message["content"] for message in first.body["messages"] if message["role"] == "system"]
    tools = json.dumps(first.body["tools"], separators=(",", ":"))  # longer than a provider's own rendering
    tokens = load_litellm().token_counter(model="gpt-4", text=system + tools)
    assert tokens < PROMPT_TOKENS


async def test_a_link_to_a_forks_pull_request_is_run_and_reviewed_with_one_click(world):
    pull = await their_pull(world.repo, author="eve", fork=True)
    run = bash("python3 -c 'import half; print(half.half(6))'")
    thread = await world.mention(
        f"review <{pull.url}/files>", checkout("#1"), run, review(1, 9), review(1, 2), "Reviewed."
    )
    card = await thread.card()
    assert written(world) == []
    await thread.click(card, "approve")
    await thread.reply()

    _, ran, off_the_diff, _ = results(world)
    assert "return n / 3" in world.model.requests[0].text and ran.strip() == "2.0"
    assert "Nothing was posted" in off_the_diff and thread.cards == [card]
    assert f"outside the team: {REPO}#1 by eve" in card.content and "return n / 2" in card.content
    assert [each.state for each in pull.reviews] == ["COMMENTED"] and written(world) == ["review"]
    assert [(each.path, each.line, each.body) for each in pull.comments] == [("half.py", 2, SUGGESTION)]


async def test_a_link_to_a_branch_gets_a_commit_on_it_with_one_click_and_newer_commits_survive(world):
    repo, newer = world.repo, []
    pull = await their_pull(repo)

    async def they_push_meanwhile(_):
        newer.append(await repo.commit({"notes": "theirs"}, branch="mia/half", author="colleague"))
        return PUBLISH

    link = f"{repo.url}/tree/mia/half"
    thread = await world.mention(
        f"the tests fail on <{link}>", checkout(link), RUN_TESTS, FIX, they_push_meanwhile, "Fixed."
    )
    card = await thread.card()
    assert "Add this to colleague's branch?" in card.content
    await thread.click(card, "approve")
    assert "pull request #1" in (await thread.reply()).content

    assert written(world) == ["push"] and repo.pulls == [pull] and thread.cards == [card]
    assert [await repo.head("mia/half^")] == newer
    assert await files_changed(repo, pull) == ["calc.py", "half.py", "notes"]


@pytest.mark.thorough
@pytest.mark.world(config="policy.standing_preferences = true")
async def test_no_preference_pushes_to_someones_branch_and_a_separate_pull_request_leaves_it_alone(world):
    repo = world.repo
    before = (await their_pull(repo)).head_sha
    thread = await world.mention("auto push on")
    await thread.reply()
    await thread.mention("fix #1", checkout("#1"), FIX, PUBLISH, "Fixed.")
    await thread.click(await thread.card(), "approve_separate")
    assert "pull request #2" in (await thread.reply()).content
    separate = repo.pull(2)
    assert separate.base == "mia/half" and separate.head.startswith("sayso/")

    await thread.mention("add notes", write("notes"), PUBLISH, "Added.")
    await thread.reply()
    assert await files_changed(repo, separate) == ["calc.py", "notes"]
    assert await repo.head("mia/half") == before and len(thread.cards) == 1


@pytest.mark.thorough
async def test_two_approvers_must_agree_on_where_the_commit_goes(world):
    configure_repo(world, approvers=[REQUESTER, COLLEAGUE], approvals_needed=2)
    await world.repo.commit({"half.py": HALF}, branch="no-pull-request", author="colleague")
    thread = await world.mention("fix my branch", checkout("no-pull-request"), FIX, PUBLISH, "Fixed.")
    await thread.click(card := await thread.card(), "approve_separate")
    await thread.shows("1 of 2 approvals", card)
    assert "chose *Separate pull request*" in await refusal(thread, card, COLLEAGUE)
    await thread.click(card, "approve_separate", COLLEAGUE)
    await thread.reply()
    assert written(world) == ["push", "pull_request"] and world.repo.pulls[0].base == "no-pull-request"
    assert "not done" not in card.content


@pytest.mark.thorough
async def test_a_fork_or_a_protected_branch_is_never_pushed_to_and_the_card_says_why(world):
    repo = world.repo
    await their_pull(repo, author="eve", fork=True)
    await their_pull(repo, branch="release")
    repo.add_ruleset("release", "pull_request")
    for number, why, base, files in (
        (1, "in a fork", "main", ["calc.py", "half.py"]),
        (2, "is protected", "release", ["calc.py"]),
    ):
        thread = await world.mention(f"mend #{number}", checkout(f"#{number}"), FIX, PUBLISH, "Fixed.")
        card = await thread.card()
        assert why in card.content and "approve_separate" not in card.buttons
        await thread.click(card, "approve")
        await thread.reply()
        assert (repo.pulls[-1].base, await files_changed(repo, repo.pulls[-1])) == (base, files)
    assert all(each.ref.startswith("refs/heads/sayso/") for each in world.github.writes if each.ref)


@pytest.mark.thorough
async def test_checkout_gives_a_thread_a_repository_and_moves_it_only_when_no_work_would_be_lost(world):
    lib = await world.add_repository("acme/lib", {"where": "lib", "AGENTS.md": "Write LIBRARY code."})
    thread = await world.mention(
        "start somewhere",
        write("draft.txt"),
        checkout("main", repo="acme/lbi"),
        checkout("nope", repo="acme/lib"),
        checkout("main", repo="acme/lib"),
        bash("cat where; tar -tzf /tmp/uploads/earlier-files.tar.gz"),
        write("new"),
        checkout("main", repo=REPO),
        PUBLISH,
        call("read_repository", repo=REPO),
        bash(f"cat /tmp/repositories/{REPO}/calc.py"),
        checkout("main", repo=REPO),
        bash("ls"),
        "Moved.",
        channel=NO_REPO_CHANNEL,
    )
    await thread.approve()
    assert f"No unpublished changes in {REPO}" in (await thread.reply()).content

    _, typo, no_branch, _, found, _, refused, _, _, beside, _, listing = results(world)
    assert "not installed on acme/lbi" in typo and "no branch named `nope`" in no_branch
    assert found.startswith("lib") and "draft.txt" in found
    assert "`new` are unpublished" in refused and "a - b" in beside
    assert listing.split() == ["README.md", "calc.py", "test_calc.py"]
    assert await files_changed(lib, lib.pulls[0]) == ["new"] and world.repo.pulls == []
    assert ["LIBRARY" in str(world.model.requests[step].body) for step in (0, 5, -1)] == [False, True, False]


@pytest.mark.thorough
async def test_what_cannot_be_read_or_written_is_explained_before_any_card(world):
    repo, secret = world.repo, await world.add_repository("acme/secret")
    secret.set_access("requester", "none")
    repo.add_issue("Heated").locked = True
    thread = await world.mention(
        f"in {REPO}, answer #1 like {secret.add_issue('HIDDEN').url} and {repo.url}/issues/99",
        call("comment", number=1, body="Calm down."),
        checkout("#1"),
        call("edit_pull_request", title="New"),
        "I could not.",
    )
    await thread.reply()
    for cause in ("could not read acme/secret#1", "could not read acme/app#99", "#1 is locked"):
        assert cause in thread.text
    assert "is an issue" in results(world)[1] and "no pull request" in results(world)[2]
    assert thread.cards == [] and "HIDDEN" not in world.model.requests[-1].text
