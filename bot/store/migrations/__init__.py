"""Alembic migrations. A released one is never edited; add the next to `versions/`."""

from contextlib import suppress
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import Connection, inspect, text
from sqlalchemy.exc import DBAPIError

from bot.errors import ConfigError, SaysoError
from bot.store.database import Database

_MIGRATION_LOCK = 0x5A150


def upgrade(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":  # workers may start together
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise ConfigError(
            f"The database was written by a newer Sayso ({error}). Upgrade Sayso, or restore a backup."
        ) from error


async def examine(database: Database) -> tuple[str, str | None]:
    """What is wrong, if anything, and the key that signed the last receipt. It changes nothing."""
    try:
        async with database.read() as session:
            return await (await session.connection()).run_sync(_examine)
    except DBAPIError as error:
        raise SaysoError(str(error.orig).strip().partition("\n")[0].rstrip(".")) from error


async def is_current(database: Database) -> bool:
    """Whether it can be read, and has today's tables. It makes no SQLite file."""
    if database.is_sqlite and not Path(database.url.database or "").exists():
        return False
    with suppress(DBAPIError):
        async with database.read() as session:
            version = await session.scalar(text("SELECT version_num FROM alembic_version"))
            return bool(version == ScriptDirectory(Path(__file__).parent).get_current_head())
    return False


def _examine(connection: Connection) -> tuple[str, str | None]:
    if connection.dialect.name == "sqlite":
        if connection.scalar(text("PRAGMA quick_check(1)")) != "ok":
            return "The SQLite file is damaged. Restore it from a backup.", None
    elif not connection.scalar(text("SELECT has_schema_privilege(current_schema(), 'CREATE')")):
        return "This Postgres user may not create tables. Make it the owner of the database.", None
    if not inspect(connection).has_table("entries"):
        return "", None
    known = {each.revision for each in ScriptDirectory(Path(__file__).parent).walk_revisions()}
    if connection.scalar(text("SELECT version_num FROM alembic_version")) not in known:
        return "The database was written by a newer Sayso. Upgrade Sayso, or restore a backup.", None
    return "", connection.scalar(text("SELECT signer FROM entries ORDER BY seq DESC LIMIT 1"))
