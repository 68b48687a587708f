"""The last check before a write to the outside, which stops a worker that has lost its thread."""

import asyncio
import math
import time

from bot.store import workers
from bot.store.threads import Claim, Fenced

RETRY_SECONDS = 0.2


class Fence:
    """Others take over after a whole `timeout` with no heartbeat. A worker writes only in its first half."""

    def __init__(self, timeout: float) -> None:
        self._lease = timeout / 2
        self._good_until = -math.inf

    def renew(self, beat_began: float) -> None:
        self._good_until = beat_began + self._lease

    async def __call__(self, claim: Claim) -> None:
        """Raises `Fenced` if the thread has moved. If it returns, the thread cannot move for a while."""
        if claim.threads.database.is_sqlite:  # one process holds the home's lock
            return
        while True:
            good_until = self._good_until  # only a heartbeat sent before this check proves that we own it
            async with claim.read() as session:
                if await workers.settled_epoch(session, claim.thread.id) != claim.thread.epoch:
                    raise Fenced(claim.thread.id)
            if time.monotonic() < good_until:
                return
            await asyncio.sleep(RETRY_SECONDS)
