"""The local sandbox: what it sees of the system, and why it did not start."""

from agent.sandboxes.bubblewrap.sandbox import BubblewrapSandbox

__all__ = ["BubblewrapSandbox"]
