"""Connections to SQLite or Postgres, set up so that writers queue instead of failing."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import aiosqlite
from sqlalchemy import URL, Connection, event, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, create_async_engine

from bot.errors import ConfigError
from bot.store import sqlite
from bot.store.turns import Turns

SQLITE_FILE = "sayso.db"
# A frozen worker must not hold a thread's row, or the receipt chain, for longer than this.
IDLE_TRANSACTION_SECONDS = 10
POSTGRES_WRITERS = 12  # of 15 connections, so that some are always left for reading


def database_url(home: Path, configured: str | None = None) -> URL:
    """The URL for a blocking driver: the configured Postgres, else SQLite in `home`."""
    if not configured:
        return URL.create("sqlite", database=str(home / SQLITE_FILE))
    try:
        url = make_url(configured)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise ConfigError(
            "SAYSO_DATABASE_URL is not a Postgres URL. Write it as postgresql://USER:PASSWORD@HOST/NAME, "
            "or unset it to use SQLite."
        )
    return url.set(drivername="postgresql+psycopg")


class Database:
    def __init__(self, url: URL) -> None:
        self.url = url
        self.is_sqlite = url.get_backend_name() == "sqlite"
        if self.is_sqlite:
            self._writer = _sqlite_engine(url, writer=True, by_key=True)
            self._key_reader = _sqlite_engine(url, writer=False, by_key=True)
            self._reader = _sqlite_engine(url, writer=False, by_key=False)
        else:
            self._writer = self._key_reader = self._reader = _postgres_engine(url)
        self.turns = Turns(1 if self.is_sqlite else POSTGRES_WRITERS)

    @asynccontextmanager
    async def transaction(self, *, urgent: bool = False) -> AsyncIterator[AsyncSession]:
        """Commits on the way out. Never hold one across a network call, and never nest two.

        An `urgent` one goes before the others that wait for a connection.
        """
        async with (
            self.turns.take(urgent=urgent),
            AsyncSession(self._writer, expire_on_commit=False) as session,
            session.begin(),
        ):
            yield session

    def read(self, *, by_key: bool = False) -> AsyncSession:
        """A session, for `async with`, that waits for no writer. `by_key` is faster, but must not scan."""
        return AsyncSession(self._key_reader if by_key else self._reader, expire_on_commit=False)

    async def migrate(self) -> None:
        from bot.store.migrations import upgrade  # Alembic is slow to import, and readers do not need it

        async with self._writer.begin() as connection:
            await connection.run_sync(upgrade)

    async def close(self) -> None:
        for engine in {self._writer, self._key_reader, self._reader}:
            await engine.dispose()


def _sqlite_engine(url: URL, *, writer: bool, by_key: bool) -> AsyncEngine:
    async def connect() -> aiosqlite.Connection:
        return await sqlite.Connection(url.database or "", by_key=by_key)

    engine = create_async_engine(
        url.set(drivername="sqlite+aiosqlite"),
        async_creator=connect,
        pool_size=1 if writer else 4,
        max_overflow=0,
        pool_timeout=60,
        hide_parameters=True,
    )

    @event.listens_for(engine.sync_engine, "begin")
    def begin_explicitly(connection: Connection) -> None:
        connection.exec_driver_sql(sqlite.LOCK if writer else "BEGIN")

    return engine


def _postgres_engine(url: URL) -> AsyncEngine:
    return create_async_engine(
        url,
        pool_size=10,
        max_overflow=5,
        pool_pre_ping=True,
        hide_parameters=True,
        connect_args={
            "connect_timeout": 10,
            "options": f"-c idle_in_transaction_session_timeout={IDLE_TRANSACTION_SECONDS}s",
        },
    )
