"""More requests than the limits allow: they wait where people can see it, and none is dropped."""

import asyncio

import pytest

from tests.faults.databases import query
from tests.world import BYSTANDER, COLLEAGUE, NO_REPO_CHANNEL, REQUESTER

HOUR = 3600


@pytest.mark.thorough
@pytest.mark.world(config="limits = {max_concurrent_runs = 1, runs_per_user_per_hour = 1}")
async def test_waiting_runs_show_their_place_and_keep_it_across_a_crash_and_none_is_dropped(world):
    gates, served = {name: asyncio.Event() for name in ("first", "second", "third", "extra")}, []

    async def ask(name, user):
        async def answer(_):
            served.append(name)
            await gates[name].wait()
            return f"Answered {name}."

        return await world.mention(name, answer, user=user, channel=NO_REPO_CHANNEL)

    first = await ask("first", REQUESTER)
    await world.until(lambda: served, "the first run to start")
    second = await ask("second", COLLEAGUE)
    await second.shows("number 1 in the queue")
    third = await ask("third", BYSTANDER)
    await third.shows("number 2 in the queue")
    extra = await ask("extra", REQUESTER)
    await extra.shows("has reached the hourly limit")

    await world.restart(kill=True)
    await world.until(lambda: len(served) == 2, "the first run to resume")
    gates["first"].set()
    await first.reply()
    await third.shows("number 1 in the queue")
    for gate in gates.values():
        gate.set()
    await second.reply()
    await third.reply()
    assert served == ["first", "first", "second", "third"]

    await world.stop()
    query(world, f"UPDATE runs SET due_at = due_at - {HOUR}")  # an hour passes
    query(world, f"UPDATE threads SET advance_at = advance_at - {HOUR}")
    await world.start()
    assert "Answered extra." in (await extra.reply()).content

    # GitHub's own limit delays a request too.
    limit = world.faults.rate_limit("GET */installation", retry_after=4)
    limited = await world.mention("in a repository", "Got there.", user=COLLEAGUE)
    assert "Got there." in (await limited.reply()).content
    assert limit.struck
