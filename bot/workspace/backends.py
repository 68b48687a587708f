"""From the operator's settings to a sandbox. A new back end is one more case here."""

from dataclasses import replace
from pathlib import Path

from agent import sandboxes
from agent.sandboxes import EgressProxy, ResourceLimits, Sandbox
from bot.config import Policy

LOCAL = ("bubblewrap", "host")
MIRROR_MOUNT = "/mnt/mirror"


def make_sandbox(
    backend: str,
    folder: Path,
    policy: Policy,
    *,
    egress: EgressProxy | None = None,
    mirror_objects: Path | None = None,
) -> Sandbox:
    """Not started. A local one lives in `folder`; a cloud one takes the folder's name as its own."""
    options = policy.sandbox
    match backend:
        case "bubblewrap":
            limits = ResourceLimits()
            if options.max_processes:
                limits = replace(limits, processes=options.max_processes)
            if options.max_memory_mb:
                limits = replace(limits, memory=options.max_memory_mb * 2**20)
            mirror = [(mirror_objects, MIRROR_MOUNT)] if mirror_objects else []
            return sandboxes.BubblewrapSandbox(
                folder, mounts=[*options.mounts, *mirror], env=options.env, egress=egress, limits=limits
            )
        case "host":
            return sandboxes.HostSandbox(folder, env=options.env)
        case "daytona":
            daytona = options.daytona
            return sandboxes.DaytonaSandbox(
                name=folder.name,
                env=options.env,
                language=daytona.language,
                snapshot=daytona.snapshot,
                image=daytona.image,
                resources=daytona.model_dump(include={"cpu", "memory", "disk"}, exclude_none=True) or None,
            )
        case "coder":
            return sandboxes.CoderSandbox(
                name=folder.name, env=options.env, owned=True, **options.coder.model_dump(exclude_none=True)
            )
    raise ValueError(f"There is no sandbox back end named {backend!r}.")
