"""Standing preferences stand in for their owner's click, and for nothing else."""

import pytest

from tests.end_to_end.guards import configure_repo, kinds, of_thread, write
from tests.world import COLLEAGUE, FIX, PUBLISH, REPO, REQUESTER, Fault


async def prefer(world, *commands):
    for command in commands:
        answer = await (await world.mention(command)).reply()
    return answer.content


async def asks(world, request, *steps, **options):
    """The publish card that the request leads to, which is then denied."""
    thread = await world.mention(request, *steps, PUBLISH, "Done.", **options)
    card = await thread.card()
    shown = card.content
    await thread.click(card, "deny")
    await thread.reply()
    return shown


@pytest.mark.thorough
async def test_preferences_act_only_once_the_operator_and_the_user_have_turned_them_on(world):
    assert "Standing preferences are off here" in await prefer(world, "auto push on")
    world.configure("policy.standing_preferences = true")
    await asks(world, "before any preference", FIX)

    async def turn_it_on(_):
        await prefer(world, "auto push on")
        return FIX

    await asks(world, "too late for this run", turn_it_on)
    half = await world.mention("push by preference", FIX, "Fixed.")
    assert "standing preference" in (await half.reply()).content
    assert [write.kind for write in world.github.writes] == ["push"]

    assert "`auto push` is on" in await prefer(world, "auto push")
    assert "say `auto pr on`" in await prefer(world, "Auto PR?")
    await prefer(world, "auto pr on")
    whole = await world.mention("publish by preference", FIX, PUBLISH, write("later.txt"), "Fixed.")
    assert "Opened pull request #1" in (await whole.reply()).content
    assert half.cards == whole.cards == []
    assert await world.repo.read("later.txt", world.repo.pulls[0].head) == b"x\n"

    entries = of_thread(await world.receipts(), whole)
    assert (entries[0]["enabled"]["auto_push"], entries[0]["enabled"]["auto_pr"]) == (True, True)
    outcomes = [entry for entry in entries if entry["type"] == "outcome"]
    assert kinds(outcomes) == [(kind, "succeeded") for kind in ("commit", "push", "pull_request")]
    assert [entry["authority"] for entry in outcomes] == [{"by": "preference", "approvers": []}] * 3

    world.configure("policy.standing_preferences = false")
    await asks(world, "after the operator's change", FIX)
    assert len(world.github.writes) == 3


@pytest.mark.thorough
@pytest.mark.world(
    config={"policy": {"standing_preferences": True}, "repos": {REPO: {"sensitive_paths": ["infra/**"]}}}
)
async def test_a_preference_covers_no_sensitive_path_no_failed_run_and_nobody_elses_work(world):
    await prefer(world, "auto push on", "auto pr on")
    shown = await asks(world, "own the code", write("CODEOWNERS"), write("infra/size.txt"))
    for path in ("CODEOWNERS", "infra/size.txt"):
        assert f"always needs a click: {path}" in shown

    late = await world.mention("slip it in afterwards", FIX, PUBLISH, write("Dockerfile"), "Done.")
    card = await late.card()
    assert "always needs a click: Dockerfile" in card.content
    await late.click(card, "approve_commit")
    await late.reply(), await late.reply()
    await late.mention("push it under cover", write("plain.txt"), "Done.")
    await late.reply()

    failed = await world.mention("fail after publishing", FIX, PUBLISH, Fault(400, "No."))
    assert "Not published" in (await failed.reply()).content

    theirs = await world.mention("a colleague's work", FIX, "Fixed.", user=COLLEAGUE)
    await theirs.reply()
    await theirs.mention("add to it", write("more.txt"), "Added.", user=REQUESTER)
    assert "Not published: 2 files" in (await theirs.reply()).content

    async def second_thoughts(_):
        await hasty.mention("wait, keep it here", "I will.")
        await hasty.mention("status")
        await hasty.reply()  # so the mention before it has been taken in
        return "Fixed."

    hasty = await world.mention("in a hurry", FIX, second_thoughts)
    await hasty.shows("I will.")

    configure_repo(world, approvers=[COLLEAGUE])
    await asks(world, "where I could not approve", FIX)
    assert world.github.writes == []
