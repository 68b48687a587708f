"""Opening the sandbox's proxy to some hosts while one command runs, and `request_network`, which asks to."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

from agent.errors import ToolError
from agent.sandboxes.egress.addresses import is_public, literal, parse_authority
from agent.tools import ToolOutput
from bot.chat.cards import Exhibit, Question
from bot.gate.grants import network_of
from bot.gate.mutation import Evidence, PlainMutation, Unknowable
from bot.store.tables import Permit
from bot.tools.call import Call, Proposal
from bot.tools.kind import Kind
from bot.workspace.egress import Egress
from policies import parse_host
from policies.actions import Network
from policies.network import uncovered

CHOICES = (("approve", "Approve for one command"), ("approve_run", "Approve for this run"))
NOT_ALLOWED = "not an allowed host"  # the one reason of the proxy's that an approval removes
OWN_LOOPBACK = (
    "[Nothing answers at that port of the sandbox's own loopback. If you meant your server, start it. "
    "The host's ports are out of reach, and no approval can open them: only an operator can, by listing "
    "127.0.0.1:PORT in network.allow.]"
)
_LOOPBACK = r"localhost|127\.0\.0\.1|::1\b"


def private_addresses(hosts: Sequence[str]) -> list[str]:
    """Those that no approval can open. A name can turn out to be one too, once it is resolved."""
    addresses = {host: literal(parse_authority(host, 443)[0]) for host in hosts if "*" not in host}
    return [host for host, address in addresses.items() if address and not is_public(address)]


def refuse_private(hosts: Sequence[str]) -> None:
    if private := private_addresses(hosts):
        raise ToolError(
            f"{private[0]} is a private or local address, which no approval can open. "
            "Only an operator can, by listing it in network.allow."
        )


class RequestNetwork(Kind):
    name, needs_repository = "request_network", False

    async def propose(
        self,
        call: Call,
        host: Annotated[str, "One host name, with :port unless it is 80 or 443."],
        reason: Annotated[str, "Why the task needs it, for the person who decides."],
    ) -> Proposal | str:
        """Ask to let your next command reach a host."""
        try:
            host = parse_host(host)
        except ValueError as error:
            raise ToolError(str(error)) from error
        active = call.active
        if not (await active.box()).sandbox.contained:
            return "This sandbox's network is not controlled by Sayso. Run the command that needs it."
        if not active.workspace.has_proxy:
            raise ToolError(
                "This sandbox has no network, and no approval can open it. Do without, or say what you lack."
            )
        if not uncovered([*active.policy.network.allow, *active.grants.hosts], [host]):
            return f"{host} is already allowed. Run your command."
        refuse_private([host])
        question = Question(
            "network",
            "Let the sandbox reach this host?",
            f"network access to {host}",
            ("The sandbox could download from this host, and send it anything that is in the workspace.",),
            exhibits=(
                Exhibit("Host", host, "host.txt"),
                Exhibit("The agent's reason, in its own words", reason, "reason.txt", 800),
            ),
            choices=CHOICES,
        )
        return Proposal((Network((host,)),), question)

    async def perform(self, call: Call, permits: list[Permit]) -> ToolOutput:
        """Nothing opens yet: the permit is handed on to the next command."""
        async with call.active.change() as change:
            await call.active.grants.hold_for_next_command(change, permits[0].id)
        for_run = (permits[0].authority or {}).get("choice") == "approve_run"
        return ToolOutput(f"Approved for {'the rest of this run' if for_run else 'your next command only'}.")


@dataclass
class OpenNetwork(PlainMutation):
    action: Network
    egress: Egress
    during: Callable[[], Awaitable[ToolOutput]]
    output: ToolOutput | None = None

    async def apply(self) -> Evidence:
        with self.egress.opened(self.action.hosts) as connections:
            self.output = await self.during()
        return {"connections": dict(connections)}

    async def find(self) -> Evidence | None:
        raise Unknowable("Sayso restarted while the network was open.")


async def granted_network(call: Call) -> list[Permit]:
    """The permits that open, for this command, the hosts that were approved earlier."""
    active = call.active
    if (permits := await call.permits("network")) or not active.grants.hosts:
        return permits
    async with active.change() as change:
        return await active.grants.use_network(change, call.gate.journal, active.run, f"{call.key}network")


async def with_network(
    call: Call, permits: Sequence[Permit], egress: Egress, run: Callable[[], Awaitable[ToolOutput]]
) -> ToolOutput:
    """Runs the command inside each permit's opening, so that their intents come first and outcomes last."""
    if not permits:
        return await run()
    opening = OpenNetwork(
        network_of(permits[0]), egress, lambda: with_network(call, permits[1:], egress, run)
    )
    permit = await call.perform(permits[0], opening)
    if permit.state == "failed":
        return ToolOutput(permit.evidence["error"], is_error=True)
    return opening.output or await opening.during()  # with no output, a restart used this permit up


def blocked_lines(egress: Egress) -> list[str]:
    """Tells the model of the connections that the proxy has refused since it was last told."""
    blocked = egress.take_blocked()
    lines = [f"[Blocked connection to {target}: {reason}]" for target, reason in blocked.items()]
    private = private_addresses(list(blocked))
    if any(NOT_ALLOWED in reason and target not in private for target, reason in blocked.items()):
        lines.append(
            "[If the task needs a blocked host, call request_network for it, then run the command again.]"
        )
    elif blocked:
        lines.append(
            "[No approval can open that. Only an operator can, by listing the address in network.allow.]"
        )
    return lines


def loopback_lines(command: str, output: ToolOutput) -> list[str]:
    """People ask for a service "on localhost", and mean the machine that Sayso runs on."""
    is_silent_curl = output.facts.get("exit_code") == 7 and "curl" in command
    refused = is_silent_curl or (
        output.is_error and re.search("(?i)connection refused|ECONNREFUSED", output.text)
    )
    return [OWN_LOOPBACK] if refused and re.search(_LOOPBACK, f"{command} {output.text}") else []
