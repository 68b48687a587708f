"""A repository's first and second thread, with real packages from PyPI."""

import time

from benchmarks.performance.report import Row
from tests.world import FILES, REPO, call

REQUIREMENTS = (
    "Django==5.2\ndjangorestframework==3.16.0\npytest==8.3.5\nrequests==2.32.3\nSQLAlchemy==2.0.40\n"
)
SETUP = "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt"
PYPI = {"registries": {"pypi": {"kind": "python", "url": "https://pypi.org/simple"}}}
COMMAND = call("bash", command="python -c 'import django; print(django.__version__)'")


async def environment(bench):
    async with bench.world(files=FILES | {"requirements.txt": REQUIREMENTS}, config=PYPI) as world:

        async def thread(request):
            """Milliseconds from the mention to the first model call, and to the first command's result."""
            before, began, moments = len(world.model.requests), time.perf_counter(), []
            asked = await world.mention(request, COMMAND, "Done.")
            for count in (1, 2):
                await world.until(lambda count=count: len(world.model.requests) >= before + count)
                moments.append((time.perf_counter() - began) * 1000)
            await asked.reply()
            return moments, next(m.text for m in world.model.requests[-1].messages if m.role == "tool")

        await thread("warm the mirror")
        rounds = []
        for number in range(bench.size(5, 2)):
            recipe = {"setup": f"{SETUP} # {number}", "setup_inputs": ["requirements.txt"]}  # so it is cold
            world.configure({"repos": {REPO: recipe}})
            (first, cold), (second, cached) = [
                await thread(f"thread {each} of round {number}.") for each in (1, 2)
            ]
            assert cold == cached == "5.2", (cold, cached)
            rounds.append((first[1], second[1], max(first[0], second[0])))
    cold, second, model = map(list, zip(*rounds, strict=True))
    return [
        Row("A second thread's first command", "ms", second, cold, 0.15),
        Row("The first model call, in the slower of the two", "ms", model, cold, 0.15),
    ]
