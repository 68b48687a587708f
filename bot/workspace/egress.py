"""What one sandbox may reach: the operator's list and registries, and whatever is opened for the moment."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from agent.sandboxes import Attempt, EgressProxy, Registry, RegistryRelay
from agent.sandboxes.egress.addresses import join_authority
from agent.sandboxes.egress.certificates import Authority
from agent.sandboxes.registries.public import with_sister_hosts
from policies import host_matches

MAX_REMEMBERED = 50
LOOPBACK = "127.0.0.1:"


@dataclass(eq=False)
class _Opening:
    hosts: Sequence[str]
    by_operator: bool
    connections: Counter[str] = field(default_factory=Counter)


class Egress:
    def __init__(
        self,
        allowed: Callable[[], Sequence[str]],
        registries: Callable[[], Sequence[Registry]] = tuple,
        authority: Authority | None = None,
    ) -> None:
        self._allowed, self._registries = allowed, registries
        self._also_relayed: Sequence[Registry] = ()
        self._openings: list[_Opening] = []
        self._blocked: dict[str, str] = {}
        local = [int(entry.removeprefix(LOOPBACK)) for entry in allowed() if entry.startswith(LOOPBACK)]
        self.proxy = EgressProxy(
            self.allows,
            allow_private=self.operator_listed,
            on_attempt=self.note,
            local_ports=local,
            relay=RegistryRelay(
                lambda: [*with_sister_hosts(self._registries()), *self._also_relayed], authority
            ),
        )

    @contextmanager
    def relaying(self, registries: Sequence[Registry]) -> Iterator[None]:
        """Lets packages be downloaded from these too. Nothing can be sent to them."""
        self._also_relayed = [each for each in registries if not self.allows(*each.address)]
        try:
            yield
        finally:
            self._also_relayed = ()
            self.proxy.recheck()

    def close(self) -> None:
        """From now on nothing is reachable, whatever the operator allows."""
        self._allowed = self._registries = tuple
        self.proxy.recheck()

    @contextmanager
    def opened(self, hosts: Sequence[str], *, by_operator: bool = False) -> Iterator[Counter[str]]:
        """Counts the connections made. Those still open at the end are cut."""
        opening = _Opening(hosts, by_operator)
        self._openings.append(opening)
        try:
            yield opening.connections
        finally:
            self._openings.remove(opening)
            self.proxy.recheck()

    def take_blocked(self) -> dict[str, str]:
        """Each "host:port" that was refused since the last call, with the reason."""
        blocked, self._blocked = self._blocked, {}
        return blocked

    def allows(self, host: str, port: int) -> bool:
        opened = [entry for opening in self._openings for entry in opening.hosts]
        return host_matches([*self._allowed(), *opened], host, port)

    def operator_listed(self, address: str, port: int) -> bool:
        opened = [entry for opening in self._openings if opening.by_operator for entry in opening.hosts]
        return host_matches([*self._allowed(), *opened], address, port)

    def note(self, attempt: Attempt) -> None:
        target = join_authority(attempt.host, attempt.port)
        if attempt.allowed:
            for opening in self._openings:
                if host_matches(opening.hosts, attempt.host, attempt.port):
                    opening.connections[target] += 1
        elif len(self._blocked) < MAX_REMEMBERED:
            self._blocked[target] = attempt.reason
