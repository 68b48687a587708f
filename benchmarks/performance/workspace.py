"""Building and saving a workspace of a real, large project, with the bot's own `Workspace`."""

import shutil
from contextlib import AsyncExitStack

from benchmarks.performance.bench import large_project, run, timed
from benchmarks.performance.latency import git_settings
from benchmarks.performance.report import Row
from bot.config import load_settings
from bot.gate.stop import Interrupt
from bot.store.tables import Thread, new_id
from bot.workspace.saved import store_checkpoint
from tests.world import REPO
from tests.world.workspaces import workspaces

EDITED = "django/__init__.py"


async def workspace(bench):
    project = await large_project()
    async with bench.world(files=project, start=False) as world:
        settings = load_settings(world.environment(), None)
        settings.home.mkdir()
        stack, clone = AsyncExitStack(), world.folder / "clone"
        threads, workspace_of = await stack.enter_async_context(workspaces(settings, "benchmark"))
        git = git_settings(world.github.app.mint([REPO], {"contents": "read"}).value)

        async def build(spaces):
            thread = Thread(id=new_id("t")[2:], channel="C1", ts="1.0", worker="benchmark", repo=REPO)
            async with threads.change(thread.id, new=thread):
                pass
            claim = await threads.claim(thread.id)
            space = workspace_of(claim)
            checkpoint = await space.checkout().begin("main", "sayso/benchmark")
            async with claim.change() as change:
                await store_checkpoint(change, checkpoint)
            spaces.append((space, await space.ready(Interrupt())))

        spaces, builds, clones, saves, statuses = [], [], [], [], []
        try:
            await build(spaces)  # warms the mirror
            for _ in range(bench.size(5, 2)):
                shutil.rmtree(clone, ignore_errors=True)
                await run("sync")
                builds.append(await timed(build(spaces)))
                await run("sync")
                clones.append(await timed(run("git", "clone", "-q", f"{world.repo.url}.git", clone, env=git)))
            space, box = spaces[-1]
            for number in range(bench.size(12, 6)):
                await box.sandbox.exec(f"echo '# {number}' >>{EDITED}")
                await run("sh", "-c", f"echo '# {number}' >>{EDITED}; sleep 1", cwd=clone)
                before = (await space.stored()).lineage.tree
                saves.append(await timed(space.save()))
                assert (await space.stored()).lineage.tree != before
                statuses.append(await timed(run("git", "status", "--short", cwd=clone)))
            files = len((await run("git", "ls-files", cwd=clone)).splitlines())
        finally:
            await stack.aclose()
    return [
        Row("A new thread's workspace ready, mirror warm", "ms", builds, clones, 1.0, f"{files:,} files."),
        Row("A checkpoint after editing one file", "ms", saves, statuses, 5),
    ]
