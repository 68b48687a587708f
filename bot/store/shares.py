"""Shared pages that have been neither revoked nor outlived."""

import time

from sqlalchemy import select, update

from bot.store.database import Database, Session
from bot.store.tables import SharedPage


async def live(session: Session, **equal: str) -> list[SharedPage]:
    pages = select(SharedPage).filter_by(**equal, revoked=False).where(SharedPage.expires_at > time.time())
    return list(await session.scalars(pages))


async def erase_expired(database: Database) -> None:
    expired = update(SharedPage).where(SharedPage.expires_at < time.time(), SharedPage.snapshot.is_not(None))
    async with database.transaction() as session:
        await session.execute(expired.values(snapshot=None))
