"""Opening the proxy to some hosts for as long as one command runs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bot.gate.mutation import Evidence, Fence, Mutation, Unknowable
from bot.workspace.egress import Egress
from policies.actions import Network


@dataclass(frozen=True)
class OpenNetwork(Mutation):
    network: Network
    egress: Egress
    during: Callable[[], Awaitable[None]]

    @property
    def action(self) -> Network:
        return self.network

    async def apply(self, fence: Fence) -> Evidence:
        await fence()
        with self.egress.opened(self.network.hosts) as connections:
            await self.during()
        return {"connections": dict(connections)}

    async def find(self) -> Evidence | None:
        raise Unknowable("Sayso restarted while the network was open.")
