"""A workspace's state: absent -> starting -> ready -> saving -> ready -> asleep -> starting."""

import time
from collections.abc import Collection

from sqlalchemy import select, update

from bot.store.database import Session
from bot.store.tables import Run, Thread, WorkspaceRow, WorkspaceState


async def get(session: Session, thread_id: str) -> WorkspaceRow:
    return await session.get(WorkspaceRow, thread_id) or WorkspaceRow(thread_id=thread_id)


async def enter(session: Session, thread_id: str, state: WorkspaceState) -> WorkspaceRow:
    session.add(row := await get(session, thread_id))
    row.state = state
    if state == "absent":
        row.name = None
    return row


async def touch(session: Session, thread_id: str) -> None:
    """Restarts the idle timer. Only a run does this."""
    await session.execute(update(WorkspaceRow).filter_by(thread_id=thread_id).values(used_at=time.time()))


async def names_on(session: Session, worker: str) -> set[str | None]:
    ours = select(WorkspaceRow.name).join(Thread, Thread.id == WorkspaceRow.thread_id)
    return set(await session.scalars(ours.where(Thread.worker == worker)))


async def moved_away(session: Session, worker: str, thread_ids: Collection[str]) -> list[str]:
    return list(
        await session.scalars(select(Thread.id).where(Thread.id.in_(thread_ids), Thread.worker != worker))
    )


async def is_idle(session: Session, name: str) -> bool:
    """Whether the sandbox of this name is a thread's, and that thread has no run."""
    if (thread_id := await session.scalar(select(WorkspaceRow.thread_id).filter_by(name=name))) is None:
        return False
    return not await session.scalar(
        select(Run.id).where(Run.thread_id == thread_id, Run.state != "ended").limit(1)
    )
