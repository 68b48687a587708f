"""The GitHub App's permissions: those that Sayso needs, and those that an operator can choose."""

from collections.abc import Iterable, Mapping

from github_ops.tokens import OPTIONAL, PERMISSIONS, Operation, is_read, lacking

REQUIRED = tuple(operation for operation in Operation if operation not in OPTIONAL)
# What a new App gets unless the operator leaves it out. The rest is left for them to add.
RECOMMENDED = (*filter(is_read, OPTIONAL), Operation.WRITE_ISSUE, Operation.RERUN)


def permissions_for(operations: Iterable[Operation]) -> dict[str, str]:
    needed: dict[str, str] = {}
    for operation in operations:
        needed |= {
            name: level for name, level in PERMISSIONS[operation].items() if needed.get(name) != "write"
        }
    return needed


def spelled(permissions: Mapping[str, str]) -> str:
    return ", ".join(f"{name}: {level}" for name, level in permissions.items())


def missing(granted: Mapping[str, str]) -> str:
    """What Sayso cannot work without."""
    return spelled(dict(filter(None, (lacking(granted, operation) for operation in REQUIRED))))


def gains(granted: Mapping[str, str], operations: Iterable[Operation]) -> list[str]:
    """A phrase for each of the optional operations that is not granted."""
    return [
        f"with {spelled(PERMISSIONS[operation])}, it could {OPTIONAL[operation]}"
        for operation in operations
        if lacking(granted, operation)
    ]


def unused(granted: Mapping[str, str]) -> str:
    most = permissions_for(Operation)
    return spelled({name: level for name, level in granted.items() if most.get(name) not in (level, "write")})
