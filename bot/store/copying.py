"""Copying a SQLite database, to a file or into Postgres. It blocks."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, Table, create_engine, func, select
from sqlalchemy.exc import DBAPIError

from bot.config import Settings
from bot.errors import ConfigError
from bot.store.database import SQLITE_FILE, database_url
from bot.store.home import own_home
from bot.store.migrations import upgrade
from bot.store.restores import BACKUP_VERSION, FLAG_FILE
from bot.store.tables import Base, Blob, Entry, Thread, Worker

ROWS_AT_ONCE = 200


def sqlite_file(settings: Settings) -> Path:
    file = settings.home / SQLITE_FILE
    if not file.is_file():
        raise ConfigError(f"There is no database at {file}. Set SAYSO_HOME as it is for `sayso serve`.")
    return file


def snapshot(source: Path, target: Path) -> None:
    """One consistent copy, which holds up no writer."""
    with closing(sqlite3.connect(source, timeout=30)) as database:
        database.execute("VACUUM INTO ?", [str(target.absolute())])


def copy_to_postgres(settings: Settings) -> tuple[int, int]:
    """All or nothing, into a database that holds no work. Returns the numbers of threads and of entries.

    DBOS's tables stay behind, since what is due is in our own.
    """
    if not settings.database_url:
        raise ConfigError("SAYSO_DATABASE_URL is not set. Set it to the new, empty Postgres database.")
    sqlite_file(settings)
    old = create_engine(database_url(settings.home), hide_parameters=True)
    new = create_engine(
        database_url(settings.home, settings.database_url),
        hide_parameters=True,
        connect_args={"connect_timeout": 10},
    )
    try:
        with own_home(settings.home), old.begin() as source, new.begin() as target:
            upgrade(source)
            upgrade(target)
            if _count(target, Thread) or _count(target, Entry):
                raise ConfigError(
                    "The database at SAYSO_DATABASE_URL holds Sayso's threads or receipts "
                    "already, so nothing "
                    "was copied. Name an empty one."
                )
            if source.exec_driver_sql("PRAGMA user_version").scalar() == BACKUP_VERSION:
                (settings.home / FLAG_FILE).touch()
            for table in Base.metadata.sorted_tables:
                if table.name != Worker.__tablename__:
                    _copy(table, source, target)
            return _count(target, Thread), _count(target, Entry)
    except DBAPIError as error:
        raise ConfigError(
            f"Nothing was copied: {str(error.orig).strip()}. Check SAYSO_DATABASE_URL and SAYSO_HOME."
        ) from error
    finally:
        old.dispose()
        new.dispose()


def _copy(table: Table, source: Connection, target: Connection) -> None:
    at_once = 1 if table.name == Blob.__tablename__ else ROWS_AT_ONCE  # a blob may be very large
    for rows in source.execute(select(table)).mappings().partitions(at_once):
        target.execute(table.insert(), [dict(row) for row in rows])
    if (serial := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, serial.name)
        target.execute(select(func.setval(sequence, func.coalesce(func.max(serial), 1))))


def _count(connection: Connection, table: type[Base]) -> int:
    return connection.scalar(select(func.count()).select_from(table)) or 0
