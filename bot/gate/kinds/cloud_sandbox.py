"""Making or deleting a sandbox in someone's cloud."""

from dataclasses import dataclass

from agent.sandboxes import Sandbox
from bot.gate.mutation import Evidence, Fence, Mutation
from policies.actions import CloudSandbox


@dataclass(frozen=True)
class ChangeCloudSandbox(Mutation):
    change: CloudSandbox
    sandbox: Sandbox

    @property
    def action(self) -> CloudSandbox:
        return self.change

    async def apply(self, fence: Fence) -> Evidence:
        await fence()
        await (self.sandbox.start() if self.change.change == "create" else self.sandbox.destroy())
        return {"name": self.change.name}

    async def find(self) -> Evidence | None:
        wanted = self.change.change == "create"
        return {"name": self.change.name} if await self.sandbox.exists() == wanted else None
