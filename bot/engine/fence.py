"""The last check before a write to the outside, which stops a worker that has lost its thread."""

import time

from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncSession

from bot.store.tables import Worker
from bot.store.threads import Claim, Threads

FRESH_SECONDS = 2.0


async def fence(claim: Claim) -> None:
    """Raises `Fenced` if the thread has moved. If it returns, the thread cannot move for a while.

    The check is also a heartbeat, so a takeover needs a whole worker timeout of silence after it. An
    answer that took long to arrive proves nothing, since the worker may have been frozen meanwhile.
    """
    if claim.threads.database.is_sqlite:  # one process holds the home's lock
        return
    while True:
        async with claim.change() as change:
            await heartbeat(claim.threads, change.session)
            renewed_at = time.monotonic()
        if time.monotonic() - renewed_at < FRESH_SECONDS:
            return


async def heartbeat(threads: Threads, session: AsyncSession) -> None:
    """Shows that this worker lives. One that was struck off joins again."""
    insert = sqlite.insert(Worker) if threads.database.is_sqlite else postgresql.insert(Worker)
    joining = insert.values(id=threads.worker, beat=1)
    await session.execute(
        joining.on_conflict_do_update(index_elements=["id"], set_={"beat": Worker.beat + 1})
    )
