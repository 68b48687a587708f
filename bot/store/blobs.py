"""A thread's named bytes."""

from sqlalchemy import ColumnElement, delete, func, insert, select

from bot.store.database import Session
from bot.store.tables import Blob

INSTRUCTIONS = "instructions"  # the system prompt of the run that is under way


async def put(session: Session, thread_id: str, name: str, data: bytes) -> None:
    await session.execute(delete(Blob).filter_by(thread_id=thread_id, name=name))
    await session.execute(insert(Blob).values(thread_id=thread_id, name=name, data=data))


async def get(session: Session, thread_id: str, name: str) -> bytes | None:
    return await session.scalar(select(Blob.data).filter_by(thread_id=thread_id, name=name))


async def names(session: Session, thread_id: str, prefix: str) -> list[str]:
    return list(await session.scalars(select(Blob.name).where(_prefixed(thread_id, prefix))))


async def drop(session: Session, thread_id: str, prefix: str) -> None:
    gone = delete(Blob).where(_prefixed(thread_id, prefix))
    await session.execute(gone.execution_options(synchronize_session=False))


def _prefixed(thread_id: str, prefix: str) -> ColumnElement[bool]:
    return (Blob.thread_id == thread_id) & (func.substr(Blob.name, 1, len(prefix)) == prefix)
