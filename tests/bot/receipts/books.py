"""A real database and ledger, sample receipts for them, and the `sayso audit` command."""

import asyncio
import hashlib
import io
import json
import os
import sqlite3
import sys
import uuid
from contextlib import asynccontextmanager, closing, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime
from unittest.mock import patch

import psycopg
import pytest
from sqlalchemy import insert, make_url, select

from bot.cli import main
from bot.config import load_settings
from bot.receipts import Appended, Draft, Filter, Ledger, receipts_of
from bot.receipts.format import NO_HASH
from bot.receipts.keys import read_key
from bot.receipts.ledger import signed_row
from bot.store import Database, blobs, database_url
from bot.store.tables import Entry, new_id
from policies import as_json, digest
from policies.actions import Commit, PullRequest, Push

SHA = "9c1f0e7ab3d54c6e8f2a71b0d9e4c35a6b7f8d20"
DIFF = b"""diff --git a/shop/totals.py b/shop/totals.py
index 3f1a2b4..8c9d0e1 100644
--- a/shop/totals.py
+++ b/shop/totals.py
@@ -4,3 +4,4 @@ def total(prices):
     amount = sum(prices)
-    return int(amount)
+    # Keep the cents. <script>document.title = "ran"</script>
+    return round(amount, 2)
"""


@dataclass
class Result:
    code: int
    out: str
    err: str


@dataclass
class Books:
    environment: dict
    database: Database
    ledger: Ledger

    @property
    def settings(self):
        return load_settings(self.environment, None)

    async def append(self, *drafts):
        async with self.database.transaction() as session:
            return [await self.ledger.append(session, draft) for draft in drafts]

    async def fill(self, count):
        """Starts the chain with denied receipts r0, r1, ..., in one statement."""
        key, head, rows = read_key(self.settings.home / "signing-key.pem"), Appended(0, NO_HASH), []
        for n in range(count):
            fields = {"type": "decision", "receipt": f"r{n}", "kind": "bash", "status": "denied"}
            rows.append(signed_row(key, head, fields, datetime.now(UTC)))
            head = Appended(n + 1, rows[-1]["hash"])
        async with self.database.transaction() as session:
            await session.execute(insert(Entry.__table__), rows)

    async def record(self, action, status="succeeded", *, evidence=None, shown=None, **given):
        """Writes the entries that the gate would for an action that got as far as `status`."""
        fields = {
            "receipt": new_id("rcpt"),
            "run": "run_1",
            "thread": "C1:1.0",
            "requester": "U1",
            "link": "https://sample.slack.com/archives/C1/p10",
            "authority": {"by": "approval", "approvers": ["U2"]},
            "action": as_json(action),
            "digest": digest(action),
        } | given
        token = fields.pop("token", None)
        withheld = status in ("denied", "expired", "superseded")
        drafts = [Draft("decision", **fields, status=status if withheld else "approved", shown=shown)]
        if not withheld and status != "approved":
            drafts.append(Draft("intent", **fields, token=token))
        if status in ("succeeded", "failed", "unknown"):
            drafts.append(Draft("outcome", **fields, token=token, status=status, evidence=evidence))
        await self.append(*drafts)
        return fields["receipt"]

    async def publish(self, repo="acme/app", run="run_1", title="Keep the cents in totals"):
        """A run that ends in a pull request. Returns its three receipts."""
        enabled = {"model": "openai/sample", "preset": "balanced"}
        await self.append(Draft("run", run=run, requester="U1", thread="C1:1.0", repo=repo, enabled=enabled))
        async with self.database.transaction() as session:
            await blobs.put(session, "C1:1.0", "diff/1", DIFF)
        shown = {"title": title, "files": 1, "added": 2, "removed": 1, "diff": "diff/1"}
        common = {"run": run, "shown": shown | {"diff_sha256": hashlib.sha256(DIFF).hexdigest()}}

        def scope(permission):
            return {"repositories": [repo.partition("/")[2]], "permissions": {permission: "write"}}

        return [
            await self.record(Commit(repo, "sayso/cents", SHA, title), evidence={"sha": SHA}, **common),
            await self.record(
                Push(repo, "sayso/cents", None, SHA),
                evidence={"sha": SHA, "before": None},
                token=scope("contents"),
                **common,
            ),
            await self.record(
                PullRequest(repo, "sayso/cents", SHA, "main", title, "Totals were cut to whole units."),
                evidence={"number": 7, "url": f"https://github.example/{repo}/pull/7"},
                token=scope("pull_requests"),
                **common,
            ),
        ]

    async def receipts(self, limit=50, **wanted):
        async with self.database.read() as session:
            return await receipts_of(session, Filter(**wanted), limit=limit)

    async def lines(self):
        async with self.database.read() as session:
            return list(await session.scalars(select(Entry.line).order_by(Entry.seq)))

    async def entries(self):
        return [json.loads(line) for line in await self.lines()]

    async def audit(self, *arguments, **environment):
        return await audit(self.environment | environment, *arguments)

    def tamper(self, sql):
        """What someone with the SQLite file can do."""
        with closing(sqlite3.connect(self.database.url.database, isolation_level=None)) as connection:
            connection.executescript(f"DROP TRIGGER entries_no_update; DROP TRIGGER entries_no_delete; {sql}")


