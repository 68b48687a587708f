"""A Coder workspace as a sandbox."""

from agent.sandboxes.coder.sandbox import CoderSandbox

__all__ = ["CoderSandbox"]
