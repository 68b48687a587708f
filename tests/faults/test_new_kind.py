"""The gate gives a kind of mutation all of its guarantees, so the kind needs no file but its own."""

import json

import pytest

from tests.faults.databases import query
from tests.world import FIX, PUBLISH, REPO, call

MAKING = "POST */git/refs"


@pytest.mark.world(env={"FORK_PRELUDE": "tests.faults.made_up_kind:register"}, check=False)
async def test_a_made_up_kind_gets_a_card_a_receipt_recovery_stop_and_reconciliation(world):
    async def bookmarks():
        return [ref for ref in await world.repo.refs() if "bookmark" in ref]

    thread = await world.mention("mark it", call("bookmark", label="one"), "Marked.")
    card = await thread.card()
    assert "Make this bookmark?" in card.content and "*Approving allows:* bookmark" in card.content
    assert await bookmarks() == []

    made = world.faults.hold(MAKING, after=True)
    await thread.click(card, "approve")
    await made.reached()
    await world.kill()
    made.discard()
    await world.start()
    assert "Marked." in (await thread.reply()).content
    assert world.model.requests[-1].last.text == "Made refs/tags/bookmark/one."
    assert len(world.github.writes) == 1
    entries = await world.receipts(kind="bookmark")
    assert [entry["type"] for entry in entries] == ["decision", "intent", "outcome"]
    assert (entries[2]["status"], entries[2]["token"]["permissions"]) == ("succeeded", {"contents": "write"})
    assert "as refs/tags/bookmark/one" in (await world.sayso("audit", "list")).stdout

    await thread.mention("again", call("bookmark", label="two"), "Marked again.")
    await stop_while_the_token_is_minted(thread, await thread.card())
    assert await bookmarks() == ["refs/tags/bookmark/one"]

    async def reconciled():
        return json.loads((await world.sayso("audit", "reconcile", "--repo", REPO, "--json")).stdout)

    assert ((report := await reconciled())["agrees"], report["matched"]) == (True, 1)
    await world.repo.git("tag", "bookmark/unrecorded", "main")
    assert [each["what"] for each in (await reconciled())["writes_without_receipt"]] == [
        "refs/tags/bookmark/unrecorded"
    ]


@pytest.mark.thorough
async def test_no_mutation_begins_after_stop(world):
    thread = await world.mention("fix add", FIX, PUBLISH, call("comment", body="A note."), "Fixed.")
    await thread.approve()
    await stop_while_the_token_is_minted(thread, await thread.card())
    assert [write.kind for write in world.github.writes] == ["push", "pull_request"]
    (outcome,) = await world.receipts(type="outcome", kind="comment")
    assert (outcome["status"], outcome["evidence"]) == (
        "failed",
        {"error": "The run was stopped before this began."},
    )


async def stop_while_the_token_is_minted(thread, card):
    """The last moment before the write."""
    world = thread.world
    minting = world.faults.hold(
        "POST */access_tokens", when=lambda call: "write" in call.arguments["permissions"].values()
    )
    await thread.click(card, "approve")
    await minting.reached()
    await thread.mention("stop")
    await world.until(lambda: query(world, "SELECT 1 FROM runs WHERE ending = 'stopped'"), "Stop to be taken")
    minting.release()
    assert "Stopped by" in (await thread.reply()).content
