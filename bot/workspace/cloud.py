"""Making and deleting a thread's sandbox in someone's cloud. Each needs no click, and has a receipt."""

from dataclasses import dataclass

from agent.errors import SandboxError
from agent.sandboxes import Sandbox
from bot.gate import Gate
from bot.gate.mutation import Evidence, PlainMutation
from bot.store import permits, runs
from bot.store.tables import Permit
from bot.store.threads import Claim
from bot.workspace.box import Box
from bot.workspace.pool import SandboxPool
from policies.actions import CloudSandbox


@dataclass
class ChangeCloudSandbox(PlainMutation):
    action: CloudSandbox
    sandbox: Sandbox
    outlives_run = True

    async def apply(self) -> Evidence:
        await (self.sandbox.start() if self.action.change == "create" else self.sandbox.destroy())
        return {"name": self.action.name}

    async def find(self) -> Evidence | None:
        wanted = self.action.change == "create"
        return {"name": self.action.name} if await self.sandbox.exists() == wanted else None


@dataclass(frozen=True)
class Cloud:
    SHORT_LIVED = "-fresh"  # ends the name of one that is not the thread's workspace
    gate: Gate
    claim: Claim

    async def create(self, box: Box, backend: str) -> None:
        await self._change(box, CloudSandbox(backend, box.name, "create"))

    async def delete(self, box: Box, backend: str) -> None:
        create, delete = CloudSandbox(backend, box.name, "create"), CloudSandbox(backend, box.name, "delete")
        if permit := await self._permit(create):  # a crash may have left its outcome open
            await self.gate.perform(self.claim, permit, ChangeCloudSandbox(create, box.sandbox))
        if await box.sandbox.exists() or await self._permit(delete):
            await self._change(box, delete)

    async def delete_leftovers(self, pool: SandboxPool) -> None:
        """The short-lived ones that a crash left."""
        async with self.claim.read() as session:
            changes = await permits.find(session, thread_id=self.claim.thread.id, kind="sandbox")
        actions = {permit: CloudSandbox.from_json(permit.action) for permit in changes}
        gone = {
            a.name for permit, a in actions.items() if a.change == "delete" and permit.state == "succeeded"
        }
        for name, backend in {(action.name, action.backend) for action in actions.values()}:
            if name.endswith(self.SHORT_LIVED) and name not in gone:
                await self.delete(pool.open(name, backend), backend)

    async def _permit(self, action: CloudSandbox) -> Permit | None:
        async with self.claim.read() as session:
            return next(
                iter(await permits.find(session, thread_id=self.claim.thread.id, call=_call(action))), None
            )

    async def _change(self, box: Box, action: CloudSandbox) -> None:
        if (permit := await self._permit(action)) is None:
            async with self.claim.change() as change:
                run = await runs.latest_begun(change.session, change.thread.id)
                permit = await self.gate.journal.allow(change, run, _call(action), action, "workspace")
        permit = await self.gate.perform(self.claim, permit, ChangeCloudSandbox(action, box.sandbox))
        if permit.state != "succeeded":
            raise SandboxError(permit.evidence["error"])


def _call(action: CloudSandbox) -> str:
    return f"{action.change}:{action.name}"
