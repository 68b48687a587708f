"""What the rows share: worlds, a clock on the stand-ins, child processes and downloads."""

import asyncio
import io
import os
import re
import shutil
import sys
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.world import ForkServer, World

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".tools" / "benchmarks"
NO_LIMITS = {"limits": {"max_steps": 1000, "max_cost_usd": 1e6, "runs_per_user_per_hour": 100_000}}
NETWORK_DELAY = 0.08
PROJECT = "django-5.2.tar.gz"
MINI = ("mini-swe-agent==2.4.6", "platformdirs", "tenacity")


@dataclass(frozen=True)
class Bench:
    """`quick` shrinks each row to under a minute, and its figures are then only a guide."""

    forks: ForkServer
    quick: bool

    def size(self, full, quick):
        return quick if self.quick else full

    def world(self, *, forked=True, config=None, **options):
        """Its stand-ins are never late, as that would time their pauses and not the bot."""
        forks, config = self.forks if forked else None, NO_LIMITS | (config or {})
        world = World(forks, config=config, check=False, awkward=False, **options)
        world.timeout = 900
        return world


def add_delay(faults):
    """Each call to a stand-in then takes as much longer as it would over a network."""
    serve = faults.serve

    async def delayed(*arguments):
        await asyncio.sleep(NETWORK_DELAY / 2)
        response = await serve(*arguments)
        await asyncio.sleep(NETWORK_DELAY / 2)
        return response

    faults.serve = delayed


class Stopwatch:
    """Notes the moment at which a stand-in has applied each call."""

    def __init__(self, faults):
        self._waiting = []
        serve = faults.serve

        async def timed(request, call, effect, refusal):
            response = await serve(request, call, effect, refusal)
            for wanted, future in self._waiting:
                if not future.done() and wanted(call.route):
                    future.set_result(time.perf_counter())
            return response

        faults.serve = timed

    async def until(self, wanted, act):
        """Milliseconds from starting `act` to the first call whose route is `wanted`."""
        future = asyncio.get_running_loop().create_future()
        self._waiting = [(wanted, future)]
        began = time.perf_counter()
        result = await act
        return (await asyncio.wait_for(future, 120) - began) * 1000, result


async def timed(work):
    began = time.perf_counter()
    await work
    return (time.perf_counter() - began) * 1000


async def run(*command, env=None, cwd=ROOT):
    process = await asyncio.create_subprocess_exec(
        *map(str, command), cwd=cwd, env=os.environ | (env or {}), stdout=-1, stderr=-2
    )
    output, _ = await process.communicate()
    if process.returncode:
        raise RuntimeError(f"{command[:4]} exited with {process.returncode}:\n{output.decode()[-2000:]}")
    return output.decode()


async def baseline(name, *arguments, env=None):
    return await run(sys.executable, "-m", f"benchmarks.performance.baselines.{name}", *arguments, env=env)


def process_status(pid):
    """Resident megabytes now and at the peak, CPU seconds, and open files."""
    status = Path(f"/proc/{pid}/status").read_text()
    rss, peak = (int(re.search(rf"{name}:\s+(\d+)", status)[1]) / 1024 for name in ("VmRSS", "VmHWM"))
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    cpu = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return {"rss": rss, "peak": peak, "cpu": cpu, "files": len(list(Path(f"/proc/{pid}/fd").iterdir()))}


async def mini_swe_agent():
    """The folder that holds it, apart from the project's environment, whose litellm it uses."""
    folder = CACHE / "mini-swe-agent"
    if not (folder / "minisweagent").exists():
        uv = shutil.which("uv", path=f"{os.environ['PATH']}:{ROOT}/.tools/bin:{ROOT}/.venv/bin")
        await run(uv, "pip", "install", "--python", sys.executable, "--no-deps", "--target", folder, *MINI)
    return folder


async def large_project():
    """Django's source distribution, made a git repository."""
    folder = CACHE / "Django-5.2"
    if not (folder / ".git").exists():
        async with httpx.AsyncClient(follow_redirects=True, timeout=300) as http:
            index = await http.get("https://pypi.org/simple/django/")
            link = re.search(rf'href="([^"#]*/{re.escape(PROJECT)})', index.text, re.IGNORECASE)[1]
            archive = (await http.get(index.url.join(link))).raise_for_status().content
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            tar.extractall(CACHE, filter="data")
        commit = (
            "git init -qb main && git add -Af && git -c gc.auto=0 -c user.name=x -c "
            "user.email=x@example.com commit -qm x"
        )
        await run("sh", "-c", f"{commit} && git gc -q", cwd=folder)
    return folder
