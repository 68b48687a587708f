"""Kills and bad answers, dealt to many jobs in one long-lived world."""

import asyncio
import random
import time
from collections import Counter
from contextlib import asynccontextmanager

from tests.faults.jobs import CONFIG, Job, Jobs
from tests.faults.judge import judge
from tests.faults.tracing import LIVE_PROGRESS, Tracing
from tests.world import World
from tests.world.config import merged

PATIENCE = 120  # seconds with no call from the bot, after which what is open counts as stuck
TRIES_PER_BOUNDARY = 3
BAD_ANSWERS = {
    "dropped responses": lambda faults, **options: faults.drop("*", **options),
    "429s": lambda faults, **options: faults.rate_limit("*", **options),
    "503s before the effect": lambda faults, **options: faults.fail("*", 503, **options),
    "502s after the effect": lambda faults, **options: faults.fail("*", 502, after=True, **options),
}


@asynccontextmanager
async def campaign(forks, seed=1, config="", sort=Job, **options):
    tracing = Tracing()
    tracing.world = world = World(
        forks,
        faults=tracing,
        config=merged(merged(CONFIG, dict(sort.config)), config),
        check=False,
        **options,
    )
    world.github.app.permissions["checks"] = "write"  # for attestations
    async with world, Jobs(world, sort) as jobs:
        try:
            yield Campaign(world, jobs, seed)
        except Exception as error:
            error.add_note(f"The bot's log ended:\n{world.log[-8000:]}")
            raise


class Campaign:
    def __init__(self, world, jobs, seed):
        self.world = world
        self.jobs = jobs
        self.tracing = world.faults
        self.random = random.Random(seed)
        self.counts = Counter()
        self.missed = []
        """The boundaries at which no job could be caught."""
        self._clean = None
        self._start_seconds = 1.0

    @property
    def kills(self):
        return self.counts["kills at boundaries"] + self.counts["kills at random instants"]

    async def record(self):
        """Runs one job in peace, and returns its boundaries in order."""
        self._clean = (await self.jobs.start()).name
        await self.finish()
        return self.tracing.boundaries(self._clean)

    async def kill_at(self, boundaries, *, at_once, random_kills=0):
        """Holds a fresh job at each boundary, `at_once` to a kill, then kills at random as they recover."""
        waiting, tries = list(boundaries), Counter()
        while waiting:
            batch, waiting = waiting[:at_once], waiting[at_once:]
            tries.update(batch)
            for boundary in await self._kill_at_once(batch):
                (waiting if tries[boundary] < TRIES_PER_BOUNDARY else self.missed).append(boundary)
            await self.kill_at_random(random_kills)
            await self.finish()

    async def kill_at_random(self, most):
        """Until no job is open: one time in ten during the start, else just after one of the next calls."""
        for _ in range(most):
            if not self.jobs.open:
                return
            if not self.world.worker.running:
                await self.world.worker.start(wait=False)
            if self.random.random() < 0.1:
                await asyncio.sleep(self.random.uniform(0, self._start_seconds))
            else:
                wanted = self.tracing.traced + self.random.randint(1, 7 * len(self.jobs.open))
                await self.until(lambda wanted=wanted: self.tracing.traced >= wanted or not self.jobs.open)
                await asyncio.sleep(self.random.uniform(0, 0.1))
            await self._between_commands()
            if self.jobs.open:
                await self._kill("kills at random instants")

    async def answer_badly(self, kinds=BAD_ANSWERS, only=lambda step: True):
        """One job for each kind of bad answer, in which every call fails once and its repeat goes through."""
        calls = Counter(step.label for step in self.tracing.steps(self._clean) if self._clean)
        faults = {}
        for kind in kinds:
            name = self.jobs.next_name()

            def strikes(step, name=name):
                is_new = step.nth % 2 == 1 and step.nth < 2 * max(calls[step.label], 1)
                return step.job == name and is_new and step.label != LIVE_PROGRESS and only(step)

            faults[kind] = BAD_ANSWERS[kind](self.tracing, when=strikes, times=None)
            await self.jobs.start(name)
        await self.finish()
        self.counts.update({kind: len(fault.struck) for kind, fault in faults.items()})

    async def finish(self):
        began = time.monotonic()
        if not any(worker.running for worker in self.world.workers):
            await self.world.start()
            self._start_seconds = time.monotonic() - began
        if not await self.until(lambda: not self.jobs.open):
            self.jobs.give_up()

    async def until(self, condition):
        """False if the bot fell silent first."""
        calls, since = self.tracing.traced, time.monotonic()
        while not condition():
            assert not any(worker.crashed for worker in self.world.workers), self.world.log[-4000:]
            if self.tracing.traced != calls:
                calls, since = self.tracing.traced, time.monotonic()
            elif time.monotonic() - since > PATIENCE:
                return False
            await asyncio.sleep(0.02)
        return True

    async def judge(self):
        return await judge(self.world, self.jobs.all)

    async def _kill_at_once(self, boundaries):
        """Returns those that were not reached, or at which the bot had tired of waiting."""
        names = [self.jobs.next_name() for _ in boundaries]
        holds = [
            self.tracing.hold_at(name, boundary) for name, boundary in zip(names, boundaries, strict=True)
        ]
        jobs = await asyncio.gather(*map(self.jobs.start, names))
        await self.until(lambda: all(hold.struck or job.over for hold, job in zip(holds, jobs, strict=True)))
        await self._between_commands()
        caught = [bool(hold.struck) and hold.struck[0].is_awaited for hold in holds]
        await self._kill("kills at boundaries")
        self.tracing.clear()
        self.tracing.planted.clear()
        self.counts["boundaries killed at"] += sum(caught)
        return [boundary for boundary, hit in zip(boundaries, caught, strict=True) if not hit]

    async def _between_commands(self):
        await self.until(lambda: not any(job.runs_a_command for job in self.jobs.open))

    async def _kill(self, kind):
        assert self.world.worker.running, self.world.log[-4000:]
        self.counts["jobs cut short"] += len(self.jobs.open)
        self.counts[kind] += 1
        await self.world.kill()
