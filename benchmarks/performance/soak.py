"""An hour of the main job, with short retention so that everything that is made should also be freed."""

import asyncio
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.performance.bench import NO_LIMITS, process_status
from benchmarks.performance.report import Row
from tests.faults.judge import processes_of
from tests.world import FIX, PUBLISH, RUN_TESTS, call

BETWEEN_JOBS = 30
SETTINGS = {
    "limits": NO_LIMITS["limits"] | {"idle_sleep": "2s"},
    "retention": {"workspaces": "4s", "workflows": "30s"},
}


async def soak(bench):
    seconds, samples = bench.size(3600, 45), []
    async with bench.world(config=SETTINGS) as world:
        began = time.monotonic()
        while time.monotonic() - began < seconds or len(samples) < 3:
            next_job = time.monotonic() + bench.size(BETWEEN_JOBS, 0)
            thread = await world.mention(
                "fix add", FIX, RUN_TESTS, call("bash", command="git clean -fdx"), PUBLISH, "Ok."
            )
            await thread.approve()
            await thread.approve()
            await thread.reply()
            await world.until(
                lambda: not any((world.home / "workspaces").iterdir()), "the workspace to be freed"
            )
            await asyncio.sleep(max(1, next_job - time.monotonic()))
            samples.append(_sample(world))
            print(samples[-1], file=sys.stderr)
        assert len(world.repo.pulls) == len(samples)
    tenth = max(1, len(samples) // 10)  # the first tenth warms caches, and the second is the baseline

    def row(work, name, unit, target, note=""):
        early, late = (
            median(s[name] for s in part) for part in (samples[tenth : 2 * tenth], samples[-tenth:])
        )
        return Row(f"Soak: {work}", unit, [late], [early], target, note)

    per_job = (samples[-1]["database"] - samples[tenth]["database"]) / (len(samples) - 1 - tenth)
    return [
        row(
            "memory",
            "rss",
            "MB",
            1.1,
            f"{len(samples)} pull requests in {(time.monotonic() - began) / 60:.0f} minutes.",
        ),
        row("open files", "files", "", 1.1),
        row("processes", "processes", "", 1.0),
        row("files on disk", "on_disk", "", 1.1),
        row(
            "disk, less the database", "disk", "KB", 1.1, f"The database keeps {per_job:.0f} KB for each job."
        ),
    ]


def _sample(world):
    pid = world.worker.process.pid
    children = [
        child for task in Path(f"/proc/{pid}/task").glob("*/children") for child in task.read_text().split()
    ]
    paths = list(world.home.rglob("*"))
    return process_status(pid) | {
        "processes": len({pid, *map(int, children), *processes_of(world)}),
        "on_disk": len(paths),
        "disk": sum(path.lstat().st_size for path in paths if not path.name.startswith("sayso.db")) / 1024,
        "database": (world.home / "sayso.db").stat().st_size / 1024,
    }
