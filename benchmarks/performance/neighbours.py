"""A quiet job beside each kind of bad neighbour, against the same job alone on the same bot."""

import asyncio
import itertools
from dataclasses import dataclass, field

from benchmarks.performance.bench import timed
from benchmarks.performance.report import Row
from tests.world import COLLEAGUE, FIX, PUBLISH, RUN_TESTS, call

SLOWDOWN = 2
ACK_SECONDS = 1
PROBE_SECONDS = 0.25
BUDGET = {"sandbox": {"max_total_memory_mb": 1024, "max_disk_mb": 1024}}


@dataclass(frozen=True)
class Neighbour:
    """`proof` must be in the model's requests or the thread, or the neighbour did not misbehave."""

    steps: tuple
    proof: str
    files: dict = field(default_factory=dict)


def bad_neighbours(bench):
    files, megabytes = bench.size((200_000, 45), (60_000, 10))
    hog = "python3 -c 'import time; kept = b\"x\" * 110_000_000; time.sleep(60)'"
    fill = "mkdir /tmp/out; for n in {1..200}; do head -c 10M /dev/zero > /tmp/out/$n; done; sleep 60"
    spin = "for _ in {1..8}; do timeout 20 sh -c 'while :; do :; done' & done; wait; echo spun $((4 + 4))"
    many = (
        f"import os\nfor n in range({files}):\n"
        " os.makedirs(f'out/{n // 1000}', exist_ok=True); open(f'out/{n // 1000}/{n}', 'w').close()"
    )
    row = "1042,Zoë,2026-01-31,18.50,a remark about the order\n"
    table = ("id,name,day,total,remark\n" + row * (megabytes * 10**6 // len(row.encode()))).encode()
    return {
        "endless output": Neighbour((call("bash", command="yes warning"),), "output limit"),
        "a full sandbox disk": Neighbour(
            (call("bash", command=fill), call("bash", command="rm -r /tmp/out")), "disk limit"
        ),
        "too much memory": Neighbour(
            (call("bash", command=f"for _ in {{1..24}}; do {hog} & done; wait"),), "of memory"
        ),
        "busy loops": Neighbour((call("bash", command=spin),), "spun 8"),
        f"{files:,} files": Neighbour((call("python", code=many, timeout=600), PUBLISH), "out/"),
        f"a {megabytes} MB file": Neighbour(
            (
                call("bash", command="cp $(find /tmp ~ . -name orders.csv) /tmp/copy.csv"),
                call("attach", path="/tmp/copy.csv"),
            ),
            "Sent copy.csv",
            {"orders.csv": table},
        ),
    }


async def neighbours(bench):
    rows = []
    for name, neighbour in bad_neighbours(bench).items():
        async with bench.world(config=BUDGET) as world:
            rows.append(await _beside(world, name, neighbour, rounds=bench.size(7, 2)))
    return rows


async def _beside(world, name, neighbour, rounds):
    await _quiet_job(world)  # so that neither side pays for the mirror
    probing = asyncio.create_task(_probe(world))
    alone = [await timed(_quiet_job(world)) for _ in range(rounds)]
    first_delivery, finished = len(world.slack.courier.deliveries), []
    misbehaving = asyncio.create_task(_misbehave(world, neighbour, finished))
    beside = []
    try:
        while len(beside) < rounds or not finished:  # at least one whole run of the neighbour
            if misbehaving.done():
                misbehaving.result()
            beside.append(await timed(_quiet_job(world)))
    finally:
        probing.cancel()
        misbehaving.cancel()
    await world.slack.courier.settled()
    deliveries = world.slack.courier.deliveries[first_delivery:]
    slowest = max(delivery.latency if delivery.acked else float("inf") for delivery in deliveries)
    note = (
        f"Slowest job {max(beside):,.0f} ms. Slowest of {len(deliveries)} acknowledgements {slowest:.2f} s."
    )
    problem = f"That is over {ACK_SECONDS} s." if slowest > ACK_SECONDS else ""
    baseline = list(itertools.islice(itertools.cycle(alone), len(beside)))
    return Row(
        f"A fix beside {name}", "ms", beside, baseline, SLOWDOWN, note, problem, {"slowest_ack": slowest}
    )


async def _quiet_job(world):
    thread = await world.mention("fix add", FIX, RUN_TESTS, PUBLISH, "Fixed.")
    await thread.approve()
    assert "Fixed." in (await thread.reply()).content


async def _misbehave(world, neighbour, finished):
    """Again and again, each time in a new thread."""
    while True:
        results = []

        def note_results(request, results=results):
            results += [message.text for message in request.messages if message.role == "tool"]
            return "Tried."

        thread = await world.mention(
            "make trouble", *neighbour.steps, note_results, user=COLLEAGUE, files=neighbour.files
        )
        await thread.reply()
        assert neighbour.proof in "".join(results), [text[-500:] for text in results] or thread.text
        finished.append(thread)


async def _probe(world):
    """Events at a steady rate, so that no stall of the bot goes unseen."""
    thread = await world.say("A place to ask.")
    while True:
        await thread.mention("status")
        await asyncio.sleep(PROBE_SECONDS)
