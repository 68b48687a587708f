"""Alembic migrations. A released one is never edited; add the next to `versions/`."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, text

from bot.errors import ConfigError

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
