"""Package registries that a sandbox can read while their credentials stay on the host."""

from agent.sandboxes.registries.registry import Registry
from agent.sandboxes.registries.relay import RegistryRelay

__all__ = ["Registry", "RegistryRelay"]
