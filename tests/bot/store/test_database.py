"""Who gets the database next, and what waiting for it does to everything else."""

import asyncio
import contextvars
import sqlite3
from contextlib import closing

import pytest

from bot.store import STORAGE_ERRORS, Database, blobs, database_url, priority


@pytest.fixture
async def database(tmp_path):
    database = Database(database_url(tmp_path))
    await database.migrate()
    yield database
    await database.close()


async def write(database, name, done, *, urgent=False):
    async with database.transaction(urgent=urgent) as session:
        await blobs.put(session, "thread", name, b"data")
    done.append(name)


async def test_what_slack_waits_for_is_stored_first_and_a_cancelled_writer_holds_nobody_up(database):
    done = []
    async with database.transaction():
        tasks = {
            name: asyncio.create_task(write(database, name, done, urgent=name.startswith("event")))
            for name in ("job 1", "job 2", "event 1", "job 3", "event 2", "event 3")
        }
        await asyncio.sleep(0)
        tasks["job 2"].cancel()
    tasks["event 1"].cancel()  # just as its turn has come
    await asyncio.wait(tasks.values())
    await write(database, "later", done)

    assert done == ["event 2", "event 3", "job 1", "job 3", "later"]


@pytest.mark.parametrize(
    ("seconds", "order"),
    [(60, ["click", "step", "older", "newer"]), (0, ["newer", "click", "older", "step"])],
)
async def test_starting_runs_go_last_and_oldest_first_but_not_for_ever(database, monkeypatch, seconds, order):
    monkeypatch.setattr(priority, "LOW_PRIORITY_SECONDS", seconds)
    done, tasks = [], []
    with priority.low_priority():
        older = contextvars.copy_context()
    with priority.low_priority():
        newer = contextvars.copy_context()
    async with database.transaction():
        for name, context in (("newer", newer), ("click", None), ("older", older), ("step", None)):
            tasks.append(asyncio.create_task(write(database, name, done), context=context))
        await asyncio.sleep(0)
    await asyncio.wait(tasks)

    assert done == order


async def test_a_prefix_of_names_is_plain_text_in_which_case_counts(database):
    async with database.transaction() as session:
        for name in ("a_%/1", "A_%/2", "ab%/3", "a_%"):
            await blobs.put(session, "thread", name, b"data")
        assert await blobs.names(session, "thread", "a_%/") == ["a_%/1"]
        await blobs.drop(session, "thread", "a_%/")
        assert set(await blobs.names(session, "thread", "")) == {"A_%/2", "ab%/3", "a_%"}


async def test_a_turn_that_never_comes_is_a_storage_error(database, monkeypatch):
    monkeypatch.setattr(priority, "LONGEST_WAIT", 0.01)
    done = []
    async with database.transaction():
        with pytest.raises(STORAGE_ERRORS, match="stayed busy"):
            await write(database, "blocked", done)
    await write(database, "later", done)

    assert done == ["later"]


async def test_another_programs_lock_is_waited_for_while_reads_go_on(database):
    done = []
    await write(database, "before", done)
    with closing(sqlite3.connect(database.url.database, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        writing = asyncio.create_task(write(database, "after", done))
        await asyncio.sleep(0.1)
        async with database.read() as session:
            assert await blobs.names(session, "thread", "") == ["before"]
        assert not writing.done()
    await writing

    assert done == ["before", "after"]
