"""Connections to SQLite or Postgres, set up so that writers queue instead of failing."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, event, make_url
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, InternalError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, create_async_engine

from bot.errors import ConfigError
from bot.store.priority import PrioritySemaphore

Session = AsyncSession
DatabaseError = DBAPIError
# Those that waiting can cure. A statement that is refused for its content is a fault in Sayso instead.
STORAGE_ERRORS = (OperationalError, InterfaceError, InternalError, PoolTimeout)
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
        self._writer = _sqlite_engine(url, writer=True) if self.is_sqlite else _postgres_engine(url)
        self._reader = _sqlite_engine(url, writer=False) if self.is_sqlite else self._writer
        self.writers = PrioritySemaphore(1 if self.is_sqlite else POSTGRES_WRITERS)

    @asynccontextmanager
    async def transaction(self, *, urgent: bool = False) -> AsyncIterator[AsyncSession]:
        """Commits on the way out. Never hold one across a network call, and never nest two.

        An `urgent` one goes before the others that wait for a connection.
        """
        async with (
            self.writers.take(urgent=urgent),
            AsyncSession(self._writer, expire_on_commit=False) as session,
            session.begin(),
        ):
            yield session

    def read(self) -> AsyncSession:
        """A session, for `async with`, that waits for no writer."""
        return AsyncSession(self._reader, expire_on_commit=False)

    async def migrate(self) -> None:
        from bot.store.migrations import upgrade  # Alembic is slow to import, and readers do not need it

        try:
            async with self._writer.begin() as connection:
                await connection.run_sync(upgrade)
        except DBAPIError as error:
            setting = "SAYSO_HOME, and that its disk has room" if self.is_sqlite else "SAYSO_DATABASE_URL"
            cause = str(error.orig).strip()
            raise ConfigError(f"The database cannot be opened: {cause}. Check {setting}.") from error

    async def close(self) -> None:
        for engine in {self._writer, self._reader}:
            await engine.dispose()


def _sqlite_engine(url: URL, *, writer: bool) -> AsyncEngine:
    engine = create_async_engine(
        url.set(drivername="sqlite+aiosqlite"),
        connect_args={"timeout": 30, "isolation_level": None},
        pool_size=1 if writer else 8,
        max_overflow=0,
        pool_timeout=60,
        hide_parameters=True,
    )

    @event.listens_for(engine.sync_engine, "connect")
    def let_readers_in(connection: DBAPIConnection, _: object) -> None:
        connection.cursor().execute("PRAGMA journal_mode=WAL")

    @event.listens_for(engine.sync_engine, "begin")
    def begin_explicitly(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writer else "BEGIN")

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
