"""Watching and schedules on two workers."""

import pytest

from tests.end_to_end.test_watching import CHECK, WATCHED, opened, origins, polled, write
from tests.faults.databases import owner
from tests.world import PUBLISH


@pytest.mark.thorough
async def test_an_event_starts_one_run_while_two_workers_poll_and_when_the_watch_moves(
    postgres_url, make_world
):
    env = {"SAYSO_DATABASE_URL": postgres_url, "SAYSO_WORKER_TIMEOUT": "12s"}
    world = await make_world(workers=3, env=env, config=WATCHED)
    thread, pull = await opened(world)
    first = owner(thread)
    assert await first.stop() == 0  # both of the others now poll its pull request
    await polled(world)

    world.script(CHECK, write("fix"), PUBLISH)
    await world.repo.add_check(pull.head)
    await thread.approve()
    await thread.reply()
    await polled(world)

    assert owner(thread) is not first
    assert await origins(world) == ["mention", "check"]
    assert len(thread.posts("watch")) == 1 and len(thread.cards) == 2
