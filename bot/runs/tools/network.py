"""`request_network`: asking for a host that no command's card covered."""

from dataclasses import dataclass

from agent.errors import ToolError
from agent.sandboxes.egress.addresses import is_public, literal, parse_authority
from agent.tools.base import ToolOutput
from bot.runs.calls import NEXT_COMMAND, Answer, Call
from bot.runs.proposal import Exhibit, Intended, Question
from bot.runs.tools.grants import Grants, has_proxy
from bot.store.tables import Permit
from policies import parse_host
from policies.actions import Network
from policies.network import uncovered

CHOICES = (("approve", "Approve for one command"), ("approve_run", "Approve for this run"))


@dataclass(frozen=True)
class NetworkRequest:
    call: Call
    grants: Grants
    host: str
    reason: str

    async def answer(self) -> Answer:
        return await self.call.gated(self._describe, self._perform)

    async def _describe(self) -> Intended | ToolOutput:
        try:
            host = parse_host(self.host)
        except ValueError as error:
            raise ToolError(str(error)) from error
        active = self.call.active
        if not (await active.box()).sandbox.contained:
            return ToolOutput(
                "This sandbox's network is not controlled by Sayso. Run the command that needs it."
            )
        if not has_proxy(active):
            raise ToolError(
                "This sandbox has no network, and no approval can open it. Do without, or say what you lack."
            )
        if not uncovered([*active.policy.network.allow, *self.grants.hosts], [host]):
            return ToolOutput(f"{host} is already allowed. Run your command.")
        if (address := literal(parse_authority(host, 443)[0])) and not is_public(address):
            raise ToolError(
                f"{address} is a private or local address, which no approval can open. "
                "Only an operator can, by listing it in network.allow."
            )
        question = Question(
            "network",
            "Let the sandbox reach this host?",
            f"network access to {host}",
            ("The sandbox could download from this host, and send it anything that is in the workspace.",),
            exhibits=(
                Exhibit("Host", host, "host.txt"),
                Exhibit("The agent's reason, in its own words", self.reason, "reason.txt", 800),
            ),
            choices=CHOICES,
        )
        return Intended((Network((host,)),), question)

    async def _perform(self, permits: list[Permit]) -> ToolOutput:
        """Nothing opens yet: the permit is handed on to the next command."""
        async with self.call.active.change() as change:
            permit = await change.session.get_one(Permit, permits[0].id)
            permit.call = NEXT_COMMAND
        self.grants.waiting = [*(other for other in self.grants.waiting if other.id != permit.id), permit]
        for_run = (permit.authority or {}).get("choice") == "approve_run"
        return ToolOutput(f"Approved for {'the rest of this run' if for_run else 'your next command only'}.")
