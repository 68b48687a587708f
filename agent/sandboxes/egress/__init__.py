"""A sandbox's only way to the network: a proxy on the host that checks each connection."""

from agent.sandboxes.egress.proxy import Attempt, EgressProxy
from agent.sandboxes.egress.upstream import Upstream

__all__ = ["Attempt", "EgressProxy", "Upstream"]
