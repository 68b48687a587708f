"""What a thread has read besides its own repository and its Slack messages."""

from sqlalchemy import select

from bot.store.database import Session
from bot.store.tables import Source, SourceKind


async def add(session: Session, thread_id: str, kind: SourceKind, place: str, author: str = "") -> None:
    if await session.get(Source, (thread_id, kind, place, author)) is None:
        session.add(Source(thread_id=thread_id, kind=kind, place=place, author=author))


async def of_kind(session: Session, thread_id: str, kind: SourceKind) -> list[Source]:
    """In the order in which they were first read."""
    found = select(Source).filter_by(thread_id=thread_id, kind=kind).order_by(Source.read_at, Source.author)
    return list(await session.scalars(found))
