"""The database: the truth about every thread, run, card and receipt. All SQL is here or in `receipts`."""

from bot.store.database import STORAGE_ERRORS, Database, DatabaseError, Session, database_url

__all__ = ["STORAGE_ERRORS", "Database", "DatabaseError", "Session", "database_url"]
