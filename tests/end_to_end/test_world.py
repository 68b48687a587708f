"""The check that ends every end-to-end test can fail, in each direction."""

from dataclasses import replace

import pytest

from tests.world import FIX, PUBLISH, REPO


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
