"""The container sandbox, on Podman or Docker."""

from agent.sandboxes.container.sandbox import ContainerSandbox

__all__ = ["ContainerSandbox"]
