"""SAYSO_HOME belongs to one process at a time."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bot.errors import ConfigError
from bot.store.tables import new_id


@contextmanager
def own_home(home: Path) -> Iterator[str]:
    """Locks the home, and gives the worker's id. The id stays with the disk, as its sandboxes do."""
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = (home / "worker").open("a+")
    except OSError as error:
        raise ConfigError(
            f"SAYSO_HOME ({home}) cannot be written: {error.strerror}. Name a folder that this user owns."
        ) from error
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(
                f"Another `sayso serve` is using SAYSO_HOME ({home}). Stop that one first. For several "
                "workers, give each a home of its own and all the same SAYSO_DATABASE_URL."
            ) from None
        file.seek(0)
        if not (worker := file.read().strip()):
            worker = new_id("worker")
            try:
                os.write(file.fileno(), worker.encode())
                os.fsync(file.fileno())
            except OSError as error:
                raise ConfigError(f"SAYSO_HOME ({home}) cannot be written: {error.strerror}.") from error
        yield worker
