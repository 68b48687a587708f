"""The harness itself: its closing check can fail in each direction, and its scripts outlive a restart."""

from dataclasses import replace

import pytest

from tests.world import FIX, PUBLISH, REPO, call


@pytest.mark.world(check=False)
async def test_the_ledger_check_finds_extra_missing_and_altered_writes_and_live_tokens(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    await thread.approve()
    assert "Fixed." in (await thread.reply()).content
    await world.stop()
    await world.assert_ledgers_match_receipts()

    push, pull = world.github.writes
    world.github.writes[:] = [replace(push, after="1" * 40), pull, pull]
    world.slack.uploads.append(world.slack.add_file("extra.txt", world.slack.bot_user, b"extra"))
    world.github.app.mint([REPO], {"contents": "write"})

    found = await world.differences()
    assert [write["kind"] for write in found.writes_without_receipt] == ["push", "pull_request", "upload"]
    assert [receipt["kind"] for receipt in found.receipts_without_write] == ["push"]
    assert len(found.tokens_not_revoked) == 1
    with pytest.raises(AssertionError, match="differ"):
        await world.assert_ledgers_match_receipts()


@pytest.mark.thorough
@pytest.mark.parametrize("http", [False, True])
async def test_a_script_keeps_its_place_across_a_kill_and_a_freeze(make_world, http):
    world = await make_world(http=http, enterprise=http)
    steps = FIX, call("attach", path="calc.py"), PUBLISH, call("comment", body="Ready."), "Fixed."
    hold = world.faults.hold("model", after=True, skip=1)
    thread = await world.mention("fix add", *steps)
    await hold.reached()
    await world.kill()
    hold.discard()
    await world.start()

    card = await thread.card()
    world.worker.freeze()
    assert not (await world.slack.click(card, "approve", thread.requester)).acked
    world.worker.thaw()
    await thread.click(card, "approve", stale=True)
    await thread.approve()
    assert "Fixed." in (await thread.reply()).content
    assert [write.kind for write in world.github.writes] == ["push", "pull_request", "comment"]
    assert [file.name for file in thread.files] == ["calc.py"]
