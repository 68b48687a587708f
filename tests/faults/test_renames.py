"""Rules and threads follow a repository, not its name. A card does not outlive its requester."""

import pytest

from tests.world import COLLEAGUE, FIX, NO_REPO_CHANNEL, PUBLISH, REPO, REQUESTER, call

pytestmark = pytest.mark.thorough

TWO_PEOPLE = {"repos": {REPO: {"approvers": [REQUESTER, COLLEAGUE], "second_person": True}}}
MORE = call("write", path="more.txt", content="more\n")


async def approve_needing_two(thread, card):
    written = len(thread.world.github.writes)
    await thread.click(card, "approve")
    await thread.private()
    assert "approve" in card.buttons and len(thread.world.github.writes) == written
    await thread.click(card, "approve", COLLEAGUE)
    return (await thread.reply()).content


async def test_a_waiting_card_an_old_thread_and_a_new_one_keep_the_rules_of_a_renamed_repository(make_world):
    config = {"repos": TWO_PEOPLE["repos"] | {"acme/typo": {"draft": True}}}
    world = await make_world(config=config, check=False)
    old = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    card = await old.card()
    world.github.rename(world.repo, "acme/core")

    assert "Fixed." in await approve_needing_two(old, card) and len(world.repo.pulls) == 1
    await world.restart()
    await old.mention("add more", MORE, PUBLISH, "Added.")
    assert "acme/core" in (card := await old.card()).content
    assert "Added." in await approve_needing_two(old, card)
    assert await world.repo.read("more.txt", world.repo.pulls[0].head) == b"more\n"

    new = await world.mention("in acme/core, add", MORE, PUBLISH, "Again.", channel=NO_REPO_CHANNEL)
    assert "Again." in await approve_needing_two(new, await new.card())
    assert "a repository was renamed" in world.log and "acme/core" in world.log
    assert any("matches no repository" in line and "acme/typo" in line for line in world.log.splitlines())
    assert "renamed to acme/core" in " ".join((await world.sayso("doctor")).stdout.split())


async def test_a_rule_under_a_name_from_before_the_bots_first_start_still_holds(make_world):
    world = await make_world(config=TWO_PEOPLE, start=False)
    world.github.rename(world.repo, "acme/core")
    await world.start()
    thread = await world.mention("in acme/core, fix", FIX, PUBLISH, "Fixed.", channel=NO_REPO_CHANNEL)
    assert "Fixed." in await approve_needing_two(thread, await thread.card())


@pytest.mark.world(config=TWO_PEOPLE)
async def test_nothing_is_published_to_a_repository_that_has_taken_over_the_name(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    card = await thread.card()
    world.github.rename(world.repo, "acme/core")
    newcomer = await world.add_repository(REPO)
    await thread.click(card, "approve", COLLEAGUE)
    assert "acme/core" in (await thread.reply()).content and world.github.writes == []

    await thread.mention("publish it", PUBLISH, "Published.")
    assert "Published." in await approve_needing_two(thread, await thread.card())
    assert (len(world.repo.pulls), newcomer.pulls) == (1, [])


@pytest.mark.world(config={"policy": {"standing_preferences": True}}, check=False)
async def test_a_rule_under_the_new_name_holds_for_a_run_that_began_under_the_old(world):
    await (await world.mention("auto push on")).reply()

    def rename(_):
        world.github.rename(world.repo, "acme/core")
        world.configure({"repos": {"acme/core": TWO_PEOPLE["repos"][REPO]}})
        return FIX

    thread = await world.mention("fix add", rename, "Fixed.")
    assert "Not published" in (await thread.reply()).content and world.github.writes == []


async def test_an_empty_policy_file_is_warned_of_and_a_deactivated_requesters_card_is_retired(make_world):
    world = await make_world(start=False)
    (world.folder / "sayso.toml").write_text("\n")
    await world.start()
    assert "is empty, so the default policy applies" in world.log
    world.configure({"repos": {REPO: {"approvers": [COLLEAGUE]}}})
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    card = await thread.card()
    world.slack.users[REQUESTER].deleted = True
    await thread.click(card, "approve", COLLEAGUE)
    await thread.decided(card)
    assert "deactivated" in (await thread.reply()).content and world.github.writes == []
