"""Crashes, shutdowns, and a database that cannot be written."""

import asyncio
import os
import resource
import shutil
import signal
from contextlib import contextmanager

import psycopg
import pytest
from sqlalchemy import make_url

from tests.faults.databases import folder_of, inside, query
from tests.faults.judge import left_running, processes_of
from tests.world import FIX, NO_REPO_CHANNEL, PUBLISH, call

WAIT_FOR_GO = "while [ ! -e /tmp/go ]; do sleep 0.1; done"


def told(world, words):
    """Whether the model saw these words in any request."""
    return any(words in request.text for request in world.model.requests)


async def test_a_command_cut_short_is_unknown_and_not_repeated_and_nothing_is_orphaned(world):
    command = "echo ran >> /tmp/runs; sleep 600 & sleep 600"
    unasked = await world.mention("one", call("bash", command=command), "One.", channel=NO_REPO_CHANNEL)
    approved = await world.mention("two", call("bash", command=f"rm -rf .git; {command}"), "Two.")
    await approved.approve()
    await world.until(lambda: inside(unasked, "tmp/runs") and inside(approved, "tmp/runs"), "both commands")
    assert processes_of(world)

    second = await world.sayso("serve", env={"SAYSO_PORT": world.worker.port + 1})
    assert second.returncode == 2
    assert "Another `sayso serve` is using SAYSO_HOME" in second.stderr

    await world.kill()
    assert await left_running(world) == []
    (stray := world.home / "workspaces/sayso-0123456789abcdef-abcdef/sayso-disk").mkdir(parents=True)
    await world.start()

    for thread in (unasked, approved):
        await thread.reply()
        assert thread.text.count("its outcome is unknown") == 1
        assert inside(thread, "tmp/runs").read_text() == "ran\n"
    assert sum("The outcome is unknown" in request.last.text for request in world.model.requests) == 2
    assert [entry["status"] for entry in await world.receipts(type="outcome")] == ["unknown"]
    await world.until(lambda: not stray.parent.exists(), "the stray folder to be removed")
    assert folder_of(unasked) and folder_of(approved)


@pytest.mark.thorough
async def test_a_push_that_lands_after_it_was_looked_for_has_succeeded(world):
    first, second = world.faults.hold("git push"), world.faults.hold("git push")
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    await thread.approve()
    await first.reached()
    await world.restart(kill=True)
    await second.reached()

    first.release()
    await world.until(lambda: world.github.writes, "the first push to land")
    second.release()

    await thread.reply()
    assert [write.kind for write in world.github.writes] == ["push", "pull_request"]
    assert {entry["status"] for entry in await world.receipts(type="outcome")} == {"succeeded"}


@pytest.mark.thorough
@pytest.mark.world(env={"SAYSO_DRAIN_TIMEOUT": "60s"})
async def test_sigterm_lets_commands_and_writes_finish_and_the_runs_resume(world):
    never = asyncio.Event()

    async def stall(_):
        await never.wait()

    command = call("bash", command=f"touch /tmp/began; {WAIT_FOR_GO}; echo finished-in-time")
    running = await world.mention("run it", command, "Ran.", channel=NO_REPO_CHANNEL)
    thinking = await world.mention("think", stall, channel=NO_REPO_CHANNEL)
    pushing = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    push = world.faults.hold("git push")
    await pushing.approve()
    await push.reached()
    await world.until(lambda: inside(running, "tmp/began") and told(world, ">think<"), "all to be under way")

    os.kill(world.worker.process.pid, signal.SIGTERM)
    await world.until(lambda: not world.slack.courier.sockets, "the bot to stop taking events")
    push.release()
    (inside(running, "tmp") / "go").touch()
    assert await world.worker.stop() == 0
    assert await left_running(world) == []
    assert len(world.repo.pulls) == 1
    assert not (running.replies or thinking.replies or pushing.replies)

    world.script("think", "Thought.")
    await world.start()
    for thread, answer in ((running, "Ran."), (thinking, "Thought."), (pushing, "Fixed.")):
        assert answer in (await thread.reply()).content
        assert ":warning:" not in thread.text.replace(":warning: *No checks were run*", "")
    assert any(request.last.text.startswith("finished-in-time") for request in world.model.requests)


