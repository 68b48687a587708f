"""Workers' heartbeats, and the threads that need a worker."""

import time

from sqlalchemy import delete, select, text
from sqlalchemy.dialects import postgresql, sqlite

from bot.store.database import Database, Session
from bot.store.tables import Thread, Worker
from bot.store.threads import Job

_DISCONNECT = text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
    "WHERE application_name = :worker AND datname = current_database() AND usename = current_user"
)


async def heartbeat(database: Database, worker: str) -> dict[str, int]:
    """Counts one for `worker`, from 1 if it is new or was removed. Returns every worker's count."""
    insert = (sqlite.insert(Worker) if database.is_sqlite else postgresql.insert(Worker)).values(
        id=worker, beat=1
    )
    async with database.transaction(urgent=True) as session:
        await session.execute(
            insert.on_conflict_do_update(index_elements=["id"], set_={"beat": Worker.beat + 1})
        )
        return await heartbeats(session)


async def heartbeats(session: Session) -> dict[str, int]:
    return {worker.id: worker.beat for worker in await session.scalars(select(Worker))}


async def remove_silent(database: Database, worker: str, beat: int) -> bool:
    """Unless it has sent a heartbeat since. Its connections go first: a frozen worker may hold any lock."""
    silent = select(Worker).filter_by(id=worker, beat=beat).with_for_update(skip_locked=True)
    async with database.transaction() as session:
        if not database.is_sqlite:
            await session.execute(_DISCONNECT, {"worker": worker})
        if row := await session.scalar(silent):
            await session.delete(row)
    return row is not None


async def remove(database: Database, worker: str) -> None:
    async with database.transaction() as session:
        await session.execute(delete(Worker).filter_by(id=worker))


async def orphaned_threads(session: Session, limit: int) -> list[str]:
    """Those that have work that is due, and no worker."""
    has_work = (Thread.attend_at <= time.time()) | (Thread.advance_at <= time.time())
    orphans = select(Thread.id).where(has_work, Thread.worker.not_in(select(Worker.id)))
    return list(await session.scalars(orphans.limit(limit)))


async def due_jobs(session: Session, worker: str, before: float) -> list[tuple[Job, str]]:
    ours = select(Thread.id).filter_by(worker=worker)
    attend = await session.scalars(ours.where(Thread.attend_at <= before))
    advance = await session.scalars(ours.where(Thread.advance_at <= before))
    return [*(("attend", id) for id in attend), *(("advance", id) for id in advance)]


async def settled_epoch(session: Session, thread_id: str) -> int | None:
    """The shared lock waits for a takeover that is under way."""
    return await session.scalar(select(Thread.epoch).filter_by(id=thread_id).with_for_update(read=True))
