"""A sandbox that no model has used, for commands whose result is to count as evidence."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from agent.sandboxes import Sandbox
from bot.gate.stop import Interrupt
from bot.workspace.backends import LOCAL
from bot.workspace.box import Box
from bot.workspace.checkout import Checkpoint
from bot.workspace.cloud import Cloud
from bot.workspace.environments.recipe import Failure
from bot.workspace.lifecycle import Workspace


@dataclass(frozen=True)
class Fresh:
    sandbox: Sandbox
    problem: str  # why `setup` or `start` failed, with its log; empty if neither did


@asynccontextmanager
async def fresh_sandbox(
    workspace: Workspace, state: Checkpoint, interrupt: Interrupt
) -> AsyncIterator[Fresh]:
    """Holds `state`'s tree and the environment, with `start` run and no network. It is deleted afterwards.

    `state.lineage.baseline` must be the thread's own: set-up gets its hosts for that tree, and no other.
    """
    async with _new_box(workspace, state) as box:
        async with interrupt.during(repeatable=True):
            await box.sandbox.start()
            failure = await _fill(workspace, box, state)
            box.egress.close()
            failure = failure or await box.services.start((await workspace.environment.recipe()).start)
        yield Fresh(box.sandbox, str(failure or ""))


@asynccontextmanager
async def _new_box(workspace: Workspace, state: Checkpoint) -> AsyncIterator[Box]:
    pool, repo = workspace.pool, state.lineage.repo
    if pool.backend in LOCAL:
        mirror = await workspace.checkout().mirror_objects()
        async with pool.scratch(repo, mirror, await workspace.environment.cached(state)) as box:
            yield box
        return
    cloud = Cloud(workspace.gate, workspace.claim)
    await cloud.delete_leftovers(pool)
    box = pool.open(f"{pool.new_name(workspace.claim.thread.id)}{Cloud.SHORT_LIVED}", pool.backend, repo)
    try:
        await cloud.create(box, pool.backend)
        yield box
    finally:
        await cloud.delete(box, pool.backend)


async def _fill(workspace: Workspace, box: Box, state: Checkpoint) -> Failure | None:
    checkout, environment = workspace.checkout(), workspace.environment
    await checkout.build(box.sandbox, state)
    await workspace.fill_submodules(box, state)
    failure = await environment.run_uncached_setup(box)
    await checkout.restore(box.sandbox, state)
    if (installation := await environment.install(box, state)) and installation.failure:
        failure = installation.failure
    if await environment.has_edited_inputs(state):  # the edits may also be what mends set-up
        failure = await environment.install_edits(box)
    return failure
