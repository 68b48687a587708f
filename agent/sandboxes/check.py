"""`python -m agent.sandboxes.check` exits 0 if bubblewrap isolates here; else it says why and exits 1."""

import asyncio
import sys

from agent.errors import SandboxError
from agent.sandboxes.bubblewrap import BubblewrapSandbox
from agent.sandboxes.isolation import probe_isolation


async def check() -> None:
    """Raises `SandboxError`, with the cause and the choices."""
    sandbox = BubblewrapSandbox()
    try:
        await sandbox.start()
        faults = [finding.detail for finding in await probe_isolation(sandbox) if not finding.ok]
    finally:
        await sandbox.destroy()
    if faults:
        raise SandboxError(f"bubblewrap starts here, but does not isolate. {' '.join(faults)}")


def main() -> int:
    try:
        asyncio.run(check())
    except SandboxError as error:
        print(error, file=sys.stderr)
        return 1
    print("bubblewrap works: the sandbox has no network, no privilege and none of this machine's files.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