@pytest.mark.thorough
@pytest.mark.world(env={"SAYSO_DRAIN_TIMEOUT": "1s"})
async def test_sigterm_saves_the_edits_of_a_run_whose_command_outlasts_the_drain(world):
    endless = call("bash", command="echo edited > notes.txt; touch /tmp/began; sleep 600")
    thread = await world.mention("run it", endless, call("bash", command="cat notes.txt"), "Ran.")
    await world.until(lambda: inside(thread, "tmp/began"), "the command")

    assert await world.worker.stop() == 0
    assert await left_running(world) == []
    shutil.rmtree(folder_of(thread))  # as for a worker that takes the thread over
    await world.start()

    assert "notes.txt" in (await thread.reply()).content
    assert world.model.requests[-1].last.text.startswith("edited")
    assert thread.text.count("its outcome is unknown") == 1


@contextmanager
def full_disk(world):
    """Every write that the bot makes to a file fails, those to its log included."""
    limit = resource.prlimit(world.worker.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(world.worker.process.pid, resource.RLIMIT_FSIZE, (0, limit[1]))
    yield
    resource.prlimit(world.worker.process.pid, resource.RLIMIT_FSIZE, limit)


@contextmanager
def unreachable_server(world):
    name = make_url(world.env["SAYSO_DATABASE_URL"]).database
    with psycopg.connect(os.environ["TEST_POSTGRES_URL"], autocommit=True) as server:
        server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        server.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
        yield
        server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


@pytest.fixture(params=[full_disk, unreachable_server])
def outage(request):
    on_postgres = request.param is unreachable_server
    return request.param, {
        "SAYSO_DATABASE_URL": request.getfixturevalue("postgres_url")
    } if on_postgres else {}


@pytest.mark.thorough
async def test_a_database_that_cannot_be_written_stops_mutations_and_says_so(outage, make_world):
    failure, env = outage
    world = await make_world(env={"SAYSO_WORKER_TIMEOUT": "6s", **env})
    waiting = await world.mention("clean", call("bash", command="rm -rf .git"), "Cleaned.")
    card = await waiting.card()
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    await thread.card()
    last_check = world.faults.hold("GET */permission")
    await thread.click(thread.cards[0], "approve")
    await last_check.reached()

    with failure(world):
        world.faults.rate_limit("chat.postMessage")  # these notices have no outbox to wait in
        last_check.release()
        await thread.shows("I have stopped making changes")
        world.faults.rate_limit("chat.postMessage")
        late = await world.mention("hello", "Hello.", channel=NO_REPO_CHANNEL)
        await late.shows("I have not taken this request")
        assert not (await world.slack.click(card, "approve", waiting.requester)).acked
        assert "your click was not recorded" in (await waiting.private()).content
        async with asyncio.timeout(world.timeout):
            while await world.worker.healthy():
                await asyncio.sleep(0.1)
        assert world.github.writes == []

    assert "Fixed." in (await thread.reply()).content
    assert [write.kind for write in world.github.writes] == ["push", "pull_request"]
    assert thread.text.count("I have stopped making changes") == 1
    await world.slack.redeliver(late.root)
    assert "Hello." in (await late.reply()).content
    await waiting.click(card, "approve")
    assert "Cleaned." in (await waiting.reply()).content
    await world.worker.ready()


@pytest.mark.thorough
@pytest.mark.world(env={"SAYSO_WORKER_TIMEOUT": "3s"}, config='limits.idle_sleep = "2s"')
async def test_a_threads_timers_are_freed_from_a_workflow_whose_end_was_never_recorded(world):
    def is_asleep():
        return query(world, "SELECT state FROM workspaces") == ["asleep"]

    thread = await world.mention("one", "One.", channel=NO_REPO_CHANNEL)
    await thread.reply()
    running = "SELECT 1 FROM workflow_status WHERE status IN ('PENDING', 'ENQUEUED')"
    await world.until(lambda: is_asleep() and not query(world, running), "the idle timer's workflow to end")
    query(world, "UPDATE workflow_status SET status = 'PENDING' WHERE status = 'SUCCESS'")

    await thread.mention("two", "Two.")

    assert "Two." in (await thread.reply()).content
    await world.until(is_asleep, "the next idle timer")
    assert query(world, "SELECT 1 FROM workflow_status WHERE status = 'CANCELLED'")
