"""The workspace's life: absent -> starting -> ready -> saving -> asleep, and what is pruned after it."""

import asyncio
import os
import shutil

import pytest

from tests.changing import paths_under
from tests.faults.databases import folder_of, id_of, inside, query, workspace
from tests.faults.judge import processes_of
from tests.world import FIX, NO_REPO_CHANNEL, REPO, call

DAY = 86400
SHOW = call("bash", command="cat calc.py /tmp/scratch")
SCRATCH = call("bash", command="echo scratch > /tmp/scratch")


async def status(thread):
    await thread.mention("status")
    return (await thread.reply()).content.partition("*Workspace* ")[2].split()[0]


def last_result(world):
    return next(seen.text for seen in reversed(world.model.requests[-1].messages) if seen.role == "tool")


@pytest.mark.thorough
@pytest.mark.world(
    config='limits.idle_sleep = "4s"\nretention = {workspaces = "9s", mirrors = "1s", workflows = "1s"}'
)
async def test_sleep_and_clean_up_survive_restarts_and_everything_old_is_pruned_but_receipts(world):
    def repositories():
        return [path for path in paths_under(world.home / "git") if path.suffix == ".git"]

    thread = await world.mention("fix add", FIX, SCRATCH, "Fixed.")
    await thread.reply()
    jobs = "SELECT workflow_uuid FROM workflow_status WHERE name != 'routine' ORDER BY created_at"
    await world.until(lambda: query(world, jobs), "the idle timer to be set")
    await world.kill()
    assert workspace(thread) == "ready" and repositories()
    receipts, used_at = query(world, "SELECT line FROM entries"), workspace(thread, "used_at")
    first_job = query(world, jobs)[0]

    await world.start()
    await world.until(lambda: workspace(thread) != "ready", "the idle timer")
    await world.until(lambda: workspace(thread) in ("asleep", "absent"), "the workspace to sleep")
    assert processes_of(world) == []
    await world.restart(kill=True)

    await world.until(lambda: workspace(thread) == "absent", "the clean-up")
    assert folder_of(thread) is None
    assert workspace(thread, "used_at") == used_at
    await world.until(lambda: not repositories(), "mirror and staging to be pruned")
    await world.until(lambda: first_job not in query(world, jobs), "the job's history to be pruned")
    assert receipts and query(world, "SELECT line FROM entries") == receipts

    await thread.mention("look", SHOW, "Looked.")
    await thread.reply()
    assert "a + b" in last_result(world) and "No such file" in last_result(world)
    assert "were cleaned up" in thread.text


@pytest.mark.thorough
@pytest.mark.world(config='limits.idle_sleep = "1h"')
async def test_status_keeps_nothing_awake_and_no_clients_clock_moves_a_timer(world):
    thread = await world.mention("note", SCRATCH, "Noted.", channel=NO_REPO_CHANNEL)
    await thread.reply()
    world.clock.advance(30 * DAY)  # Slack's, which stamps every message from now on
    assert await status(thread) == "ready"

    world.configure('limits.idle_sleep = "2s"')
    world.clock.advance(-30 * DAY)  # GitHub shares it, and would refuse the bot's start
    await world.restart()
    world.clock.advance(60 * DAY)
    await thread.mention("look", SHOW, "Looked.")
    await thread.reply()
    assert "scratch\n" in last_result(world)  # the disk outlived the sleep of the restart
    used_at = workspace(thread, "used_at")
    async with asyncio.timeout(world.timeout):
        while await status(thread) != "asleep":
            await asyncio.sleep(0.3)

    assert await status(thread) == "asleep"
    assert workspace(thread, "used_at") == used_at
    assert processes_of(world) == []


