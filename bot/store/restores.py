"""Noticing that the database has gone back in time, and taking back what that may have brought back."""

import contextlib
import os
import sqlite3
from pathlib import Path

from sqlalchemy import func, select, text, update

from bot.config import Settings
from bot.store.database import Database, Session
from bot.store.tables import Entry, Run, SharedPage, Thread, User

BACKUP_VERSION = 1  # SQLite's `user_version` in a backup that has not been served yet
FLAG_FILE = "restored"
_HEAD_FILE = "chain-head"


def mark_as_backup(file: Path) -> None:
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute(f"PRAGMA user_version = {BACKUP_VERSION}")


class RestoreSigns:
    """The home remembers the newest receipt entry apart from the database, which an older one then lacks."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._flag, self._head = settings.home / FLAG_FILE, settings.home / _HEAD_FILE

    def note_head(self, seq: int, hash: str) -> None:
        with contextlib.suppress(OSError):  # on a full disk, an earlier entry still serves
            descriptor = os.open(self._head, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.write(descriptor, f"{seq:020} {hash}\n".encode())  # in place, and always as long
            finally:
                os.close(descriptor)

    async def find(self) -> str | None:
        """What shows that it was restored, if anything does."""
        async with self._database.read() as session:
            if self._flag.exists():
                return f"SAYSO_HOME held a file named `{FLAG_FILE}`"
            if (
                self._database.is_sqlite
                and await session.scalar(text("PRAGMA user_version")) == BACKUP_VERSION
            ):
                return "the database was made by `sayso backup`"
            return await self._lost_entry(session)

    async def clear(self) -> None:
        if self._database.is_sqlite:
            async with self._database.transaction() as session:
                await session.execute(text("PRAGMA user_version = 0"))
        self._flag.unlink(missing_ok=True)
        self._head.unlink(missing_ok=True)

    async def _lost_entry(self, session: Session) -> str | None:
        try:
            number, hash = self._head.read_text().split()
            seq, noted_at = int(number), self._head.stat().st_mtime
        except (OSError, ValueError):
            return None
        if await session.scalar(select(Entry.hash).filter_by(seq=seq)) == hash:
            return None
        is_new = await session.scalar(select(Thread.id).limit(1)) is None
        handled_at = await session.scalar(
            select(func.max(Entry.at)).filter_by(kind="restore", type="restore")
        )
        if is_new or (handled_at or 0) > noted_at:  # by another worker, which started first
            return None
        return f"the chain lacks entry {seq} ({hash}), which this worker had written"


async def threads_with_open_runs(session: Session) -> list[str]:
    return list(await session.scalars(select(Run.thread_id).where(Run.state != "ended").distinct()))


async def revoke_shares(session: Session) -> int:
    live = update(SharedPage).where(SharedPage.token_sha256.is_not(None)).filter_by(revoked=False)
    return len(
        (await session.scalars(live.values(revoked=True, snapshot=None).returning(SharedPage.id))).all()
    )


async def turn_off_preferences(session: Session) -> int:
    on = update(User).where(User.auto_push | User.auto_pr).values(auto_push=False, auto_pr=False)
    return len((await session.scalars(on.returning(User.id))).all())
