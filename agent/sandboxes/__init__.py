"""Places to run commands. A back end, and its SDK, is imported when it is first named."""

from importlib import import_module
from typing import TYPE_CHECKING

from agent.sandboxes.base import BackgroundProcess, ExecResult, Process, Sandbox, Supervised

if TYPE_CHECKING:
    from agent.sandboxes.bubblewrap import BubblewrapSandbox
    from agent.sandboxes.budget.cgroups import Cgroups
    from agent.sandboxes.coder import CoderSandbox
    from agent.sandboxes.container import ContainerSandbox
    from agent.sandboxes.daytona import DaytonaSandbox
    from agent.sandboxes.egress import Attempt, EgressProxy
    from agent.sandboxes.egress.upstream import Upstream
    from agent.sandboxes.host import HostSandbox
    from agent.sandboxes.isolation import Finding, probe_isolation
    from agent.sandboxes.limits import Overrun, ResourceLimits
    from agent.sandboxes.registries.registry import Registry
    from agent.sandboxes.registries.relay import RegistryRelay

__all__ = [
    "Attempt",
    "BackgroundProcess",
    "BubblewrapSandbox",
    "Cgroups",
    "CoderSandbox",
    "ContainerSandbox",
    "DaytonaSandbox",
    "EgressProxy",
    "ExecResult",
    "Finding",
    "HostSandbox",
    "Overrun",
    "Process",
    "Registry",
    "RegistryRelay",
    "ResourceLimits",
    "Sandbox",
    "Supervised",
    "Upstream",
    "probe_isolation",
]

_MODULES = {
    "Attempt": "egress",
    "BubblewrapSandbox": "bubblewrap",
    "Cgroups": "budget.cgroups",
    "CoderSandbox": "coder",
    "ContainerSandbox": "container",
    "DaytonaSandbox": "daytona",
    "EgressProxy": "egress",
    "Finding": "isolation",
    "HostSandbox": "host",
    "Overrun": "limits",
    "Registry": "registries.registry",
    "RegistryRelay": "registries.relay",
    "ResourceLimits": "limits",
    "Upstream": "egress",
    "probe_isolation": "isolation",
}

if not TYPE_CHECKING:  # a type checker would accept every misspelt name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
