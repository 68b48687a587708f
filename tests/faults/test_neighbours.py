"""One thread's mistake stays its own. The limits here are tiny, so nothing troubles the machine."""

import os
import shutil
import subprocess

import pytest

from tests.faults.databases import folder_of
from tests.world import COLLEAGUE, FIX, NO_REPO_CHANNEL, PUBLISH, call

pytestmark = pytest.mark.thorough

HOG = "python3 -c 'import time; kept = b\"x\" * 30_000_000; time.sleep(100)'"


def bash(command):
    return call("bash", command=command)


async def result_of(thread, text, command):
    await thread.mention(text, bash(command), "Tried.")
    assert "Tried." in (await thread.reply()).content
    return thread.world.model.requests[-1].last.text


@pytest.mark.world(config="sandbox = {max_total_memory_mb = 80, max_disk_mb = 10}")
async def test_the_model_is_told_which_limit_it_passed_and_stop_ends_what_was_left_running(world):
    thread = await world.say("A place to work.", channel=NO_REPO_CHANNEL)
    said = await result_of(thread, "build", f"for _ in 1 2 3 4; do {HOG} & done; wait")
    assert "limit of 80 MB of memory" in said and "python3 -c" in said
    said = await result_of(thread, "write", "head -c 15M /dev/zero > big; sleep 100")
    assert "disk limit of 10 MB" in said and "/workspace/big" in said
    assert "overran" in world.log

    await result_of(thread, "leave some", "sleep 7001 & sleep 7002 &")
    await thread.mention("stop")
    reply = (await thread.reply()).content
    assert "sleep 7001" in reply and "Nothing is running" not in reply
    count = "grep -las '70[0]' /proc/[0-9]*/cmdline | wc -l"
    assert await result_of(thread, "count", count) == "0"

    await thread.mention("leave one and wait", bash("sleep 7003 &"), bash("sleep 600"))
    await world.until(
        lambda: "one and wait" in (last := world.model.requests[-1]).text and last.last.role == "tool"
    )
    await thread.mention("stop")
    assert "Stopped by" in (await thread.reply()).content
    assert await result_of(thread, "count again", count) == "0"


@pytest.fixture
async def cramped(make_world):
    """A world whose home is a volume of 96 MB."""
    world = await make_world(start=False)
    world.home.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=96m,mode=700", "tmpfs", world.home]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("only root can mount a small volume")
    try:
        await world.start()
        yield world
        await world.stop()
        await world.assert_ledgers_match_receipts()
    finally:
        await world.kill()
        world.check = False
        subprocess.run(["umount", "--lazy", world.home], check=True)


async def test_on_a_small_volume_neither_output_nor_files_take_the_databases_room(cramped):
    world = cramped
    greedy = await world.say("A place to work.", channel=NO_REPO_CHANNEL, user=COLLEAGUE)
    assert "output limit" in await result_of(greedy, "chatter", "yes warning")
    assert "the machine keeps its last" in await result_of(greedy, "fill", "yes > big")
    await world.until(lambda: not folder_of(greedy), "the idle workspace to be deleted")
    assert "was lost" in await result_of(greedy, "look", "ls") + greedy.text
    await greedy.mention("scatter", bash("for n in {1..200}; do head -c 1M /dev/zero > $n; done"), "Tried.")
    await greedy.reply()
    await world.until(lambda: shutil.disk_usage(world.home).free > 32 * 2**20, "room to be made")

    quiet = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    await quiet.approve()
    assert "Fixed." in (await quiet.reply()).content and await world.worker.healthy()


async def test_a_mirror_that_has_lost_its_packs_is_fetched_again_for_old_threads_and_new(world):
    old = await world.mention("fix add", FIX, "Edited.")
    await old.reply()
    packs = list(world.home.glob("git/mirrors/*/*.git/objects/pack/*"))
    for file in packs:
        file.unlink()
    new = await world.say("Another thread.")
    assert packs and "a - b" in await result_of(new, "look", "git show HEAD:calc.py")
    await old.mention("publish it", PUBLISH, "Published.")
    await old.approve()
    assert "Published." in (await old.reply()).content
    assert b"a + b" in await world.repo.read("calc.py", world.repo.pulls[0].head)
