"""From the operator's settings to a sandbox. A new back end is one more case here."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from agent import sandboxes
from agent.sandboxes import EgressProxy, Registry, ResourceLimits
from agent.sandboxes.limits import MIB
from bot.config import Policy
from bot.errors import ConfigError

if TYPE_CHECKING:
    from agent.sandboxes import (
        BubblewrapSandbox,
        Cgroups,
        CoderSandbox,
        ContainerSandbox,
        DaytonaSandbox,
        HostSandbox,
    )

    AnySandbox = BubblewrapSandbox | ContainerSandbox | HostSandbox | DaytonaSandbox | CoderSandbox

ISOLATED = ("bubblewrap", "container")  # those with the host's proxy, mounts and the cache
LOCAL = (*ISOLATED, "host")
MIRROR_MOUNT = "/mnt/mirror"
CACHE_MOUNT = "/mnt/environments"


def make_sandbox(
    backend: str,
    folder: Path,
    policy: Policy,
    *,
    repo: str | None = None,
    egress: EgressProxy | None = None,
    mounts: Sequence[tuple[Path, str]] = (),
    base: Path | None = None,
    cgroups: "Cgroups | None" = None,
) -> "AnySandbox":
    """Not started. A local one lives in `folder`; a cloud one takes the folder's name as its own."""
    options, env, limits = policy.sandbox, policy.sandbox.variables, _limits(policy, folder)
    match backend:
        case "bubblewrap":
            return sandboxes.BubblewrapSandbox(
                folder,
                mounts=[*options.mounts, *mounts],
                env=env,
                egress=egress,
                limits=limits,
                base=base,
                cgroups=cgroups,
            )
        case "container":
            return sandboxes.ContainerSandbox(
                folder,
                image=image_of(policy, repo),
                mounts=[*options.mounts, *mounts],
                env=env,
                egress=egress,
                limits=limits,
                base=base,
            )
        case "host":
            return sandboxes.HostSandbox(folder, env=env, limits=limits)
        case "daytona":
            daytona = options.daytona
            return sandboxes.DaytonaSandbox(
                name=folder.name,
                env=env,
                language=daytona.language,
                snapshot=daytona.snapshot,
                image=policy.repo(repo).image or daytona.image,
                resources=daytona.model_dump(include={"cpu", "memory", "disk"}, exclude_none=True) or None,
            )
        case "coder":
            return sandboxes.CoderSandbox(
                name=folder.name, env=env, owned=True, **options.coder.model_dump(exclude_none=True)
            )
    raise ValueError(f"There is no sandbox back end named {backend!r}.")


def image_of(policy: Policy, repo: str | None) -> str:
    return policy.repo(repo).image or policy.sandbox.image


def registries_of(policy: Policy) -> list[Registry]:
    """With their credentials. One whose variable is not set is left out; `doctor` and the start say so."""
    found = []
    for registry in policy.registries.values():
        with suppress(ConfigError):
            found.append(Registry(**registry.resolved().model_dump()))
    return found


def kept_free(folder: Path) -> int:
    """What sandboxes leave for the database: a tenth of the volume, within bounds."""
    volume = shutil.disk_usage(next(each for each in (folder, *folder.absolute().parents) if each.exists()))
    return min(max(volume.total // 10, 32 * MIB), 512 * MIB)


def _limits(policy: Policy, folder: Path) -> ResourceLimits:
    options = policy.sandbox
    total = options.max_total_memory_mb
    if "max_total_memory_mb" not in options.model_fields_set:  # its default must not undercut the other
        total = max(total, options.max_memory_mb or 0)
    limits = ResourceLimits(
        total_memory=total * MIB, disk=options.max_disk_mb * MIB, keep_free=kept_free(folder)
    )
    if options.max_processes:
        limits = replace(limits, processes=options.max_processes)
    if options.max_memory_mb:
        limits = replace(limits, memory=options.max_memory_mb * MIB)
    return limits
