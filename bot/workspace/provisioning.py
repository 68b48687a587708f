"""Readying a thread's sandbox for commands: the operator's settings, the environment, and its services."""

from dataclasses import dataclass

from bot.gate.stop import Interrupt
from bot.store import runs
from bot.workspace.box import Box
from bot.workspace.environments import briefing
from bot.workspace.environments.environment import Installation
from bot.workspace.lifecycle import Workspace


@dataclass(frozen=True)
class Provisioning:
    workspace: Workspace
    interrupt: Interrupt

    async def begin(self) -> str:
        """As a run starts. It waits for no set-up, and gives what the model is to know."""
        workspace, box = self.workspace, await self._with_current_settings()
        policy = workspace.policy.current
        parts = [briefing.network(policy)] if workspace.has_proxy else []
        if workspace.claim.thread.lineage:
            if policy.repo(workspace.claim.thread.repo).second_person:
                box = await self._with_no_earlier_work_under_way(box)
            environment, state = workspace.environment, await workspace.stored()
            await environment.begin(box, state)
            detected, toolchains = await environment.detected(box, state), await environment.toolchains(box)
            parts += [
                briefing.briefing(await environment.recipe(), detected, toolchains, workspace.pool.backend)
            ]
        return "\n".join(reversed(parts))

    async def before_tool(self, box: Box, *, runs_code: bool) -> None:
        """Only a tool that runs code waits for a build."""
        workspace, lineage = self.workspace, self.workspace.claim.thread.lineage
        if not lineage or workspace.provisioned == (
            stage := (id(box), box.sandbox.starts, lineage["baseline"])
        ):
            return
        state = await workspace.stored()
        if await workspace.environment.begin(box, state) and not runs_code:
            return
        if (installation := await self.install(box)) and installation.failure:
            await workspace.report.failed(installation.failure)
        elif installation:
            edited = await workspace.environment.has_edited_inputs(state)
            await workspace.report.installed(installation, has_edited_inputs=edited)
        await self.start_services(box)
        workspace.provisioned = stage

    async def install(self, box: Box) -> Installation | None:
        state = await self.workspace.stored()
        async with self.interrupt.during(repeatable=True):
            return await self.workspace.environment.install(box, state)

    async def start_services(self, box: Box) -> None:
        recipe = await self.workspace.environment.recipe()
        async with self.interrupt.during(repeatable=True):
            failure = await box.services.start(recipe.start)
        if failure:
            await self.workspace.report.failed(failure)

    async def restart(self, why: str) -> Box:
        """Ends every process and keeps every file. It then has the operator's settings as they now are."""
        await self.workspace.ready(self.interrupt)
        await self.workspace.sleep(why)
        self.workspace.recheck()
        self.workspace.provisioned = None
        return await self.workspace.ready(self.interrupt)

    async def _with_no_earlier_work_under_way(self, box: Box) -> Box:
        """A run's requester is the author of what changes in it, so others' edits must be over first."""
        async with self.workspace.claim.read() as session:
            thread = self.workspace.claim.thread.id
            earlier, (starting, *_) = (
                await runs.tasks_begun(session, thread),
                await runs.open_in(session, thread),
            )
        if earlier and earlier[-1].requester != starting.requester:
            if await box.services.others():
                box = await self.restart("Another person's run began")
            await self.workspace.try_save()
        return box

    async def _with_current_settings(self) -> Box:
        """A change applies at once, unless that would end processes which only the model can start again."""
        box = await self.workspace.ready(self.interrupt)
        if box.settings == (settings := self.workspace.pool.settings(self.workspace.claim.thread.repo)):
            return box
        if not await box.services.others():
            return await self.restart("The sandbox's settings changed")
        if box.announced != settings:
            box.announced = settings
            await self.workspace.report.needs_restart()
        return box
