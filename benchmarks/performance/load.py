"""Many runs at once, and many cards waiting."""

import asyncio
import json
import sqlite3
import time
from contextlib import closing

from benchmarks.performance.bench import process_status, timed
from benchmarks.performance.instant_model import InstantModel
from benchmarks.performance.report import Row
from tests.world import FIX, PUBLISH

ACK_SECONDS = 3
CARDS = 10_000


async def concurrent_runs(bench):
    runs, steps, rounds = bench.size((100, 10, 3), (30, 2, 1))
    alone, together, deliveries = [], [], []
    for _ in range(rounds):
        async with InstantModel(steps - 1) as model, bench.world(env=model.env) as world:
            await _one_run(world)  # so that the baseline does not pay for the mirror
            model.delay = 5
            alone.append(await timed(_one_run(world)) / 1000)
            together.append(await timed(asyncio.gather(*(_one_run(world) for _ in range(runs)))) / 1000)
            deliveries += world.slack.courier.deliveries
    late = sum(not d.acked or d.latency > ACK_SECONDS for d in deliveries)
    slowest = max(d.latency or 0 for d in deliveries)
    note = f"{steps} steps each, to the last reply. Slowest acknowledgement {slowest:.2f} s."
    problem = f"{late} events were acknowledged late." if late else ""
    return [Row(f"{runs} runs at once, 5 s a step", "s", together, alone, 1.5, note, problem)]


async def _one_run(world):
    thread = await world.mention("Run true.")
    while not thread.replies:  # slowly, to leave the processor to the bot
        await asyncio.sleep(0.25)
    assert "Done." in thread.replies[0].content, thread.replies[0].content


async def waiting_cards(bench):
    seconds = bench.size(20, 5)

    async def idle(world, starts):
        await world.until(lambda: world.log.count("Sayso is ready") == starts, "the model's library")
        await asyncio.sleep(seconds / 4)
        before, began = process_status(world.worker.process.pid), time.monotonic()
        await asyncio.sleep(seconds)
        after = process_status(world.worker.process.pid)
        return after["rss"], 100 * (after["cpu"] - before["cpu"]) / (time.monotonic() - began)

    async with bench.world(forked=False) as world:
        empty, _ = await idle(world, 1)
        thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
        card = await thread.card()
        await world.stop()
        _copy_thread(world.home / "sayso.db", CARDS - 1)
        await world.start()
        full, cpu = await idle(world, 2)
        await thread.click(card, "approve")
        await thread.reply()
        assert len(world.repo.pulls) == 1
    problem = "" if cpu < 5 else "That is over 5%."
    work = f"Memory with {CARDS:,} approvals waiting"
    return [
        Row(work, "MB", [full], [empty], 1.1, f"Idle CPU {cpu:.1f}%.", problem, {"idle_cpu_percent": cpu})
    ]


def _copy_thread(path, copies):
    """Multiplies the one parked thread's rows, its timers among them, under new ids."""
    with closing(sqlite3.connect(path)) as database, database:
        ids = [
            id
            for table in ("threads", "runs", "cards", "permits")
            for (id,) in database.execute(f"SELECT id FROM {table}")
        ]
        tables = dict.fromkeys(
            ("threads", "runs", "cards", "permits", "messages", "workspaces", "outbox"), ""
        )
        delayed = (
            "SELECT workflow_uuid FROM workflow_status "
            f"WHERE status = 'DELAYED' AND queue_partition_key = '{ids[0]}'"
        )
        for (table,) in database.execute(
            "SELECT name FROM sqlite_master WHERE name IN ('workflow_status', 'workflow_input')"
        ):
            tables[table] = f"WHERE workflow_uuid IN ({delayed})"
        originals = {
            table: database.execute(f"SELECT * FROM {table} {where}").fetchall()
            for table, where in tables.items()
        }
        assert originals["workflow_status"], "The thread has no timer to copy."
        for table, rows in originals.items():
            for row in rows:
                text = json.dumps([None, *row[1:]] if table == "outbox" else row)
                for number in range(copies):
                    copy = text
                    for id in ids:
                        copy = copy.replace(id, f"{id[:-6]}x{number:05}")
                    database.execute(
                        f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", json.loads(copy)
                    )
