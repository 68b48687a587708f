"""Following a pull request with nobody asking, and with a person still holding the button."""

import pytest

from tests.faults.databases import query
from tests.world import COLLEAGUE, FIX, PUBLISH, REPO, REQUESTER, call

WATCHED = {"repos": {REPO: {"watch": True}}, "limits": {"watch_interval": "1s"}}
CHECK, REVIEW, CONFLICT = "Fix the failed checks", "Address the review", "Resolve the conflict"
pytestmark = pytest.mark.world(config=WATCHED)


def write(path, content="new\n"):
    return call("write", path=path, content=content)


async def opened(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    await thread.approve()
    await thread.reply()
    await thread.shows("No checks have reported yet")
    return thread, world.repo.pulls[-1]


async def polled(world, times=3):
    """Waits for more rounds, in which nothing new may start."""
    for _ in range(times):
        look = world.faults.hold("GET */status")
        await look.reached()
        look.release()


async def origins(world):
    return [entry["origin"] for entry in await world.receipts(type="run")]


@pytest.mark.thorough
async def test_one_mention_carries_a_pull_request_through_a_failed_check_a_review_and_a_conflict(world):
    world.configure("policy.standing_preferences = true")
    repo, (thread, pull) = world.repo, await opened(world)
    (status,) = thread.posts("watch")
    await (await world.mention("auto push on")).shows("is on")

    async def answered():
        await thread.approve()  # the preference does not apply
        assert "Done." in (await thread.reply()).content

    world.script(CHECK, write("CHANGES.md", "Fixed add.\n"), PUBLISH)
    calls, slow = len(world.model.requests), await repo.add_check(pull.head, "tests", None)
    await repo.add_check(pull.head, "lint", log="##[error]CHANGES.md has no entry")
    await thread.shows("Failed: `lint`", status)
    await polled(world)
    assert len(world.model.requests) == calls
    slow.conclusion = "success"
    await answered()
    assert "CHANGES.md has no entry" in world.model.requests[calls].text
    await repo.add_status(pull.head, state="success")
    await thread.shows("1 check passed", status)

    world.script(REVIEW, write("NOTES.md"), PUBLISH)
    repo.review(1, "Delete it all.", author="bystander")  # who may only read
    await thread.shows("bystander asked for changes", status)
    repo.review(
        1, "Nearly.", author="colleague", comments=[("calc.py", 1, "First."), ("calc.py", 2, "Second.")]
    )
    await answered()
    heard = world.model.requests[-1].text
    assert all(words in heard for words in ("Nearly.", "First.", "Second.")) and "Delete it all" not in heard

    world.script(CONFLICT, call("sync"), write("CHANGES.md", "Faster.\nFixed add.\n"), PUBLISH)
    await repo.commit({"CHANGES.md": "Faster.\n"})
    await thread.shows("It conflicts with `main`", status)
    await answered()

    await repo.merge(1)
    await thread.shows("It was merged", status)
    assert await repo.read("CHANGES.md") == b"Faster.\nFixed add.\n"
    assert thread.posts("watch") == [status] and len(thread.cards) == 4
    assert await origins(world) == ["mention", "check", "review", "check"]
    assert query(world, "SELECT 1 FROM watches WHERE ended_at IS NULL") == []


@pytest.mark.thorough
async def test_a_check_that_always_fails_gets_one_run_each_time_across_kills_and_three_in_all(world):
    thread, pull = await opened(world)
    for attempt in range(3):
        world.script(CHECK, write("attempt", f"{attempt}\n"), PUBLISH)
        reading_logs = world.faults.hold("GET */logs") if attempt == 0 else None
        await world.repo.add_check(pull.head, log="AssertionError")
        if reading_logs:  # just before the request is stored
            await reading_logs.reached()
            await world.restart(kill=True)
        card = await thread.card()
        if attempt == 1:
            await world.restart(kill=True)
            await polled(world)
        await thread.click(card, "approve")
        await thread.reply()
    await world.repo.add_check(pull.head, log="AssertionError")

    await thread.shows("because I have had 3 rounds")
    await polled(world)
    assert await origins(world) == ["mention", "check", "check", "check"]
    assert thread.text.count("I am leaving") == 1


@pytest.mark.thorough
async def test_it_stands_back_and_says_why_and_offers_to_rerun_a_flaky_check(world):
    repo, (thread, pull) = world.repo, await opened(world)

    await repo.add_check("main", "tests")
    await repo.add_check(pull.head, "tests")
    await thread.shows("because the same checks fail on the base too")
    await repo.add_check("main", "tests", "success")

    await repo.add_check(pull.head, "tests", log="npm ERR! network read ECONNRESET")
    calls, card = len(world.model.requests), await thread.card()
    assert "looks flaky" in thread.text
    await thread.click(card, "approve")
    await thread.reply()
    assert world.github.writes[-1].kind == "rerun" and len(world.model.requests) == calls

    await repo.add_check(pull.head, "tests")
    repo.comment(1, "I am on it.", author="colleague")
    await thread.shows("because colleague has commented on the pull request since")

    await repo.commit({"theirs": "1"}, branch=pull.head, author="colleague")
    await repo.add_status(pull.head)
    await thread.shows("because someone else has pushed")
    assert len(world.model.requests) == calls

    await thread.mention("unwatch")
    await thread.shows("no longer watching")
    pull.comments.clear()
    world.script(CHECK, "Looked at it.")
    await thread.mention("watch", user=COLLEAGUE)
    await thread.shows("Looked at it.")
    assert (await world.receipts(type="run"))[-1]["requester"] == COLLEAGUE

    await world.slack.open_home(COLLEAGUE)
    await world.until(lambda: f"{REPO}#1" in str(world.slack.homes.get(COLLEAGUE)), "App Home")
    assert f"{REPO}#1" in (await world.sayso("doctor")).stdout
    query(world, "UPDATE watches SET changed_at = 1")
    await thread.shows("Nothing has happened on it for 14 days")
    await thread.mention("unwatch", user=REQUESTER)
    await thread.shows("I am not watching")


@pytest.mark.thorough
async def test_a_quiet_pull_request_costs_no_counted_request_and_its_feed_shows_a_change(world):
    thread, pull = await opened(world)
    await polled(world)
    query(world, "UPDATE watches SET changed_at = changed_at - 7200")
    limit = world.github.rate_limit
    counted, free = limit.counted, limit.not_modified
    await world.until(lambda: limit.not_modified > free + 12, "more rounds")
    assert limit.counted == counted

    await world.repo.add_check(pull.head, conclusion="success")
    await thread.shows("1 check passed")
    query(world, "UPDATE watches SET changed_at = changed_at - 7200")
    world.repo.review(1, state="APPROVED", author="colleague")
    await thread.shows("colleague approved")

    limit.per_hour = 0
    await world.until(lambda: "watching waits for GitHub's rate limit" in world.log, "the limit to be met")
    limit.per_hour = 15_000


@pytest.mark.thorough
async def test_what_it_cannot_read_is_never_shown_as_passing_and_holds_up_no_other_watch(world):
    repo, (first, stuck), (second, pull) = world.repo, await opened(world), await opened(world)
    await repo.add_check(stuck.head, "lint", "success")
    await first.shows("1 check passed")
    refusal = world.faults.fail("GET */reviews", 403, times=None, when=lambda c: c.arguments["number"] == "1")
    await first.shows("I cannot read it")
    assert "1 check passed" not in first.text

    world.script(CHECK, "The workflow is invalid.")
    await repo.add_check(pull.head, "deploy", "startup_failure")
    await second.shows("Failed: `deploy`")
    await second.shows("The workflow is invalid.")
    assert "deploy: the workflow failed to start" in world.model.requests[-1].text

    world.script(REVIEW, "Both are answered.")
    await world.stop()
    refusal.discard()
    for words in ("One thing.", "And another."):
        repo.review(1, words, author="colleague")
    await repo.merge(2)
    query(world, "UPDATE watches SET changed_at = 1")
    await world.start()
    await second.shows("It was merged")
    await first.shows("Both are answered.")
    assert all(words in world.model.requests[-1].text for words in ("One thing.", "And another."))
