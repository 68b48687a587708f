"""A thread's named bytes."""

from sqlalchemy import ColumnElement, bindparam, delete, select
from sqlalchemy.ext.asyncio import AsyncSession

from bot.store.tables import Blob

_DATA = select(Blob.data).filter_by(thread_id=bindparam("thread"), name=bindparam("name"))


async def put(session: AsyncSession, thread_id: str, name: str, data: bytes) -> None:
    await session.execute(delete(Blob).where(Blob.thread_id == thread_id, Blob.name == name))
    session.add(Blob(thread_id=thread_id, name=name, data=data))


async def get(session: AsyncSession, thread_id: str, name: str) -> bytes | None:
    return await session.scalar(_DATA, {"thread": thread_id, "name": name})


async def names(session: AsyncSession, thread_id: str, prefix: str) -> list[str]:
    return list(await session.scalars(select(Blob.name).filter_by(thread_id=thread_id).where(_in(prefix))))


async def drop(session: AsyncSession, thread_id: str, prefix: str) -> None:
    await session.execute(delete(Blob).filter_by(thread_id=thread_id).where(_in(prefix)))


def _in(prefix: str) -> ColumnElement[bool]:
    return Blob.name.startswith(prefix, autoescape=True)
