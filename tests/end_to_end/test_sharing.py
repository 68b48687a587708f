"""A share is a frozen, narrow copy that can be taken back."""

import asyncio

import pytest

from tests.end_to_end.guards import bash, fetch, kinds, links_in, results
from tests.world import BYSTANDER, COLLEAGUE, REQUESTER, Reply, call

VENDORS_KEY = (
    "lin_" + "api_Qx7Lm2Vb9Tz4Kd8Rw3Hy6Nc1Pf5Gj0SaEu2Bo7Wi"
)  # only the maintained rules know its shape


async def shared(thread):
    await thread.mention("share")
    await thread.approve()
    post = await thread.next("share")
    await thread.reply()
    return post, links_in(post)[0]


@pytest.mark.thorough
async def test_a_share_shows_what_its_card_said_until_it_is_revoked_expires_or_is_turned_off(world):
    thread = await world.say("a colleague's aside", user=COLLEAGUE)
    looking = Reply(calls=bash("echo tool-body").calls, thinking="some reasoning")
    await thread.mention("explain add", looking, f"It <b>subtracts</b>. See {VENDORS_KEY}", user=REQUESTER)
    thread.requester = REQUESTER
    await thread.reply()
    unknown = await fetch(f"{world.url}/s/{'a' * 43}")
    assert unknown[0] == 404

    await thread.mention("share")
    card = await thread.card()
    for words in ("Anyone who has the link", "Requester: explain add", "Tools: bash", "subtracts", "quotes"):
        assert words in card.content
    await thread.click(card, "deny")
    await thread.reply()
    assert thread.posts("share") == []

    post, link = await shared(thread)
    await thread.mention("and later", "A later answer.")
    await thread.reply()
    for url in (link, f"{link}.md"):
        status, page = await fetch(url)
        assert status == 200
        assert "explain add" in page
        assert "subtracts" in page
        for hidden in ("tool-body", "some reasoning", "aside", "A later answer", VENDORS_KEY):
            assert hidden not in page
    assert "<b>" not in (await fetch(link))[1]

    _, second = await shared(thread)
    await thread.click(post, "revoke", BYSTANDER)
    await thread.shows("revoked by", post)
    assert await fetch(link) == unknown
    assert (await fetch(second))[0] == 200

    world.configure("sharing.enabled = false")
    assert await fetch(second) == unknown
    await thread.mention("share")
    assert "Sharing is turned off" in (await thread.reply()).content
    world.configure("sharing.enabled = true")
    await thread.mention("unshare")
    assert "Revoked 1 shared link" in (await thread.reply()).content
    assert await fetch(second) == unknown

    world.configure('sharing.ttl = "4s"')
    await thread.mention("pass this on", call("share"), "Shared.")
    await thread.approve()
    brief = links_in(await thread.next("share"))[0]
    await thread.reply()
    async with asyncio.timeout(world.timeout):
        while await fetch(brief) != unknown:
            await asyncio.sleep(0.5)

    entries = await world.receipts()
    outcomes = [entry for entry in entries if entry["type"] == "outcome"]
    assert kinds(outcomes) == [
        (kind, "succeeded") for kind in ("share", "share", "unshare", "unshare", "share")
    ]
    assert [entry["requester"] for entry in outcomes[2:4]] == [BYSTANDER, REQUESTER]
    for url in (link, second, brief):
        assert url.rpartition("/")[2] not in str(entries) + world.log


@pytest.mark.world(env={"SAYSO_PUBLIC_URL": None})
@pytest.mark.thorough
async def test_with_no_public_address_the_bot_says_what_is_needed(world):
    thread = await world.mention("pass this on", call("share"), "I could not.")
    await thread.reply()
    assert "SAYSO_PUBLIC_URL" in results(thread)[0]
    await thread.mention("share")
    assert "SAYSO_PUBLIC_URL" in (await thread.reply()).content
    assert thread.cards == []
