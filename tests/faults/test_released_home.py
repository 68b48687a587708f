"""A home that the first release's own code has just written carries on under today's."""

import subprocess

import aiohttp
import pytest

from tests.faults.databases import id_of, inside, query, workspace
from tests.world import COLLEAGUE, FIX, LOGINS, NO_REPO_CHANNEL, PUBLISH, call
from tests.world.forkserver import ROOT, spawn_plainly

RELEASED = "dfd25d9"


@pytest.fixture
def released_code(tmp_path):
    archive = subprocess.run(["git", "archive", RELEASED], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone's history does not reach {RELEASED}")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    return tmp_path


@pytest.fixture(params=["sqlite", "postgres"])
def env(request):
    return (
        {"SAYSO_DATABASE_URL": request.getfixturevalue("postgres_url")} if request.param == "postgres" else {}
    )


@pytest.mark.thorough
@pytest.mark.timeout(400)
async def test_cards_a_share_timers_and_undelivered_messages_carry_on(env, released_code, make_world):
    world = await make_world(
        start=False, awkward=False, env=env, config='sharing.enabled = true\nlimits.idle_sleep = "1h"'
    )
    todays, world.spawn, world.env["PYTHONPATH"] = world.spawn, spawn_plainly, released_code
    world.configure({"users": {COLLEAGUE: None}})
    await world.start()
    kept = await world.mention("look around", "Looked.", user=COLLEAGUE)
    assert "kept your request" in (await kept.reply()).content
    publishing = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    commanding = await world.mention("clean", call("bash", command="rm -rf .git; touch /tmp/ran"), "Cleaned.")
    sharing = await world.mention("explain", "Explained.", channel=NO_REPO_CHANNEL)
    cards = await publishing.card(), await commanding.card()
    await sharing.reply()
    await sharing.mention("share")
    await sharing.approve()
    link = (await sharing.next("share")).text.removeprefix("Shared: <").removesuffix(">")
    await sharing.reply()
    world.faults.fail("chat.postMessage", times=1000)
    unheard = await world.mention("think", "Thought.", channel=NO_REPO_CHANNEL)
    await world.until(lambda: len(query(world, "SELECT 1 FROM runs WHERE state = 'ended'")) == 4, "its end")
    await world.kill()
    assert query(world, "SELECT version_num FROM alembic_version") == ["0001"]
    assert not unheard.replies and workspace(sharing) == "ready"
    # Time passes: the reminders fall due, and so do the idle timers.
    query(world, "UPDATE cards SET remind_at = 1 WHERE state = 'pending'")
    query(world, f"UPDATE threads SET attend_at = 1, advance_at = 1 WHERE id != '{id_of(kept)}'")
    query(world, "UPDATE workspaces SET used_at = used_at - 7200")

    world.faults.clear()
    world.spawn, world.env["PYTHONPATH"] = todays, None
    await world.start()

    assert "Thought." in (await unheard.reply()).content
    await publishing.shows("Reminder: the card above still waits")
    await world.until(lambda: workspace(sharing) == "asleep", "the idle timer")
    async with aiohttp.request("GET", link) as page:
        assert "Explained." in await page.text()
    await publishing.click(cards[0], "approve")
    await commanding.click(cards[1], "approve")
    assert "Fixed." in (await publishing.reply()).content
    assert b"a + b" in await world.repo.read("calc.py", world.repo.pulls[0].head)
    assert "Cleaned." in (await commanding.reply()).content
    assert inside(commanding, "tmp/ran")
    world.configure({"users": LOGINS})
    assert "Looked." in (await kept.reply()).content
    assert (await world.sayso("audit", "verify")).returncode == 0
