"""A look-up that fails in the middle of a run is waited for. Nothing is concluded from it."""

import pytest

from bot.demo.standins.github import Entry
from tests.end_to_end.guards import bash, results
from tests.world import FIX, PUBLISH, REPO, call

pytestmark = pytest.mark.thorough

ACCESS = "GET */permission"


def down(world, route, skip=0, **arguments):
    """Fails the calls that have these arguments."""
    return world.faults.fail(
        route, times=None, skip=skip, when=lambda step: arguments.items() <= step.arguments.items()
    )


async def outlast(world):
    """Ends the outage once the bot's quick retries are used up, and it has begun to wait."""
    before = world.log.count("waiting for a service")
    await world.until(lambda: world.log.count("waiting for a service") > before, "a wait")
    next(fault for fault in reversed(world.faults.planted) if fault.struck).release()


async def test_a_publish_waits_with_no_warnings_and_a_click_that_waits_long_is_told_why_once(world):
    thread = await world.mention("fix add", FIX, lambda _: down(world, ACCESS) and PUBLISH, "Fixed.")
    await outlast(world)
    card = await thread.card()
    assert thread.posts("notice") == []

    limited = world.faults.rate_limit("GET /repos/{owner}/{repo}", retry_after=11, times=None)
    await thread.click(card, "approve")
    assert "I have kept this" in (await thread.private()).content
    limited.release()
    assert "Fixed." in (await thread.reply()).content
    assert len(world.repo.pulls) == len(thread.privates()) == 1


@pytest.mark.world(config='limits.outage_wait = "1s"')
async def test_the_thread_hears_of_an_outage_that_a_tool_gave_up_on_whatever_the_model_says(world):
    thread = await world.mention("fix add", FIX, lambda _: down(world, ACCESS) and PUBLISH, "Published!")
    await thread.reply()
    (warning,) = thread.posts("notice")
    assert "GitHub" in warning.content and "The work is kept" in warning.content


@pytest.mark.world(config="policy.standing_preferences = true")
async def test_a_standing_preference_waits_for_slack(world):
    await (await world.mention("auto push on")).reply()
    thread = await world.mention("fix add", FIX, lambda _: down(world, "users.info") and "Fixed.")
    await outlast(world)
    assert "Pushed to" in (await thread.reply()).content


async def test_an_outage_makes_no_outsider_of_a_colleague_and_takes_nobodys_access(world):
    await world.add_repository("acme/other", {"key": "readable"})
    world.repo.add_issue("Broken", author="colleague")
    down(world, ACCESS, login="colleague")
    reads = call("read_issue", number=1), call("read_repository", repo="acme/other")
    thread = await world.mention("read up", *reads, "Read.")
    await outlast(world)
    await thread.reply()

    down(world, ACCESS, repo="other")
    await thread.mention("go on", bash("cat /tmp/repositories/acme/other/key"), FIX, PUBLISH, "Fixed.")
    await outlast(world)
    assert "outside" not in (await thread.approve()).content.lower()
    await thread.reply()
    assert "readable" in results(thread)[2]


@pytest.mark.world(config={"repos": {REPO: {"setup": "cp lib/lib.py ~/built", "setup_inputs": ["lib"]}}})
async def test_an_outage_leaves_no_submodule_empty_in_the_workspace_or_the_cached_environment(world):
    lib = await world.add_repository("acme/lib", {"lib.py": "found\n"})
    lib.private = False
    modules = '[submodule "lib"]\n\tpath = lib\n\turl = ../lib.git\n'
    await world.repo.commit({".gitmodules": modules, "lib": Entry(await lib.head(), "160000")})

    down(world, "git refs", repo="lib")
    thread = await world.mention("look", bash("cat lib/lib.py ~/built"), "Seen.")
    await outlast(world)
    down(world, "GET /repos/{owner}/{repo}", skip=1, repo="lib")  # the workspace asks first, then the build
    await outlast(world)
    await thread.reply()
    assert results(thread)[-1].split() == ["found", "found"] and thread.posts("notice") == []
