"""Making and deleting a thread's sandbox in someone's cloud. Each needs no click, and has a receipt."""

from dataclasses import dataclass

from sqlalchemy import select

from agent.errors import SandboxError
from bot.gate.journal import by_policy, new_permit
from bot.gate.kinds.cloud_sandbox import ChangeCloudSandbox
from bot.services import Services
from bot.store.tables import Permit, Run
from bot.store.threads import Claim
from bot.workspace.pool import Box
from policies.actions import CloudSandbox


@dataclass(frozen=True)
class Cloud:
    services: Services
    claim: Claim

    async def create(self, box: Box, backend: str) -> None:
        await self._change(box, CloudSandbox(backend, box.name, "create"))

    async def delete(self, box: Box, backend: str) -> None:
        create, delete = CloudSandbox(backend, box.name, "create"), CloudSandbox(backend, box.name, "delete")
        if permit := await self._permit(create):  # a crash may have left its outcome open
            await self.services.gate.perform(self.claim, permit, ChangeCloudSandbox(create, box.sandbox))
        if await box.sandbox.exists() or await self._permit(delete):
            await self._change(box, delete)

    async def _permit(self, action: CloudSandbox) -> Permit | None:
        async with self.claim.read() as session:
            return await session.scalar(
                select(Permit).filter_by(thread_id=self.claim.thread.id, call=_call(action))
            )

    async def _change(self, box: Box, action: CloudSandbox) -> None:
        if (permit := await self._permit(action)) is None:
            async with self.claim.change() as change:
                latest = select(Run).where(Run.thread_id == change.thread.id, Run.state != "queued")
                run = (await change.session.scalars(latest.order_by(Run.due_at.desc()).limit(1))).one()
                permit = new_permit(run, _call(action), action)
                await self.services.journal.decide(change, permit, "approved", by_policy("workspace"))
        permit = await self.services.gate.perform(self.claim, permit, ChangeCloudSandbox(action, box.sandbox))
        if permit.state != "succeeded":
            raise SandboxError(permit.evidence["error"])


def _call(action: CloudSandbox) -> str:
    return f"{action.change}:{action.name}"
