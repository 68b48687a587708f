"""A job runs once at a time, however often it is started, and a thread that has moved is let go."""

import asyncio

import pytest

from bot.engine.dispatch import Dispatcher
from bot.store import Database, database_url
from bot.store.tables import Thread
from bot.store.threads import Threads


class Work:
    def __init__(self):
        self.seen = []

    async def step(self, claim):
        self.seen.append("in")
        await asyncio.sleep(0.05)
        self.seen.append("out")
        return False

    async def next_due(self, change):
        return None

    async def release(self, thread_id):
        self.seen.append("released")


@pytest.mark.parametrize(("owner", "seen"), [("us", ["in", "out"]), ("another worker", ["released"])])
async def test_three_starts_at_once_run_one_after_another(tmp_path, owner, seen):
    database, work = Database(database_url(tmp_path)), Work()
    await database.migrate()
    threads = Threads(database, queues=None, worker="us")
    async with threads.change("t", new=Thread(id="t", channel="C1", ts="1.0", worker=owner)):
        pass
    dispatcher = Dispatcher(threads, {"advance": work}, slack=None)

    await asyncio.gather(*(dispatcher.perform("advance", "t") for _ in range(3)))
    await database.close()

    assert work.seen == seen * 3
    assert not dispatcher.busy
