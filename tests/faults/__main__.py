"""The full fault run: `python -m tests.faults`. Prints its figures, and exits with 1 unless all is well.

Each part has a bot of its own. Those that mostly wait all run at once, beside the parts that kill.
"""

import argparse
import asyncio
import logging
import math
import sys
import time
import zlib
from collections import Counter
from functools import partial
from pathlib import Path

from tests.faults.campaign import campaign
from tests.faults.jobs import Job
from tests.faults.judge import Findings, left_running, spare_folders
from tests.faults.later_jobs import BranchJob, ReviewJob
from tests.faults.outages import SERVICES, outage
from tests.world import ForkServer

AT_ONCE = 6  # jobs that wait at boundaries for one kill
LATER_AT_ONCE = 4  # their boundaries are far apart, and the bot would tire of waiting at the first
LATER_SHARE = 0.125  # of the kills, for each of the later jobs


class FaultRun:
    def __init__(self, options):
        self.options = options
        self.findings, self.counts, self.missed = Findings(), Counter(), []
        self._killers = asyncio.Semaphore(options.worlds)

    @property
    def parts(self):
        """Each one's name, its job, and what is done to that."""
        halves, outages = range(self.options.worlds), SERVICES if self.options.outages else ()
        return [
            *((f"kills-{n}", Job, partial(self._kill_first_job, n)) for n in halves),
            ("review", ReviewJob, self._strike_later_job),
            ("branch", BranchJob, self._strike_later_job),
            ("bad-answers", Job, self._answer_badly),
            *((f"outages-{service}", Job, partial(self._endure, service)) for service in outages),
        ]

    async def run(self, forks):
        began = time.monotonic()
        chosen = [part for part in self.parts if part[0].startswith(tuple(self.options.only))]
        if not chosen:
            sys.exit(f"No part has such a name. They are {', '.join(name for name, *_ in self.parts)}.")
        async with asyncio.TaskGroup() as parts:
            for part in chosen:
                parts.create_task(self._play(forks, *part))
        figures = {
            "seed": self.options.seed,
            "minutes": round((time.monotonic() - began) / 60, 1),
            **self.counts,
            "boundaries missed": f"{len(self.missed)} {', '.join(self.missed)}",
        }
        print(*(f"{name:<28}{figure}" for name, figure in figures.items()), self.findings, sep="\n")
        orphans = self.counts["orphaned processes"] + self.counts["orphaned folders"]
        return bool(self.findings or self.missed or orphans)

    async def _play(self, forks, name, sort, strike):
        async with campaign(forks, f"{self.options.seed}/{name}", sort=sort) as faults:
            try:
                await strike(faults, partial(report, name, faults))
                found = await faults.judge()
            finally:
                if log := self.options.log:
                    log.with_stem(f"{log.stem}-{name}").write_text(faults.world.log)
            folders = spare_folders(faults.world.worker)
            await faults.world.kill()
            orphans = {
                "orphaned processes": len(await left_running(faults.world)),
                "orphaned folders": len(folders),
            }
        report(name, faults, f"with findings:\n{found}\n" if found else "done")
        self.findings.extend(found)
        self.missed += [f"{name}: {boundary}" for boundary in faults.missed]
        self.counts.update({"jobs": len(faults.jobs.all), "kills": faults.kills, **faults.counts, **orphans})

    async def _kill_first_job(self, n, faults, report):
        many = self.options.worlds
        async with self._killers:
            boundaries = [
                each for each in await faults.record() if zlib.crc32(str(each).encode()) % many == n
            ]
            await deal(faults, boundaries, self.options.kills * (1 - 2 * LATER_SHARE) / many, report)

    async def _strike_later_job(self, faults, report):
        """At its own writes. Its other calls are like the first job's, and are left to the random kills."""
        labels = faults.jobs.sort.aimed_at
        boundaries = [each for each in await faults.record() if each.label in labels]
        faults.missed += sorted(set(labels) - {each.label for each in boundaries})
        if self.options.bad_answers:
            await faults.answer_badly(only=lambda step: step.label in labels)
            report("after bad answers")
        async with self._killers:
            await deal(faults, boundaries, self.options.kills * LATER_SHARE, report, LATER_AT_ONCE)

    async def _answer_badly(self, faults, report):
        await faults.record()
        if self.options.bad_answers:
            await faults.answer_badly()

    async def _endure(self, service, faults, report):
        for seconds in self.options.outages:
            lost = await outage(faults, service, seconds)
            self.findings.lost_requests += lost
            report(f"{seconds:g} s without {service}")


async def deal(faults, boundaries, kills, report, at_once=AT_ONCE):
    kills = math.ceil(kills)
    batches = [boundaries[first : first + at_once] for first in range(0, len(boundaries), at_once) if kills]
    for done, batch in enumerate(batches):
        share = math.ceil((kills - faults.kills) / (len(batches) - done))
        await faults.kill_at(batch, at_once=at_once, random_kills=share - 1)
        report(f"up to {batch[-1]}")
    while faults.kills < kills:
        await asyncio.gather(*(faults.jobs.start() for _ in range(AT_ONCE // 2)))
        await faults.kill_at_random(kills - faults.kills)
        await faults.finish()
        report("at random")


def report(name, faults, stage):
    failed = ", ".join(job.name for job in faults.jobs.all if not job.finished) or "none"
    line = f"{name}: {faults.kills} kills, {stage}; failed: {failed}"
    print(time.strftime("%X"), line, file=sys.stderr, flush=True)


def is_not_from_a_kill(record):
    return not (record.exc_info and isinstance(record.exc_info[1], ConnectionError))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument(
        "--kills", type=int, default=300, help="at least this many (default: 300); 0 for none"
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
    parser.add_argument(
        "--worlds", type=int, default=2, help="bots that are being killed at once (default: 2)"
    )
    parser.add_argument("--log", type=Path, help="a file for the bots' logs; each part is added to its name")
    parser.add_argument(
        "--only",
        nargs="+",
        default=[""],
        metavar="PART",
        help="kills, review, branch, bad-answers or outages (default: all)",
    )
    arguments = parser.parse_args()
    logging.getLogger("aiohttp.server").addFilter(is_not_from_a_kill)
    with ForkServer() as server:
        sys.exit(asyncio.run(FaultRun(arguments).run(server)))
