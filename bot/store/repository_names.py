"""The names that each repository has had."""

import time
from collections.abc import Collection

from sqlalchemy import select, update
from sqlalchemy.dialects import postgresql, sqlite

from bot.store.database import Database
from bot.store.tables import RepositoryName


async def load(database: Database) -> list[RepositoryName]:
    """The latest last."""
    async with database.read() as session:
        return list(await session.scalars(select(RepositoryName).order_by(RepositoryName.seen_at)))


async def record(database: Database, github_id: int, current: str, former: Collection[str]) -> None:
    insert = sqlite.insert(RepositoryName) if database.is_sqlite else postgresql.insert(RepositoryName)
    row = {"github_id": github_id, "current": current}
    async with database.transaction() as session:
        for name in former:  # dated before all others, so that it never displaces the name's present holder
            await session.execute(insert.values(**row, name=name.lower(), seen_at=0).on_conflict_do_nothing())
        await session.execute(insert.values(**row, name=current.lower(), seen_at=0).on_conflict_do_nothing())
        ours = update(RepositoryName).filter_by(github_id=github_id)
        await session.execute(ours.values(current=current))
        await session.execute(ours.filter_by(name=current.lower()).values(seen_at=time.time()))
