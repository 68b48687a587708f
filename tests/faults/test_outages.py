"""A failure that passes delays things. It never decides them."""

import asyncio

import aiohttp
import pytest

from tests.faults.campaign import campaign
from tests.faults.outages import SERVICES, outage
from tests.world import COLLEAGUE, FIX, NO_REPO_CHANNEL, PUBLISH, call

LOOK_UPS = ("conversations.info", "users.info")


async def fetch(world, path):
    async with aiohttp.request("GET", world.url + path) as response:
        return response.status, await response.text()


@pytest.mark.thorough
async def test_a_mention_and_an_approval_wait_for_slack_and_stop_needs_no_look_up(world):
    fixing = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    sleeping = await world.mention("wait", call("bash", command="sleep 600"), channel=NO_REPO_CHANNEL)
    card, progress = await fixing.card(), await sleeping.progress()

    down = [world.faults.fail(route, times=None) for route in LOOK_UPS]
    await fixing.click(card, "approve")
    asking = await world.mention("first", "Heard both.", user=COLLEAGUE)
    await asking.mention("second")
    regretted = await world.mention("never mind", "Too late.", user=COLLEAGUE)
    await regretted.mention("stop")
    await sleeping.click(progress, "stop")
    assert "Stopped by" in (await sleeping.reply()).content
    assert "dropped" in (await regretted.reply()).content
    await world.until(lambda: world.log.count("waiting for a service") >= 2, "both to be put off")
    assert world.github.writes == [] and asking.replies == []

    for fault in down:
        fault.release()
    assert "Fixed." in (await fixing.reply()).content and len(world.repo.pulls) == 1
    assert "Heard both." in (await asking.reply()).content
    await world.until(lambda: any("second" in each.text for each in world.model.requests), "the second")
    heard = next(each.text for each in world.model.requests if "second</request>" in each.text)
    assert heard.index("first</request>") < heard.index("second</request>")
    assert not any("never mind" in each.text for each in world.model.requests)


@pytest.mark.thorough
@pytest.mark.world(config='limits.outage_wait = "2s"')
async def test_an_outage_that_lasts_is_told_truly_and_counted(world):
    world.faults.fail("conversations.info", times=None)
    reply = await (await world.mention("fix add")).reply()
    assert (
        "conversations.info failed (service_unavailable)" in reply.content and "shared" not in reply.content
    )
    assert 'sayso_given_up_total{what="wait"} 1.0' in (await fetch(world, "/metrics"))[1]


@pytest.mark.thorough
@pytest.mark.timeout(600)
async def test_no_request_approval_or_stop_is_lost_while_any_one_service_is_down(forks):
    async with campaign(forks) as faults:
        lost = [problem for service in SERVICES for problem in await outage(faults, service, 6)]
        findings = await faults.judge()
    assert not lost and not findings, f"{lost}\n{findings}"


@pytest.mark.thorough
async def test_stop_breaks_into_the_wait_of_an_approved_write(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    card = await thread.card()
    down = world.faults.fail("POST */access_tokens", times=None)
    await thread.click(card, "approve")
    await world.until(lambda: "waiting for a service" in world.log, "the push to wait")
    await thread.mention("stop")
    assert "Stopped by" in (await thread.reply()).content
    down.release()
    assert world.github.writes == []
    assert [entry["status"] for entry in await world.receipts(type="outcome", kind="push")] == ["failed"]


@pytest.mark.thorough
async def test_health_and_a_metric_show_a_socket_that_cannot_be_opened_again(world):
    async def becomes(status):
        async with asyncio.timeout(60):
            while (health := await fetch(world, "/healthz"))[0] != status:
                await asyncio.sleep(0.1)
        return health[1] + (await fetch(world, "/metrics"))[1]

    assert "sayso_slack_connected 1.0" in await becomes(200)
    down = world.faults.fail("apps.connections.open", times=None)
    for socket in list(world.slack.courier.sockets):
        await socket.close()
    said = await becomes(503)
    assert "Socket Mode" in said and "sayso_slack_connected 0.0" in said
    down.release()
    await becomes(200)
    assert "Back." in (await (await world.mention("there?", "Back.")).reply()).content


@pytest.mark.thorough
async def test_what_was_said_while_the_bot_was_out_of_the_channel_arrives_on_its_return(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    card, channel = await thread.card(), world.slack.channels[thread.channel]
    channel.joined = False
    await thread.click(card, "approve")
    await world.until(
        lambda: any(method == "chat.postMessage" for method, _ in world.slack.refusals), "a post"
    )
    channel.joined = True
    assert "Fixed." in (await thread.reply()).content
    await thread.decided(card)


@pytest.mark.slow  # Slack takes one post a second in a channel, and each mention gets two
@pytest.mark.timeout(900)
@pytest.mark.world(config="limits.runs_per_user_per_hour = 100")
async def test_sixty_mentions_at_once_are_all_answered_within_slacks_rate_limits(world):
    world.slack.server.rate_limits, world.timeout = True, 600
    threads = await asyncio.gather(*(world.mention(f"question {n}", f"Answer {n}.") for n in range(60)))
    for number, thread in enumerate(threads):
        assert f"Answer {number}." in (await thread.reply()).content
        await thread.shows("Finished after")
    assert world.slack.server.rate_limited and all(len(thread.replies) == 1 for thread in threads)
    assert sum(each.route in LOOK_UPS for each in world.faults.calls) <= 10


@pytest.mark.slow  # Slack allows 50 look-ups of channels in a minute
@pytest.mark.timeout(900)
async def test_sixty_people_in_sixty_channels_are_all_answered_though_no_look_up_is_shared(world):
    world.slack.server.rate_limits, world.timeout = True, 600

    async def ask(n):
        user, channel = (
            world.slack.add_user(f"U0ASKS{n}", f"p{n}"),
            world.slack.add_channel(f"C0ASKS{n}", f"c{n}"),
        )
        thread = await world.mention(f"question {n}", f"Answer {n}.", user=user.id, channel=channel.id)
        assert f"Answer {n}." in (await thread.reply()).content

    await asyncio.gather(*map(ask, range(60)))
    assert "conversations.info failed (ratelimited)" in world.log
