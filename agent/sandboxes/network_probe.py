"""Whether a cloud really blocks a sandbox's network. Some accept the request and do not."""

import asyncio

from agent.errors import SandboxError
from agent.sandboxes.egress.addresses import parse_authority
from agent.sandboxes.isolation import can_reach
from agent.sandboxes.server.client import CommandClient

# The tiers that ignore the block leave registries and Git hosts open. The address needs no DNS.
DEFAULT_TARGETS = "pypi.org:443,github.com:443,1.1.1.1:443"


class NetworkProbe:
    def __init__(self, targets: str | None, variable: str) -> None:
        """`variable` is the setting to name if `targets` is malformed."""
        self._chosen = targets is not None
        try:
            self._targets = [
                parse_authority(text.strip()) for text in (targets or DEFAULT_TARGETS).split(",")
            ]
        except ValueError:
            raise SandboxError(
                f"The network probe ({variable}) is {targets!r}. Write it as host:port,host:port."
            ) from None

    async def blocked(self, client: CommandClient) -> bool:
        return all(await asyncio.gather(*(self._blocked(client, *target) for target in self._targets)))

    async def _blocked(self, client: CommandClient, host: str, port: int) -> bool:
        try:
            if self._chosen:  # a mistyped target is unreachable from anywhere, and proves nothing
                async with asyncio.timeout(10):
                    _, writer = await asyncio.open_connection(host, port)
                writer.close()
            return not await can_reach(client, host, port)
        except (OSError, SandboxError):
            return False
