"""What people have allowed beyond one call: "for this run", and the network for the next command."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Self

from bot.gate.journal import Journal, new_permit
from bot.store import Session, cards, permits
from bot.store.tables import Json, Permit, Run
from bot.store.threads import Change
from policies import digest
from policies.actions import Bash, Network


@dataclass
class Grants:
    """`commands` and `networks` hold the permits of each card that was approved for the run."""

    commands: list[list[Permit]] = field(default_factory=list)
    networks: list[Permit] = field(default_factory=list)
    waiting: list[Permit] = field(default_factory=list)

    @classmethod
    async def load(cls, session: Session, run: Run) -> Self:
        grants = cls(
            waiting=await permits.find(session, run_id=run.id, call=permits.NEXT_COMMAND, state="authorised")
        )
        for card in await cards.of_run(session, run.id):
            if card.choice == "approve_run":
                granted = await permits.find(session, card_id=card.id)
                if card.kind == "network":
                    grants.networks += granted
                else:
                    grants.commands.append(granted)
        return grants

    @property
    def hosts(self) -> tuple[str, ...]:
        return tuple(host for permit in [*self.networks, *self.waiting] for host in network_of(permit).hosts)

    def covering(self, command: Bash, hosts: Sequence[str], needed: Collection[str]) -> Json | None:
        """The authority under which a command may run unasked: all that it needs has been allowed."""
        missing, givers = set(needed), []
        for first, *networks in self.commands:
            remembered = set((first.shown or {}).get("grants", ()))
            opened = {host for permit in networks for host in network_of(permit).hosts}
            if first.digest == digest(command) and opened >= set(hosts):
                return _under_grant(first)
            if missing & remembered:
                missing -= remembered
                givers.append(first)
        if missing or not givers:
            return None
        approvers = (person for permit in givers for person in _under_grant(permit)["approvers"])
        return _under_grant(givers[0]) | {"approvers": list(dict.fromkeys(approvers))}

    async def hold_for_next_command(self, change: Change, permit_id: str) -> None:
        permit = await change.session.get_one(Permit, permit_id)
        permit.call = permits.NEXT_COMMAND
        self.waiting = [*(other for other in self.waiting if other.id != permit.id), permit]

    async def use_network(self, change: Change, journal: Journal, run: Run, call: str) -> list[Permit]:
        """The permits that open the granted hosts for one command. Each use has its own receipt."""
        used = [await change.session.get_one(Permit, permit.id) for permit in self.waiting]
        for permit in used:
            permit.call = call
        for grant in self.networks:
            if all(grant.id != permit.id for permit in self.waiting):
                used.append(new_permit(run, call, network_of(grant)))
                await journal.decide(change, used[-1], "approved", _under_grant(grant))
        change.after_commit.append(self.waiting.clear)
        return used


def network_of(permit: Permit) -> Network:
    return Network(tuple(permit.action["hosts"]))


def _under_grant(granted: Permit) -> Json:
    return (granted.authority or {}) | {"grant": granted.id}
