"""Reads the chain through the bare drivers, which start in a fraction of SQLAlchemy's time. It blocks."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from bot.errors import ConfigError
from bot.receipts.columns import COLUMNS, columns_of
from bot.receipts.verifier import BrokenChain, Verifier

Row = tuple[Any, ...]

BATCH = 2000
_SEQ = COLUMNS.index("seq")
_WHERE_TO_LOOK = "Set SAYSO_HOME, or SAYSO_DATABASE_URL, as it is for `sayso serve`."


class StoredChain:
    """`location` is a SQLite file or a Postgres URL. No read stays open, so no writer is ever held up."""

    def __init__(self, location: Path | str) -> None:
        self.location = location

    def head(self) -> tuple[int, str] | None:
        """The last entry's `seq` and key. Raises ConfigError if this is no database of Sayso's."""
        rows = self._query("SELECT seq, signer FROM entries ORDER BY seq DESC LIMIT 1")
        return (rows[0][0], rows[0][1]) if rows else None

    def signer_at(self, seq: int) -> str | None:
        rows = self._query(f"SELECT signer FROM entries WHERE seq = {seq:d}")
        return rows[0][0] if rows else None

    def hash_at(self, seq: int) -> str | None:
        rows = self._query(f"SELECT hash FROM entries WHERE seq = {seq:d}")
        return rows[0][0] if rows else None

    def batch(self, after: int | None) -> list[Row]:
        """The next rows: `COLUMNS`, then the line. None starts before the first, whatever its `seq`."""
        where = "" if after is None else f"WHERE seq > {after:d}"
        return self._query(
            f"SELECT {', '.join(COLUMNS)}, line FROM entries {where} ORDER BY seq LIMIT {BATCH}"
        )

    def rows(self) -> Iterator[Row]:
        after = None
        while True:
            rows = self.batch(after)
            yield from rows
            if len(rows) < BATCH:
                return
            after = rows[-1][_SEQ]

    def _query(self, sql: str) -> list[Row]:
        if isinstance(self.location, Path):
            return _ask_sqlite(self.location, sql)
        return _ask_postgres(self.location, sql)


def verify_rows(verifier: Verifier, rows: Iterable[Row]) -> None:
    for row in rows:
        entry = verifier.check(str(row[-1]))
        try:
            agrees = columns_of(entry) == row[:-1]
        except (KeyError, TypeError, ValueError, AttributeError):
            agrees = False
        if not agrees:
            raise BrokenChain(
                entry["seq"],
                f"Entry {entry['seq']} was changed: its signed line is intact, but the database's other "
                "columns disagree with it, which can hide it from lists.",
            )


def _ask_sqlite(path: Path, sql: str) -> list[Row]:
    try:
        if not path.exists():
            raise ConfigError(f"There are no receipts here: {path} does not exist. {_WHERE_TO_LOOK}")
        address = f"{path.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, uri=True, timeout=30)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            return connection.execute(sql).fetchall()
    except (sqlite3.Error, OSError) as error:
        raise ConfigError(f"The receipts in {path} cannot be read ({error}). {_WHERE_TO_LOOK}") from None


def _ask_postgres(url: str, sql: str) -> list[Row]:
    import psycopg

    try:
        with psycopg.connect(url, connect_timeout=10, autocommit=True) as connection:
            return connection.execute(sql).fetchall()
    except psycopg.errors.UndefinedTable:
        problem = "has no receipts table. `sayso serve` makes it"
    except psycopg.OperationalError as error:
        problem = f"cannot be reached ({str(error).strip().splitlines()[0]})"
    except psycopg.Error as error:  # its text can quote the URL, password and all
        problem = f"cannot be read ({type(error).__name__})"
    raise ConfigError(f"The database at SAYSO_DATABASE_URL {problem}. Check that setting.")
