"""What people have allowed beyond one call: "for this run", and the network for the next command."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

from sqlalchemy import select

from agent.tools.base import ToolOutput
from bot.gate.journal import new_permit
from bot.gate.kinds.network import OpenNetwork
from bot.runs.active import ActiveRun
from bot.runs.calls import NEXT_COMMAND, Call
from bot.store.tables import Card, Json, Permit
from bot.workspace.egress import Egress
from policies import digest
from policies.actions import Bash, Network

RunCommand = Callable[[], Awaitable[ToolOutput]]


@dataclass
class Grants:
    """`commands` and `networks` hold the permits of each card that was approved for the run."""

    commands: list[list[Permit]] = field(default_factory=list)
    networks: list[Permit] = field(default_factory=list)
    waiting: list[Permit] = field(default_factory=list)

    @classmethod
    async def load(cls, active: ActiveRun) -> Self:
        approved = (
            select(Permit, Card).join(Card, Card.id == Permit.card_id).where(Card.run_id == active.run.id)
        )
        grants, by_card = cls(), defaultdict[str, list[Permit]](list)
        async with active.claim.read() as session:
            for permit, card in await session.execute(approved.where(Card.state == "approved")):
                if permit.call == NEXT_COMMAND and permit.state == "authorised":
                    grants.waiting.append(permit)
                if card.choice == "approve_run" and "grant" not in (permit.authority or {}):
                    (grants.networks if card.kind == "network" else by_card[card.id]).append(permit)
        grants.commands = list(by_card.values())
        return grants

    @property
    def hosts(self) -> tuple[str, ...]:
        return tuple(host for permit in [*self.networks, *self.waiting] for host in _network(permit).hosts)

    def covering(self, command: Bash, hosts: Sequence[str]) -> Json | None:
        """The authority under which this same command may run again, with no host that is new."""
        for permits in self.commands:
            granted = {
                host for permit in permits if permit.kind == "network" for host in _network(permit).hosts
            }
            if any(permit.digest == digest(command) for permit in permits) and granted >= set(hosts):
                return _under_grant(permits[0])
        return None

    async def network_for(self, call: Call) -> list[Permit]:
        """The permits that open the granted hosts for this command. Each use has its own receipt."""
        if (permits := await call.permits("network")) or not self.hosts:
            return permits
        active, key = call.active, f"{call.key}network"
        async with active.change() as change:
            permits = [await change.session.get_one(Permit, permit.id) for permit in self.waiting]
            for permit in permits:
                permit.call = key
            for grant in self.networks:
                if all(grant.id != permit.id for permit in self.waiting):
                    permits.append(new_permit(active.run, key, _network(grant)))
                    await active.services.journal.decide(change, permits[-1], "approved", _under_grant(grant))
        self.waiting = []
        return permits


def has_proxy(active: ActiveRun) -> bool:
    """Only there can Sayso open one host and no other."""
    return active.services.settings.sandbox == "bubblewrap"


async def with_network(call: Call, permits: Sequence[Permit], egress: Egress, run: RunCommand) -> ToolOutput:
    """Runs the command inside each permit's opening, so that their intents come first and outcomes last."""
    if not permits:
        return await run()
    outputs = []

    async def during() -> None:
        outputs.append(await with_network(call, permits[1:], egress, run))

    permit = await call.perform(permits[0], OpenNetwork(_network(permits[0]), egress, during))
    if outputs:
        return outputs[0]
    if permit.state == "failed":
        return ToolOutput(permit.evidence["error"], is_error=True)
    return await with_network(call, permits[1:], egress, run)  # a restart used this one up


def _network(permit: Permit) -> Network:
    return Network(tuple(permit.action["hosts"]))


def _under_grant(granted: Permit) -> Json:
    return (granted.authority or {}) | {"grant": granted.id}