@pytest.mark.thorough
async def test_saving_is_a_transition_that_a_crash_cannot_leave_half_done(world):
    # Git waits for ever to read this pipe, so the save stays where the test can see it.
    block = call("python", code="import os; os.mkdir('held'); os.mkfifo('held/.gitignore')")
    thread = await world.mention("fix add", FIX, block, "Fixed.")
    await world.until(lambda: workspace(thread) == "saving", "the save to begin")
    assert await status(thread) == "saving"
    before = query(world, "SELECT lineage FROM threads")

    await world.kill()
    assert query(world, "SELECT lineage FROM threads") == before
    shutil.rmtree(inside(thread, "workspace/held"))
    await world.start()

    assert "Not published: 1 file, +1 −1" in (await thread.reply()).content
    assert await status(thread) == "ready"


@pytest.mark.thorough
async def test_a_cancelled_start_leaves_no_claim_and_a_deleted_sandbox_is_rebuilt(world):
    slow = await world.add_repository("acme/slow")
    world.configure(
        {
            "repos": {
                slow.name: {"setup": "touch /tmp/began; sleep 600"},
                REPO: {"setup": "echo x >> /tmp/setups"},
            }
        }
    )
    await world.restart()
    stopped, crashed = [await world.mention(f"work in {slow.name}") for _ in range(2)]
    await world.until(lambda: inside(stopped, "tmp/began") and inside(crashed, "tmp/began"), "the setups")
    assert (workspace(stopped), workspace(stopped, "built")) == ("starting", False)

    await stopped.mention("stop")
    await stopped.shows("Stopped by")
    assert (workspace(stopped), workspace(stopped, "name"), folder_of(stopped)) == ("absent", None, None)

    half_built = folder_of(crashed)
    await world.restart(kill=True)
    await world.until(lambda: not half_built.exists() and inside(crashed, "tmp/began"), "a fresh start")
    await crashed.mention("stop")
    await crashed.shows("Stopped by")
    assert "was lost" not in stopped.text + crashed.text

    # The sandbox disappears between turns, holding unpublished edits.
    thread = await world.mention("fix add", FIX, SCRATCH, "Fixed.")
    await thread.reply()
    shutil.rmtree(folder_of(thread))
    await thread.mention("look", SHOW, "Looked.")
    assert "Not published: 1 file, +1 −1" in (await thread.reply()).content
    assert "a + b" in last_result(world) and "No such file" in last_result(world)
    assert inside(thread, "tmp/setups").read_text() == "x\n"
    assert thread.text.count("The sandbox was lost") == 1
    assert "The sandbox was lost" in world.model.requests[-1].text

    # So does its checkout alone, while it sleeps.
    await world.stop()
    for part in ("workspace", "tmp"):
        shutil.rmtree(inside(thread, part))
    await world.start()
    await thread.mention("look again", SHOW, "Looked again.")
    await thread.reply()
    assert "a + b" in last_result(world)
    assert thread.text.count("The sandbox was lost") == 2


@pytest.mark.thorough
async def test_saves_at_the_same_moment_come_to_one_result(world):
    from bot.config import load_settings
    from bot.gate.stop import Interrupt
    from tests.world.workspaces import workspaces

    thread = await world.mention("look", "Looked.")
    await thread.reply()
    await world.stop()
    query(world, "CREATE TABLE stored (name)")
    query(world, "CREATE TRIGGER note AFTER INSERT ON blobs BEGIN INSERT INTO stored VALUES (NEW.name); END")
    settings = load_settings(world.environment(), env_file=None)

    async with workspaces(settings, (world.home / "worker").read_text()) as (threads, workspace_of):
        spaces = [workspace_of(await threads.claim(id_of(thread))) for _ in range(3)]
        box = await spaces[0].ready(Interrupt())
        await box.sandbox.upload("new.txt", os.urandom(100))

        await asyncio.gather(*(space.save() for space in spaces))

        checkpoints = {await space.stored() for space in spaces}
        assert len(checkpoints) == 1
        assert list((await spaces[0].checkout().unpublished(*checkpoints)).paths) == ["new.txt"]
    assert query(world, "SELECT name FROM stored") == ["checkpoint"]
    assert workspace(thread) == "ready"
