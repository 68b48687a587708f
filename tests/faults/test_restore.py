"""A database that has gone back in time must not bring back what was withdrawn since."""

import shutil
import sqlite3
from contextlib import closing

import aiohttp
import pytest

from tests.end_to_end.test_sharing import shared
from tests.world import COLLEAGUE, FIX, PUBLISH

pytestmark = pytest.mark.thorough


async def status_of(link):
    async with aiohttp.request("GET", link) as response:
        return response.status


@pytest.mark.parametrize("way", ["sayso backup", "the database alone"])
@pytest.mark.world(config="policy.standing_preferences = true", check=False)
async def test_the_first_start_after_a_restore_retires_cards_shares_and_preferences_once(world, way):
    talk = await world.mention("explain", "Explained.", user=COLLEAGUE)
    await talk.reply()
    _, link = await shared(talk)
    await talk.mention("auto pr on")
    await talk.shows("`auto pr` is on")
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    card = await thread.card()
    backup = world.folder / "backup"
    assert (await world.sayso("backup", backup)).returncode == 0
    with closing(sqlite3.connect(world.home / "sayso.db")) as database:
        database.execute("VACUUM INTO ?", [str(world.folder / "copy.db")])

    await thread.click(card, "deny")
    await thread.reply()
    await talk.mention("unshare")
    await talk.shows("Revoked 1")
    await world.kill()
    if way == "sayso backup":
        shutil.rmtree(world.home)
        shutil.copytree(backup, world.home)
    else:
        for file in world.home.glob("sayso.db*"):
            file.unlink()
        shutil.copy(world.folder / "copy.db", world.home / "sayso.db")
    await world.start()

    assert await status_of(link) == 404
    await thread.shows("restored from a backup")
    await thread.click(card, "approve", stale=True)
    assert "already superseded" in (await thread.private()).content and world.github.writes == []
    await talk.mention("auto pr")
    await talk.shows("`auto pr` is off")

    await world.restart(kill=True)
    (entry,) = await world.receipts(type="restore")
    assert [entry["evidence"][name] for name in ("cards", "shares", "preferences")] == [1, 1, 1]
    assert (await world.sayso("audit", "verify")).returncode == 0
