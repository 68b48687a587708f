"""The full fault run: `python -m tests.faults`. Prints its figures, and exits with 1 unless all is well."""

import argparse
import asyncio
import logging
import math
import sys
import time
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

from tests.faults.campaign import BAD_ANSWERS, campaign
from tests.faults.judge import Findings, left_running, spare_folders
from tests.faults.outages import SERVICES, outage
from tests.world import ForkServer

AT_ONCE = 6


async def run(forks, options):
    began, many = time.monotonic(), options.worlds
    async with AsyncExitStack() as stack:
        campaigns = [
            await stack.enter_async_context(campaign(forks, f"{options.seed}/{n}")) for n in range(many)
        ]
        if options.log:
            stack.callback(lambda: options.log.write_text("".join(each.world.log for each in campaigns)))
        boundaries = max(await asyncio.gather(*(each.record() for each in campaigns)), key=len)
        note(f"a clean job has {len(boundaries)} boundaries")
        batches = [boundaries[first : first + AT_ONCE] for first in range(0, len(boundaries), AT_ONCE)]
        kills = math.ceil(options.kills / many)
        await asyncio.gather(
            *(
                deal(each, batches[n::many], kills, list(BAD_ANSWERS)[n::many] * options.bad_answers)
                for n, each in enumerate(campaigns)
            )
        )
        outages = [(service, seconds) for seconds in options.outages for service in SERVICES]
        lost = await asyncio.gather(*(endure(each, outages[n::many]) for n, each in enumerate(campaigns)))
        findings, counts = Findings(lost_requests=[problem for each in lost for problem in each]), Counter()
        for each in campaigns:
            findings.extend(await each.judge())
            folders = spare_folders(each.world.worker)
            await each.world.kill()
            orphans = {
                "orphaned processes": len(await left_running(each.world)),
                "orphaned folders": len(folders),
            }
            counts.update({"jobs": len(each.jobs.all), "kills": each.kills, **each.counts, **orphans})
    missed = [str(boundary) for each in campaigns for boundary in each.missed]
    figures = {
        "seed": options.seed,
        "minutes": round((time.monotonic() - began) / 60),
        "boundaries of a clean job": len(boundaries),
        **counts,
        "boundaries missed": f"{len(missed)} {', '.join(missed)}",
    }
    print(*(f"{name:<28}{figure}" for name, figure in figures.items()), findings, sep="\n")
    return bool(findings or missed or counts["orphaned processes"] or counts["orphaned folders"])


async def deal(faults, batches, kills, bad_answers):
    for done, batch in enumerate(batches if kills else ()):
        share = math.ceil((kills - faults.kills) / (len(batches) - done))
        await faults.kill_at(batch, at_once=AT_ONCE, random_kills=share - 1)
        report(faults, f"up to {batch[-1]}")
    while faults.kills < kills:
        await asyncio.gather(*(faults.jobs.start() for _ in range(AT_ONCE // 2)))
        await faults.kill_at_random(kills - faults.kills)
        await faults.finish()
        report(faults, "at random")
    await faults.answer_badly(bad_answers)
    report(faults, "and bad answers")


async def endure(faults, outages):
    lost = []
    for service, seconds in outages:
        lost += await outage(faults, service, seconds)
        report(faults, f"{seconds:g} s without {service}")
    return lost


def report(faults, stage):
    failed = [job.name for job in faults.jobs.all if f"Finished {job.name}." not in job.thread.text]
    note(f"{faults.world.folder.name}: {faults.kills} kills, {stage}; failed: {', '.join(failed) or 'none'}")


def is_not_from_a_kill(record):
    return not (record.exc_info and isinstance(record.exc_info[1], ConnectionError))


def note(text):
    print(time.strftime("%X"), text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument(
        "--kills",
        type=int,
        default=300,
        help="at least this many (default: 300); 0 for none",
    )
    parser.add_argument(
        "--outages",
        type=float,
        nargs="*",
        default=[4, 40, 240],
        metavar="SECONDS",
        help="how long each service is down, once for each number (default: 4 40 240)",
    )
    parser.add_argument("--no-bad-answers", dest="bad_answers", action="store_false", help="leave those out")
    parser.add_argument("--seed", type=int, default=1, help="of the random instants (default: 1)")
    parser.add_argument("--worlds", type=int, default=2, help="bots that share the work (default: 2)")
    parser.add_argument("--log", type=Path, help="a file for the bots' logs")
    arguments = parser.parse_args()
    logging.getLogger("aiohttp.server").addFilter(is_not_from_a_kill)
    with ForkServer() as server:
        sys.exit(asyncio.run(run(server, arguments)))
