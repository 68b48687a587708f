"""`python -m agent.sandboxes.check` exits 0 if bubblewrap isolates here; else it says why and exits 1.

With the argument `container`, it tries a container of the default image.
"""

import asyncio
import sys

from agent import sandboxes
from agent.errors import SandboxError
from agent.sandboxes.isolation import probe_isolation


async def check(backend: str = "bubblewrap") -> None:
    """Raises `SandboxError`, with the cause and the choices."""
    sandbox = sandboxes.ContainerSandbox() if backend == "container" else sandboxes.BubblewrapSandbox()
    try:
        await sandbox.start()
        faults = [finding.detail for finding in await probe_isolation(sandbox) if not finding.ok]
    finally:
        await sandbox.destroy()
    if faults:
        raise SandboxError(f"{backend} starts here, but does not isolate. {' '.join(faults)}")


def main() -> int:
    backend = "container" if sys.argv[1:] == ["container"] else "bubblewrap"
    try:
        asyncio.run(check(backend))
    except SandboxError as error:
        print(error, file=sys.stderr)
        return 1
    print(f"{backend} works: the sandbox has no network, no privilege and none of this machine's files.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
