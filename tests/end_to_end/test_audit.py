"""Reviewing what the bot did: in Slack, in the viewer, and against GitHub's own record."""

import pytest

from tests.end_to_end.guards import fetch, links_in, risky
from tests.world import BYSTANDER, FIX, GUEST, NO_REPO_CHANNEL, PUBLISH, REQUESTER, STRANGER

AUDIT_CHANNEL, AUDITORS = "C0AUDIT", "S0AUDITORS"


async def viewer_link(thread, user):
    await thread.mention("receipts", user=user)
    await thread.reply()
    return links_in(await thread.private(user))[0]


@pytest.mark.world(config={"slack": {"audit_channel": AUDIT_CHANNEL, "auditors": [AUDITORS]}})
@pytest.mark.thorough
async def test_receipts_reach_the_thread_the_audit_channel_and_those_who_may_read_them(world):
    world.slack.add_channel(AUDIT_CHANNEL, "audit")
    world.slack.groups[AUDITORS] = []
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    card = await thread.approve()
    await thread.reply()
    own = await world.mention("tidy up", risky("'<!here>`:`'"), "Tidied.", channel=NO_REPO_CHANNEL)
    await own.approve()
    await own.reply()
    *published, command = (entry["receipt"] for entry in await world.receipts(type="outcome"))

    def lines():
        return [message.content for message in world.slack.messages if message.channel == AUDIT_CHANNEL]

    await world.until(lambda: len(lines()) == 4, "a line for each mutation")
    for receipt, line in zip([*published, command], lines(), strict=True):
        assert receipt in line
        assert f"allowed by <@{REQUESTER}>" in line
    assert "acme/app" in lines()[1]

    link = await viewer_link(thread, BYSTANDER)
    assert all(receipt in thread.replies[-1].content for receipt in published)
    assert command not in thread.replies[-1].content
    assert "token=" not in thread.text

    async def seen_with(link):
        _, page = await fetch(link, f"{world.url}/receipts/")
        return [receipt for receipt in [*published, command] if receipt in page]

    assert await seen_with(link) == published
    assert await seen_with(await viewer_link(thread, REQUESTER)) == [*published, command]
    assert await seen_with(await viewer_link(thread, GUEST)) == []
    strangers = await viewer_link(thread, STRANGER)
    assert await seen_with(strangers) == []
    assert (await fetch(strangers, f"{world.url}/receipts/diff/{published[1]}"))[0] == 404
    world.slack.groups[AUDITORS] = [STRANGER]
    assert await seen_with(strangers) == [*published, command]
    assert (await fetch(f"{world.url}/receipts/"))[0] == 403

    await thread.click(card, "receipts", BYSTANDER)
    _, push, _ = links_in(await thread.private(BYSTANDER))
    status, page = await fetch(push)
    assert status == 200
    assert "return a + b" in page
    world.repo.set_access("bystander", "none")
    assert (await fetch(push))[0] == 404


@pytest.mark.thorough
async def test_the_chain_survives_a_new_key_while_serving_and_agrees_with_github(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    await thread.approve()
    await thread.reply()
    old_link = await viewer_link(thread, REQUESTER)
    await thread.mention("tidy up", risky("later"), "Tidied.")
    card = await thread.card()

    assert (await world.sayso("audit", "rotate-key")).returncode == 0
    assert (await fetch(await viewer_link(thread, REQUESTER)))[0] == 200
    assert (await fetch(old_link))[0] == 403
    await thread.click(card, "approve")
    await thread.reply()

    entries = await world.receipts()
    assert entries[0]["key"] != entries[-1]["key"]
    (world.folder / "key.pem").write_text((await world.sayso("audit", "key")).stdout)
    (world.folder / "export.jsonl").write_text((await world.sayso("audit", "export")).stdout)
    await thread.shows(entries[-1]["hash"], card)
    verified = await world.sayso(
        "audit", "verify", "export.jsonl", "--key", "key.pem", "--head", entries[-1]["hash"]
    )
    assert verified.returncode == 0, verified.stdout + verified.stderr

    agreed = await world.sayso("audit", "reconcile")
    assert agreed.returncode == 0, agreed.stdout + agreed.stderr
    await world.repo.move_branch("sayso/stray", await world.repo.head(), by=world.github.app.login)
    differs = await world.sayso("audit", "reconcile")
    assert differs.returncode == 1
    assert "sayso/stray" in differs.stdout
