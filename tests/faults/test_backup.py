"""`sayso backup`: a copy of a running home, restoring it, and moving to Postgres."""

import shutil
import stat

import pytest

from tests.faults.databases import query
from tests.world import FIX, PUBLISH, call


@pytest.mark.thorough
async def test_a_backup_of_a_running_bot_restores_to_a_home_that_carries_on(world):
    folder = world.folder / "back ups" / "monday's"
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    card = await thread.card()
    before = await world.receipts()

    made = await world.sayso("backup", folder)
    assert (made.returncode, made.stderr) == (0, "")
    assert f"Receipt entries: {len(before)}." in made.stdout
    contents = {file.name: file.read_bytes() for file in folder.iterdir()}
    assert sorted(contents) == ["sayso.db", "signing-key.pem"]
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (folder, *folder.iterdir()))

    broken = world.folder / "broken"
    broken.mkdir()
    (broken / "sayso.db").write_text("not a database" * 100)
    other = world.folder / "other"
    for arguments, env, code, cause in (
        ([folder], {}, 2, "never overwrites"),
        ([], {}, 2, "Give either a new folder"),
        ([folder / "sayso.db" / "below"], {}, 2, "cannot be made"),
        ([other], {"SAYSO_HOME": other}, 2, "There is no database"),
        ([other], {"SAYSO_HOME": broken}, 1, "No backup was made"),
        ([other], {"SAYSO_DATABASE_URL": "postgresql://127.0.0.1/unused"}, 2, "pg_dump"),
        (["--to-postgres"], {}, 2, "SAYSO_DATABASE_URL is not set"),
    ):
        refused = await world.sayso("backup", *arguments, env=env)
        assert (refused.returncode, cause in refused.stderr) == (code, True), refused.stderr
        assert not other.exists()
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == contents

    await world.kill()
    shutil.rmtree(world.home)
    shutil.copytree(folder, world.home)
    await world.start()
    assert "restored from a backup" in (await thread.reply()).content
    await thread.decided(card)
    await thread.mention("publish it", PUBLISH, "Fixed.")
    await thread.approve()
    assert "Fixed." in (await thread.reply()).content
    assert b"a + b" in await world.repo.read("calc.py", world.repo.pulls[0].head)
    assert (await world.sayso("audit", "verify", "--head", before[-1]["hash"])).returncode == 0


@pytest.mark.thorough
async def test_a_home_moves_to_postgres_with_its_cards_sandboxes_timers_and_chain(postgres_url, world):
    scratch, look = (call("bash", command=text) for text in ("echo kept > /tmp/x", "cat /tmp/x"))
    thread = await world.mention("fix add", FIX, scratch, PUBLISH, look, "Fixed.")
    card = await thread.card()
    before = await world.receipts()
    env = {"SAYSO_DATABASE_URL": postgres_url}

    too_early = await world.sayso("backup", "--to-postgres", env=env)
    assert too_early.returncode == 2 and "Stop that one first" in too_early.stderr
    await world.stop()
    timers = query(world, "SELECT attend_at FROM threads")
    moved = await world.sayso("backup", "--to-postgres", env=env)
    assert (moved.returncode, moved.stderr) == (0, "")
    again = await world.sayso("backup", "--to-postgres", env=env)
    assert again.returncode == 2 and "Name an empty one" in again.stderr

    world.env |= env
    (world.home / "sayso.db").unlink()
    assert await world.receipts() == before
    assert query(world, "SELECT attend_at FROM threads") == timers
    await world.start()
    await thread.click(card, "approve")
    assert "Fixed." in (await thread.reply()).content
    assert len(world.repo.pulls) == 1
    assert "kept" in world.model.requests[-1].last.text
    assert (await world.sayso("audit", "verify", "--head", before[-1]["hash"])).returncode == 0
