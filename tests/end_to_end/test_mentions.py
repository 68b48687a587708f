"""Which messages start work, and the commands that start none."""

import asyncio

import pytest

from bot.demo.standins.slack.records import words_in
from tests.world import (
    BYSTANDER,
    COLLEAGUE,
    FIX,
    MONITOR,
    OUTSIDER,
    PUBLISH,
    REPO,
    REQUESTER,
    SHARED_CHANNEL,
)


async def test_a_mention_is_answered_once_however_it_is_delivered(world):
    world.slack.events.add("message.channels")
    first = await world.mention("what is add", "The first answer.")
    await first.reply()
    await world.restart()
    retries = await world.slack.redeliver(first.root)
    second = await world.mention("what is sub", "The second answer.", deliver=False)
    retries += await world.slack.redeliver(second.root)
    await second.reply()

    await first.mention("status")
    assert "Nothing is running" in (await first.reply()).content
    assert len(retries) == 4
    await world.until(lambda: all(each.acked for each in retries), "every retry to be acknowledged")
    assert first.text.count("The first answer.") == second.text.count("The second answer.") == 1
    assert len(world.model.requests) == len(await world.receipts(type="run")) == 2
    assert first.root.reactions == second.root.reactions == ["eyes"]


async def test_previews_edits_deletions_and_bots_start_nothing_but_an_added_mention_does(world):
    world.slack.events.add("message.channels")
    me = f"<@{world.slack.bot_user}>"
    thread = await world.mention("raed https://example.com/a", "See https://example.com/b for more.")
    await world.slack.preview(thread.root)
    await world.slack.preview(await thread.reply())
    await world.slack.edit(thread.root, f"{me} read https://example.com/a")
    await world.slack.retract(await thread.say("a remark"))
    await thread.say(f"{me} delete everything", MONITOR)
    await thread.mention("status")
    assert "Nothing is running" in (await thread.reply()).content
    assert len(world.model.requests) == 1

    forgot = await thread.say("and the tests?")
    world.script("and the tests", "They pass.")
    for _ in range(2):
        await world.slack.edit(forgot, f"{me} and the tests?")
    assert "They pass." in (await thread.reply()).content
    assert len(await world.receipts(type="run")) == 2


@pytest.mark.thorough
async def test_a_shared_or_unknown_channel_gets_a_fixed_refusal_unless_the_operator_opts_in(world):
    refused = [
        await world.mention("fix add", channel=SHARED_CHANNEL),
        await world.mention("status", channel=SHARED_CHANNEL),
        await world.mention("fix add", channel=SHARED_CHANNEL, user=OUTSIDER),
    ]
    answers = {(await thread.reply()).content for thread in refused}
    outage = world.faults.fail("conversations.info", 200, error="channel_not_found", times=None)
    refused.append(await world.mention("fix add"))
    answers.add((await refused[-1].reply()).content)
    outage.release()
    (refusal,) = answers
    assert "shared with another organisation" in refusal
    assert [thread.text for thread in refused] == [refusal] * 4
    assert world.model.requests == []

    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    card = await thread.card()
    world.slack.channels[thread.channel].external = True
    await thread.click(card, "approve")
    assert (await thread.private()).content == refusal
    assert "approve" in card.buttons
    assert world.github.writes == []

    world.configure("slack.allow_external_channels = true")
    await world.restart()
    outsider = await world.mention("fix add", channel=SHARED_CHANNEL, user=OUTSIDER)
    assert "members of this Slack workspace" in (await outsider.reply()).content
    await thread.click(card, "approve")
    assert "Fixed." in (await thread.reply()).content


@pytest.mark.world(config={"repos": {REPO: {"approvers": [COLLEAGUE]}}})
async def test_help_status_and_app_home_say_where_things_stand_with_no_model_call(world):
    async def ask(text):
        await thread.mention(text)
        return (await thread.reply()).content

    async def home(user):
        world.slack.homes.pop(user, None)
        await world.slack.open_home(user)
        return words_in((await world.until(lambda: world.slack.homes.get(user), "App Home"))["blocks"])

    thread = await world.mention("")
    assert "`status`" in (await thread.reply()).content
    assert "`base:BRANCH`" in await ask("Help!")
    assert "acme/app, unless the first request names another" in await ask("status")
    assert "Nothing is running" in await ask("stop")
    assert world.model.requests == []

    await thread.mention("fix add", FIX, PUBLISH, "Fixed.")
    card = await thread.card()
    assert "waits for a decision on its card: 2 steps" in await ask(" `Status` please")
    assert "approve" in card.buttons
    mine, approvers, bystanders = await asyncio.gather(*map(home, (REQUESTER, COLLEAGUE, BYSTANDER)))
    assert "publish “Fix add” to acme/app" in mine
    assert "publish “Fix add” to acme/app" in approvers
    assert "Waiting for a decision · acme/app" in mine
    assert "linked as requester" in mine
    assert "acme/app" not in bystanders

    await thread.click(card, "approve", COLLEAGUE)
    await thread.reply()
    assert "pull request #1" in await ask("status")
    mine = await home(REQUESTER)
    assert "Nothing is waiting" in mine
    assert "Finished · acme/app · 3 steps" in mine

    direct = await world.dm("acme/app: what is add", "A sum.")
    assert "nobody else can see this conversation" in (await direct.notice()).content
    await direct.reply()
