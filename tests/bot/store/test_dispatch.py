"""A job runs once at a time, however often it is started, and a thread that has moved is let go."""

import asyncio

import pytest

from bot.demo.standins.clock import until
from bot.engine.jobs import Jobs
from bot.engine.queues import Queues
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
    queues = Queues(database, "us")
    threads = Threads(database, queues, worker="us")
    async with threads.change("t", new=Thread(id="t", channel="C1", ts="1.0", worker=owner)):
        pass
    jobs = Jobs(threads, {"advance": work}, say_stalled=None)
    jobs.may_advance.set()

    await queues.launch()
    try:
        await queues.enqueue_here([("advance", "t")] * 3)
        await until(lambda: len(work.seen) == len(seen) * 3 and not jobs.busy, "the jobs to end", 60)
    finally:
        await queues.stop()
        await database.close()

    assert work.seen == seen * 3
    assert not jobs.busy
