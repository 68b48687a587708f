"""The last check before a write to the outside, which stops a worker that has lost its thread."""

import asyncio
import math
import time

from sqlalchemy import select

from bot.store.tables import Thread
from bot.store.threads import Claim, Fenced

RETRY_SECONDS = 0.2


class Fence:
    """Others take over after a whole `timeout` with no beat. A worker writes only in its first half."""

    def __init__(self, timeout: float) -> None:
        self._lease = timeout / 2
        self._good_until = -math.inf

    def renew(self, beat_began: float) -> None:
        self._good_until = beat_began + self._lease

    async def __call__(self, claim: Claim) -> None:
        """Raises `Fenced` if the thread has moved. If it returns, the thread cannot move for a while."""
        if claim.threads.database.is_sqlite:  # one process holds the home's lock
            return
        # The shared lock waits for a takeover that is under way.
        epoch = select(Thread.epoch).filter_by(id=claim.thread.id).with_for_update(read=True)
        while True:
            async with claim.read() as session:
                await session.connection()
                good_until = self._good_until  # a beat that comes after the answer cannot vouch for it
                if await session.scalar(epoch) != claim.thread.epoch:
                    raise Fenced(claim.thread.id)
            if time.monotonic() < good_until:
                return
            await asyncio.sleep(RETRY_SECONDS)
