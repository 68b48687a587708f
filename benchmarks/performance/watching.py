"""Many quiet pull requests, watched. The interval is shortened, and the cost scaled back to the default."""

import asyncio
import sqlite3
import time
from contextlib import closing

from benchmarks.performance.bench import process_status
from benchmarks.performance.report import Row
from bot.store.threads import thread_id
from bot.triggers.watcher import SWEEP_SECONDS
from github_ops.read_tokens import REUSE_SECONDS
from tests.world import CHANNEL, REQUESTER, Thread

HOUR, DEFAULT_INTERVAL, INTERVAL = 3600, 60, 10
SETTLED = "SELECT count(*) FROM watches WHERE NOT json_extract(seen, '$.unsettled')"


async def quiet_pull_requests(bench):
    repositories, each, rounds = bench.size((50, 20, 6), (5, 4, 2))
    async with bench.world(config={"limits": {"watch_interval": f"{INTERVAL}s"}}) as world:
        limit, total = world.github.rate_limit, repositories * each
        watched = [one for n in range(repositories) for one in await _open_pulls(world, f"acme/r{n}", each)]

        def sql(statement, rows=((),)):
            with closing(sqlite3.connect(world.home / "sayso.db", timeout=60)) as database, database:
                return [database.execute(statement, row).fetchone() for row in rows].pop()

        before = limit.counted
        _watch(sql, watched, (world.home / "worker").read_text())
        while sql(SETTLED) != (total,) or not watched[-1][0].posts("watch"):
            await asyncio.sleep(2)
        first_looks = limit.counted - before
        sql("UPDATE watches SET changed_at = changed_at - 86400")
        await _rounds(limit, repositories, 3)

        cpu, began, before = process_status(world.worker.process.pid)["cpu"], time.monotonic(), limit.counted
        await asyncio.sleep(rounds * INTERVAL)
        cpu, seconds = process_status(world.worker.process.pid)["cpu"] - cpu, time.monotonic() - began
        steady = (limit.counted - before) / seconds * INTERVAL / DEFAULT_INTERVAL * HOUR

        before = limit.counted
        world.github.expire_tokens()  # as happens to each when it has been used for its time
        await _rounds(limit, repositories, 3)
        renewals = (limit.counted - before) * HOUR / REUSE_SECONDS

        delays = []
        for thread, repo, pull in watched[:: total // 4]:
            began = time.monotonic()
            await repo.add_check(pull.head, "late", "success")
            await thread.shows("1 check passed")
            delays.append(time.monotonic() - began)
    sweeps = first_looks * HOUR / SWEEP_SECONDS
    note = f"{steady:.0f} while nothing changes, {renewals:.0f} for new tokens, {sweeps:.0f} for full looks."
    work, scale = f"{total:,} quiet pull requests", f"Measured at an interval of {INTERVAL} s, not scaled."
    return [
        Row(f"{work}: counted requests an hour", "", [steady + renewals + sweeps], [1000], 1, note),
        Row(f"{work}: processor", "%", [100 * cpu / seconds], [5], 1, scale),
        Row(f"{work}: slowest of {len(delays)} changes noticed", "s", [max(delays)], [INTERVAL], 2),
    ]


async def _open_pulls(world, name, count):
    repo, opened = await world.add_repository(name), []
    for number in range(count):
        pull = await repo.add_pull({f"file{number}": "1"}, branch=f"sayso/{number}", title="A change")
        root = await world.slack.say(CHANNEL, REQUESTER, "A thread", deliver=False)
        opened.append((Thread(world, root), repo, pull))
    return opened


def _watch(sql, watched, worker):
    sql(
        "INSERT INTO threads (id, channel, ts, worker, epoch, settled, repo, read_to, history_from, notes) "
        "VALUES (?, ?, ?, ?, 0, 1, ?, '0', 0, '[]')",
        [
            (thread_id(CHANNEL, thread.ts), CHANNEL, thread.ts, worker, repo.name)
            for thread, repo, _ in watched
        ],
    )
    sql(
        "INSERT INTO watches (thread_id, owner, number, url, seen, rounds, created_at, changed_at, "
        """looked_at) VALUES (?1, ?2, ?3, ?4, '{"head": ""}', 0, ?5, ?5, 0)""",
        [
            (thread_id(CHANNEL, thread.ts), REQUESTER, pull.number, pull.url, time.time())
            for thread, _, pull in watched
        ],
    )


async def _rounds(limit, repositories, count):
    """Until that many intervals have passed in which only the repositories' feeds were asked for."""
    while count:
        before = limit.counted + limit.not_modified
        await asyncio.sleep(INTERVAL)
        count -= 0 < limit.counted + limit.not_modified - before <= 6 * repositories
