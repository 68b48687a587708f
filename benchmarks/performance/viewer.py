"""The viewer's front page over a long history, all of it within the weeks that the page counts."""

import asyncio
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import aiohttp
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

from benchmarks.performance.bench import timed
from benchmarks.performance.commands import chain
from benchmarks.performance.report import Row
from bot.receipts.keys import read_key
from bot.store.tables import Card, Permit, Run, Thread

SPAN = 42 * 86400


def _fill(home, entries):
    """A push has three entries and a permit. Three share a run and a card, and two runs share a thread."""
    start, step = time.time() - SPAN, SPAN / entries
    rows = chain(
        read_key(home / "signing-key.pem"),
        entries,
        at=lambda n: datetime.fromtimestamp(start + n * step, UTC),
    )
    with closing(sqlite3.connect(home / "sayso.db")) as raw, raw:
        for row in rows:
            raw.execute(f"INSERT INTO entries ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
    engine = create_engine(f"sqlite:///{home / 'sayso.db'}")
    with Session(engine) as session, session.begin():
        for run in range(entries // 9):
            at, thread = start + run * 9 * step, f"{run // 2:016x}"
            if run % 2 == 0:
                session.add(
                    Thread(id=thread, channel="C1", ts=str(at), worker="", repo=f"acme/app{run % 20}")
                )
            times = {"created_at": at - 90, "started_at": at - 90}
            session.add(
                Run(
                    id=f"run_{run:016x}",
                    thread_id=thread,
                    requester="U1",
                    state="ended",
                    cost_usd=0.4,
                    **times,
                )
            )
            owned = {"thread_id": thread, "run_id": f"run_{run:016x}", "call": "c", "kind": "push"}
            session.add(
                card := Card(**owned, view={"text": "x" * 1000}, state="approved", created_at=at - 60)
            )
            for push in range(run * 3, run * 3 + 3):
                done = {"requester": "U1", "action": {}, "digest": "", "state": "succeeded"}
                session.add(Permit(id=f"rcpt_{push:016x}", card_id=card.id, **owned, **done))
            if run % 1000 == 0:
                session.flush()
    engine.dispose()


async def front_page(bench):
    entries = bench.size(1_000_000, 30_000)
    async with bench.world() as world:
        await world.stop()
        await asyncio.to_thread(_fill, world.home, entries)
        await world.start()
        link, pages, times = (await world.sayso("audit", "link")).stdout.strip(), [], []
        async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as client:

            async def visit():
                async with client.get(link, raise_for_status=True) as response:
                    pages.append(await response.text())

            began, counted_after = time.monotonic(), None
            async with asyncio.timeout(600):
                while sum("Cards per run" in page for page in pages) < 20:
                    times.append(await timed(visit()))
                    if counted_after is None and "Cards per run" in pages[-1]:
                        counted_after = time.monotonic() - began
                    await asyncio.sleep(0.5)
        assert f"<strong>{entries // 3:,}</strong>" in pages[-1]
    note = (
        f"The slowest of {len(times)} visits after a start, while the chain is verified, against one "
        "second. The first took "
        f"{times[0]:.0f} ms and the median {sorted(times)[len(times) // 2]:.0f} ms. The figures were there "
        f"after {counted_after:.1f} s."
    )
    return [Row(f"The viewer's front page, {entries:,} entries", "ms", [max(times)], [1000], 1, note)]