async def audit(environment, *arguments):
    def run():
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
        with (
            patch.dict(os.environ, environment, clear=True),
            patch.object(sys, "argv", ["sayso", "audit", *map(str, arguments)]),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as stopped,
        ):
            main()
        return Result(stopped.value.code or 0, out.buffer.getvalue().decode(), err.getvalue())

    return await asyncio.to_thread(run)


@asynccontextmanager
async def open_books(home, **environment):
    home.mkdir(exist_ok=True)
    environment["SAYSO_HOME"] = str(home)
    settings = load_settings(environment, None)
    database = Database(database_url(home, settings.database_url))
    try:
        await database.migrate()
        yield Books(environment, database, await Ledger.open(database, settings))
    finally:
        await database.close()


@pytest.fixture
async def books(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # away from a developer's .env
    async with open_books(tmp_path / "home") as opened:
        yield opened


@pytest.fixture
def postgres_url():
    if not (server := os.environ.get("TEST_POSTGRES_URL")):
        pytest.skip("set TEST_POSTGRES_URL to a Postgres server on which databases may be created")
    name = f"receipts_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield make_url(server).set(database=name).render_as_string(hide_password=False)
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
async def any_books(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    where = (
        {"SAYSO_DATABASE_URL": request.getfixturevalue("postgres_url")} if request.param == "postgres" else {}
    )
    async with open_books(tmp_path / "home", **where) as opened:
        yield opened


def planted_secrets():
    """Text that holds a secret of a common shape, and the part of it that must not be seen."""
    body = "Qx7Lm2Vb9Tz4Kd8Rw3Hy6Nc1Pf5Gj0SaEu2Bo7Wi"
    whole = [
        "gh" + "p_" + body[:36],
        "gh" + "s_" + body[2:38],
        "github" + "_pat_" + body,
        "xo" + "xb-" + "2748193056-" + body[:24],
        "AK" + "IA" + body[:16].upper(),
        "sk-" + "ant-" + body,
        "sk-" + "proj-" + body,
        "AI" + "za" + body[:35],
        "sk_" + "live_" + body[:24],
        "np" + "m_" + body[:36],
    ]
    key = "MIIE" + body[::-1] + body[:20]
    return [
        *((secret, secret) for secret in whole),
        (f"postgres://app:{body[5:25]}@db.internal/app", body[5:25]),
        (f"Authorization: Bearer {body[3:]}", body[3:]),
        ("-----BEGIN RSA " + f"PRIVATE KEY-----\n{key}\n-----END RSA " + "PRIVATE KEY-----", key),
    ]
