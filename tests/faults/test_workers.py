"""Several workers on one Postgres database, with no shared disk."""

import asyncio
from contextlib import closing

import psycopg
import pytest

from tests.faults.campaign import campaign
from tests.faults.databases import folder_of, inside, name_of, owner, query
from tests.faults.judge import left_running
from tests.world import FIX, PUBLISH, call

CALLS_PER_JOB = 75  # roughly


@pytest.mark.parametrize(
    ("threads", "timeout"),
    [
        pytest.param(6, "6s", marks=pytest.mark.timeout(400)),
        pytest.param(50, "30s", marks=[pytest.mark.slow, pytest.mark.timeout(1500)]),
    ],
)
@pytest.mark.thorough
async def test_one_killed_and_one_frozen_worker_lose_nothing_and_repeat_nothing(
    postgres_url, forks, threads, timeout
):
    env = {"SAYSO_DATABASE_URL": postgres_url, "SAYSO_WORKER_TIMEOUT": timeout}
    async with campaign(forks, workers=3, env=env) as faults:  # they start at once, on an empty database
        world, jobs = faults.world, faults.jobs
        courier = world.slack.courier
        await world.until(lambda: len(courier.sockets) == 3, "three sockets")
        for number in range(threads):
            courier.pinned = number
            await jobs.start()
        courier.pinned = None

        def busy(worker):
            at_work = (
                "SELECT count(*) FROM threads JOIN runs ON runs.thread_id = threads.id WHERE state != 'ended'"
            )
            return query(
                world,
                f"{at_work} AND advance_at < extract(epoch FROM now()) AND worker = '{name_of(worker)}'",
            )[0]

        await faults.until(lambda: faults.tracing.traced > 0.4 * threads * CALLS_PER_JOB)
        frozen, killed, _ = sorted(world.workers, key=busy, reverse=True)
        frozen.freeze()
        await killed.kill()
        cut_short = busy(killed), busy(frozen)
        await world.until(lambda: not busy(frozen), "the frozen worker's threads to move", timeout=400)
        frozen.thaw()
        await faults.finish()
        await frozen.ready()

        findings = await faults.judge()
        moved = query(world, "SELECT count(*) FROM threads WHERE epoch > 0")[0]
        print(f"threads {threads}; running on the killed and the frozen worker {cut_short}; moved {moved}")
        print(f"entries {len(await world.receipts())}\n{findings}")
        assert not findings, str(findings)
        assert moved >= sum(cut_short) > 0
        assert "the thread has moved to another worker" in frozen.log
        await world.kill()
        assert await left_running(world) == []


@pytest.fixture
async def pair(postgres_url, make_world):
    """Events come by HTTP, so `send_to` can choose the worker that gets them."""
    env = {"SAYSO_DATABASE_URL": postgres_url, "SAYSO_WORKER_TIMEOUT": "6s"}
    return await make_world(workers=2, http=True, env=env, config='retention.workflows = "1s"')


def send_to(worker):
    worker.world.slack.courier.pinned = worker.world.workers.index(worker)


@pytest.mark.thorough
async def test_a_frozen_worker_is_fenced_off_from_a_write_that_it_was_about_to_make(pair):
    world, (old, new) = pair, pair.workers
    send_to(old)
    thread = await world.mention("fix add", FIX, PUBLISH, call("comment", body="A note."), "Fixed.")
    await world.until(lambda: thread.cards, "the card")
    send_to(new)  # any worker takes a click, and the thread stays with its sandbox
    await thread.approve()
    card = await thread.card()
    assert owner(thread) is old and not folder_of(thread, new)

    def is_for_writing(call):
        return "write" in call.arguments["permissions"].values()

    token = world.faults.hold("POST */access_tokens", after=True, when=is_for_writing)
    await thread.click(card, "approve")
    await token.reached()
    old.freeze()
    token.release()
    as_old = psycopg.connect(world.env["SAYSO_DATABASE_URL"], application_name=name_of(old))
    with closing(as_old):  # as if it had frozen with the thread's row locked
        as_old.execute("SELECT 1 FROM threads FOR UPDATE")
        assert "Fixed." in (await thread.reply()).content
    assert owner(thread) is new
    its_queues = f"SELECT name FROM dbos.queues WHERE name LIKE '%{name_of(old)}'"
    assert name_of(new) in query(world, "SELECT application_name FROM pg_stat_activity")
    await world.until(lambda: not query(world, its_queues), "the silent worker's queues to be pruned")
    assert not query(world, f"SELECT 1 FROM dbos.workflow_status WHERE queue_name LIKE '%{name_of(old)}'")

    old.thaw()
    await world.until(lambda: "the thread has moved" in old.log, "the old worker to find out")
    await world.until(lambda: not folder_of(thread, old), "the old sandbox to be deleted")
    assert [write.kind for write in world.github.writes] == ["push", "pull_request", "comment"]
    assert len(thread.replies) == 1

    await world.until(lambda: name_of(old) in query(world, "SELECT id FROM workers"), "it to join again")
    send_to(old)
    fresh = await world.mention("hello", "Hello.")
    await fresh.reply()
    assert owner(fresh) is old


@pytest.mark.thorough
async def test_cards_on_a_dead_worker_and_runs_on_one_that_leaves_move_with_their_work(pair):
    world, (dead, leaving) = pair, pair.workers
    send_to(dead)
    publishing = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    commanding = await world.mention(
        "clean", call("bash", command="rm -rf .git; touch /tmp/ran"), "Not cleaned."
    )
    cards = await publishing.card(), await commanding.card()
    await dead.kill()
    send_to(leaving)

    await publishing.click(cards[0], "approve")
    await commanding.click(cards[1], "approve")
    assert "Fixed." in (await publishing.reply()).content
    assert b"a + b" in await world.repo.read("calc.py", world.repo.pulls[0].head)
    await commanding.reply()
    assert "The sandbox was lost" in commanding.text
    assert folder_of(commanding, leaving) and not inside(commanding, "tmp/ran", leaving)
    assert await world.receipts(type="intent", kind="bash") == []

    # A worker that is stopped saves its runs' work first, and others need not wait for the timeout.
    await dead.start()
    asked, never = asyncio.Event(), asyncio.Event()

    async def stall_once(_):
        if not asked.is_set():
            asked.set()
            await never.wait()
        return call("bash", command="cat calc.py")

    thread = await world.mention("edit and look", FIX, stall_once, "Looked.")
    await world.until(asked.is_set, "the model to be asked")
    assert await leaving.stop() == 0
    assert query(world, "SELECT id FROM workers") == [name_of(dead)]
    assert "Not published: 1 file, +1 −1" in (await thread.reply()).content
    assert "a + b" in world.model.requests[-1].last.text
    assert owner(thread) is dead
