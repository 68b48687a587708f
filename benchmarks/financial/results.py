"""The SQLite file of results. Each attempt is committed as it ends, so an interrupted run keeps them."""

import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from benchmarks.financial.attempt import Attempt, Limits

SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (
    id TEXT PRIMARY KEY, started_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, finished_at TEXT,
    max_steps INTEGER NOT NULL, max_seconds REAL NOT NULL, max_cost_usd REAL
);
CREATE TABLE IF NOT EXISTS attempts (
    run TEXT NOT NULL REFERENCES runs, model TEXT NOT NULL, task TEXT NOT NULL,
    status TEXT NOT NULL, error TEXT NOT NULL, passed INTEGER NOT NULL, checks INTEGER NOT NULL,
    steps INTEGER NOT NULL, tool_errors INTEGER NOT NULL, seconds REAL NOT NULL, folder TEXT NOT NULL,
    input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL,
    cache_read_tokens INTEGER NOT NULL, cache_write_tokens INTEGER NOT NULL, cost_usd REAL,
    PRIMARY KEY (run, model, task)
);
CREATE TABLE IF NOT EXISTS checks (
    run TEXT NOT NULL, model TEXT NOT NULL, task TEXT NOT NULL,
    name TEXT NOT NULL, passed INTEGER NOT NULL, fault TEXT NOT NULL,
    PRIMARY KEY (run, model, task, name), FOREIGN KEY (run, model, task) REFERENCES attempts
);
CREATE VIEW IF NOT EXISTS totals AS
    SELECT run, model, sum(passed = checks) AS solved, sum(passed) AS passed, sum(checks) AS checks,
        sum(steps) AS steps, sum(input_tokens + output_tokens) AS tokens, sum(seconds) AS seconds,
        CASE WHEN count(cost_usd) = count(*) THEN sum(cost_usd) END AS cost_usd,
        sum(status = 'error') AS errors
    FROM attempts GROUP BY run, model;
"""


class Results:
    """One run's rows. Raises `sqlite3.Error` or `OSError` if the file cannot hold them."""

    def __init__(self, path: Path, run: str, limits: Limits) -> None:
        self._path, self._run = path, run
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(self._connect()) as database, database:
            database.executescript(SCHEMA)
            row = {"max_steps": limits.steps, "max_seconds": limits.seconds, "max_cost_usd": limits.cost_usd}
            _insert(database, "runs", id=run, **row)

    def add(self, attempt: Attempt) -> None:
        key = {"run": self._run, "model": attempt.model, "task": attempt.task}
        with closing(self._connect()) as database, database:
            _insert(
                database,
                "attempts",
                **key,
                **asdict(attempt.usage),
                status=attempt.status,
                error=attempt.error,
                passed=attempt.passed,
                checks=len(attempt.checks),
                steps=attempt.steps,
                tool_errors=attempt.tool_errors,
                seconds=attempt.seconds,
                folder=str(attempt.folder),
            )
            for check in attempt.checks:
                _insert(database, "checks", **key, name=check.name, passed=check.passed, fault=check.fault)

    def finish(self) -> None:
        with closing(self._connect()) as database, database:
            database.execute("UPDATE runs SET finished_at = CURRENT_TIMESTAMP WHERE id = ?", [self._run])

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, timeout=60)


def _insert(database: sqlite3.Connection, table: str, **row: object) -> None:
    values = [v.encode(errors="replace").decode() if isinstance(v, str) else v for v in row.values()]
    database.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", values)
