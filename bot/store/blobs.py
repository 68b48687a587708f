"""A thread's named bytes."""

from sqlalchemy import bindparam, delete, func, insert, select
from sqlalchemy.ext.asyncio import AsyncSession

from bot.store.tables import Blob

_TABLE = Blob.metadata.tables[Blob.__tablename__]
_OF_THREAD = _TABLE.c.thread_id == bindparam("thread")
_NAMED = _TABLE.c.name == bindparam("name")
_PREFIXED = func.substr(_TABLE.c.name, 1, bindparam("length")) == bindparam("prefix")
_DATA = select(_TABLE.c.data).where(_OF_THREAD, _NAMED)
_NAMES = select(_TABLE.c.name).where(_OF_THREAD, _PREFIXED)
_INSERT = insert(_TABLE)
_DELETE = delete(_TABLE).where(_OF_THREAD, _NAMED)
_DELETE_ALL = delete(_TABLE).where(_OF_THREAD, _PREFIXED)


async def put(session: AsyncSession, thread_id: str, name: str, data: bytes) -> None:
    await session.execute(_DELETE, {"thread": thread_id, "name": name})
    await session.execute(_INSERT, {"thread_id": thread_id, "name": name, "data": data})


async def get(session: AsyncSession, thread_id: str, name: str) -> bytes | None:
    data: bytes | None = await session.scalar(_DATA, {"thread": thread_id, "name": name})
    return data


async def names(session: AsyncSession, thread_id: str, prefix: str) -> list[str]:
    return list(await session.scalars(_NAMES, _prefixed(thread_id, prefix)))


async def drop(session: AsyncSession, thread_id: str, prefix: str) -> None:
    await session.execute(_DELETE_ALL, _prefixed(thread_id, prefix))


def _prefixed(thread_id: str, prefix: str) -> dict[str, str | int]:
    return {"thread": thread_id, "prefix": prefix, "length": len(prefix)}
