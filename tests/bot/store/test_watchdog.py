"""The watchdog queues a job again only if nothing was running it."""

import asyncio
import time

from bot.engine.fence import Fence
from bot.engine.workers import Fleet
from bot.store import Database, database_url
from bot.store.tables import Thread
from bot.store.threads import Threads


async def test_a_long_job_that_ends_or_starts_while_the_tables_are_read_is_not_stuck(tmp_path):
    database = Database(database_url(tmp_path))
    await database.migrate()
    threads = Threads(database, queues=None, worker="us")
    ages = {"ends": 60, "starts": 60, "runs": 60, "forgotten": 60, "new": 0}
    for id, age in ages.items():
        new = Thread(id=id, channel="C1", ts=id, worker="us", advance_at=time.time() - age)
        async with threads.change(id, new=new):
            pass
    busy = {("advance", "ends"), ("advance", "runs")}

    looking = asyncio.create_task(Fleet(threads, Fence(30), 30, queues=None).stuck(busy))
    await asyncio.sleep(0)
    assert not looking.done()
    busy ^= {("advance", "ends"), ("advance", "starts")}
    stuck = await looking
    await database.close()

    assert stuck == [("advance", "forgotten")]
