"""What a back end written outside this package needs to reach its command server."""

from agent.sandboxes.server.client import BOOTSTRAP, Channel, CommandClient

__all__ = ["BOOTSTRAP", "Channel", "CommandClient"]
