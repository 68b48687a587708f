"""The database: the truth about every thread, run, card and receipt."""

from bot.store.database import Database, database_url

__all__ = ["Database", "database_url"]
