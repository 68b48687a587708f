"""Ten times the usual size. Each row is the time per unit at the large size against that at the usual one."""

import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from benchmarks.performance.bench import process_status, run, timed
from benchmarks.performance.commands import SAYSO, chain
from benchmarks.performance.report import Row
from bot.config import load_settings
from bot.receipts import Draft, Filter, Ledger, receipts_of
from bot.receipts.ledger import Appended
from bot.store import Database, database_url
from tests.world import COLLEAGUE, PUBLISH, call

LINEAR = 1.25  # time per unit, with room for noise
FLAT = 2  # for work that the size should not touch
BOUNDED = 1.25  # peak memory
PEAK = (
    "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
    "print(r.getrusage(-1).ru_maxrss)"
)


async def _grows(bench, work, sizes, job):
    """`job(world, size)` gives milliseconds. The note has the bot's peak memory after each size."""
    async with bench.world() as world:
        await job(world, 1)
        results = [
            (await job(world, size), process_status(world.worker.process.pid)["peak"]) for size in sizes
        ]
    (small, small_peak), (large, large_peak) = results
    note = (
        f"{small / 1000:.1f} s, then {large / 1000:.1f} s. Peak memory {small_peak:.0f} MB, then "
        f"{large_peak:.0f} MB."
    )
    scaled, problem = large / sizes[1] * sizes[0], _memory_problem(small_peak, large_peak)
    return [Row(work.format(sizes[1]), "ms", [scaled], [small], LINEAR, note, problem)]


def _memory_problem(small, large):
    return "" if large <= small * BOUNDED else f"That is over {BOUNDED}x."


async def long_thread(bench):
    async def job(world, messages):
        thread = await world.say("The export is slow.", deliver=False)
        for number in range(messages):
            await thread.say(f"Remark {number}: {'it is still slow. ' * 10}", COLLEAGUE, deliver=False)

        async def ask():
            await thread.mention("Sum this up.")
            await thread.reply()

        return await timed(ask())

    return await _grows(bench, "A thread of {:,} messages", (200, 2000), job)


async def large_diff(bench):
    async def job(world, files):
        make = (
            f"import os\nos.mkdir('d')\nfor n in range({files}): open(f'd/{{n}}.py', 'w').write(f'x = "
            f"{{n}}\\n' * 20)"
        )

        async def publish():
            thread = await world.mention(f"add {files} files", call("python", code=make), PUBLISH, "Added.")
            await thread.approve()
            assert f"Published: {files:,} file" in (await thread.reply()).content

        return await timed(publish())

    return await _grows(bench, "Publishing {:,} files", (500, 5000), job)


async def large_output(bench):
    async def job(world, kilobytes):
        kilobytes = max(kilobytes, 100)  # the warm-up's output is to be cut too
        command = call("bash", command=f"yes 'a line of output' | head -c {kilobytes}000", timeout=900)

        async def run_it():
            await (await world.mention(f"print {kilobytes} kilobytes", command, "Printed.")).reply()
            assert f"{kilobytes * 1000:,} bytes in all. The whole is" in world.model.requests[-1].last.text

        return await timed(run_it())

    return await _grows(bench, "{:,} kB of command output", (1600, 16_000), job)  # the most that is kept


async def many_receipts(bench):
    sizes = bench.size((100_000, 1_000_000), (3000, 30_000))
    key = Ed25519PrivateKey.generate()
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    with tempfile.TemporaryDirectory() as home:
        env = {"SAYSO_HOME": home, "SAYSO_SIGNING_KEY": pem}
        database = Database(database_url(Path(home)))
        await database.migrate()
        small, large = [await _at_size(database, key, env, size) for size in sizes]
        await database.close()
    rows = [
        Row(
            f"{work.capitalize()}, {sizes[1]:,} entries against {sizes[0]:,}",
            "ms",
            [large[work]],
            [small[work]],
            FLAT,
        )
        for work in ("list", "filter", "append")
    ]
    note = (
        f"{large['verify'] / 1000:.0f} s in all. Peak memory {small['peak']:.0f} MB, then "
        f"{large['peak']:.0f} MB."
    )
    work, problem = f"Verify, {sizes[1]:,} entries", _memory_problem(small["peak"], large["peak"])
    return [*rows, Row(work, "ms", [large["verify"] / 10], [small["verify"]], LINEAR, note, problem)]


async def _at_size(database, key, env, size):
    with closing(sqlite3.connect(database.url.database)) as raw, raw:
        head = Appended(
            *raw.execute("SELECT seq, hash FROM entries ORDER BY seq DESC").fetchone() or (0, "0" * 64)
        )
        for row in chain(key, size - head.seq, head):
            raw.execute(
                f"INSERT INTO entries ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})",
                [*row.values()],
            )
    ledger = await Ledger.open(database, load_settings(env, None))

    async def find(wanted):
        async with database.read() as session:
            assert await receipts_of(session, wanted)

    async def append():
        async with database.transaction() as session:
            await ledger.append(session, Draft("run", run="run_1", requester="U1"))

    async def best(work):
        return min([await timed(work()) for _ in range(9)])

    output = []

    async def verify():
        output.append(await run(sys.executable, "-c", PEAK, SAYSO, "audit", "verify", env=env))

    return {
        "list": await best(lambda: find(Filter())),
        "filter": await best(lambda: find(Filter(repo="acme/app7", person="U00000007", status="succeeded"))),
        "append": await best(append),
        "verify": await timed(verify()),
        "peak": int(output[0].split()[-1]) / 1024,
    }
