"""A consistent copy of a SQLite home, taken while the bot runs. The copy is itself a home. It blocks."""

import os
import shutil
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from bot.config import Settings
from bot.errors import ConfigError, SaysoError
from bot.receipts.keys import KEY_FILE, Keys, read_key, signer_of
from bot.receipts.stored import StoredChain
from bot.store.copying import snapshot, sqlite_file
from bot.store.database import SQLITE_FILE
from bot.store.restores import mark_as_backup


@dataclass(frozen=True)
class Backup:
    entries: int
    has_key: bool


def back_up(settings: Settings, folder: Path) -> Backup:
    """Makes `folder`, which must not exist. After a failure, it does not exist either."""
    if settings.database_url:
        raise ConfigError(
            "SAYSO_DATABASE_URL is set, so the state is in Postgres. Back that up with "
            "`pg_dump`, and keep the "
            "signing key with it."
        )
    source = sqlite_file(settings)
    try:
        folder.mkdir(mode=0o700, parents=True)
    except FileExistsError:
        raise ConfigError(
            f"{folder} exists already, and a backup never overwrites. Name a new folder."
        ) from None
    except OSError as error:
        raise ConfigError(f"{folder} cannot be made: {error.strerror}. Name another folder.") from None
    try:
        return _fill(settings, source, folder)
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError | sqlite3.Error):
            raise SaysoError(
                f"No backup was made: {error}. Check that {source} can be read and {folder.parent} has room."
            ) from error
        raise


def _fill(settings: Settings, source: Path, folder: Path) -> Backup:
    """The database gets its name last, so that a backup that was cut short cannot pass for a whole one."""
    partial, keys = folder / f"{SQLITE_FILE}.partial", Keys(settings)
    partial.touch(mode=0o600)
    snapshot(source, partial)
    mark_as_backup(partial)
    entries, signer = StoredChain(partial).head() or (0, None)
    if not keys.configured:
        if signer:
            keys.for_chain(signer)
        if keys.file.exists():
            shutil.copy(keys.file, folder / KEY_FILE)
        if signer and signer_of(read_key(folder / KEY_FILE)) != signer:
            raise SaysoError("The signing key was rotated during the backup, so none was made. Try again.")
    for file in folder.iterdir():
        _sync(file)
    partial.rename(folder / SQLITE_FILE)
    _sync(folder)
    return Backup(entries, has_key=not keys.configured)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
