"""aiosqlite, with fewer trips to its thread.

It makes four for each statement, and on a busy event loop each costs far more than the statement does, while
the one write lock is held. So only what can wait, for a lock or for the disk, still goes there.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import aiosqlite

LOCK_WAIT_SECONDS = 30
LARGE_VALUE = 256 * 1024
LOCK = "BEGIN IMMEDIATE"
_NEVER_WAITS = ("cursor", "rollback")


class Connection(aiosqlite.Connection):
    """One that is `by_key` touches only a few rows in a statement. If it writes, it begins with `LOCK`."""

    def __init__(self, path: str, *, by_key: bool) -> None:
        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(
                path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            connection.execute("PRAGMA journal_mode=WAL")
            return connection

        super().__init__(connect, iter_chunk_size=64)
        self._thread.daemon = True
        self._by_key = by_key
        self._in_thread = 0

    async def _execute(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._running and not self._in_thread:
            if self._is_quick(fn, args):
                return fn(*args, **kwargs)
            if args[:1] == (LOCK,):
                with suppress(sqlite3.OperationalError), self._impatient():
                    return fn(*args, **kwargs)
        self._in_thread += 1
        try:
            result = await super()._execute(fn, *args, **kwargs)  # type: ignore[no-untyped-call]
        except Exception:  # but not when cancelled, for then the thread may still be at it
            self._in_thread -= 1
            raise
        self._in_thread -= 1
        return result

    @contextmanager
    def _impatient(self) -> Iterator[None]:
        self._conn.execute("PRAGMA busy_timeout=0")
        try:
            yield
        finally:
            self._conn.execute(f"PRAGMA busy_timeout={LOCK_WAIT_SECONDS * 1000}")

    def _is_quick(self, fn: Callable[..., Any], args: tuple[Any, ...]) -> bool:
        name, on_cursor = fn.__name__, isinstance(getattr(fn, "__self__", None), sqlite3.Cursor)
        if name in _NEVER_WAITS or (on_cursor and (name == "close" or args[:1] == ("BEGIN",))):
            return True
        if not (on_cursor and self._by_key and self._conn.in_transaction):
            return False
        values = args[1] if name == "execute" and len(args) > 1 else ()
        return not any(isinstance(v, str | bytes | memoryview) and len(v) > LARGE_VALUE for v in values)
