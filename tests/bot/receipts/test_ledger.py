import asyncio
import hashlib
import json
import stat
from contextlib import AsyncExitStack

import pytest
import rfc8785
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from bot.config import load_settings
from bot.errors import ConfigError
from bot.receipts import Draft, Ledger, Verifier
from bot.receipts.format import MAX_LINE_BYTES
from bot.receipts.keys import make_key
from policies.actions import Bash
from tests.bot.receipts.books import open_books, planted_secrets


async def verified(books):
    verifier = Verifier()
    verifier.feed(await books.lines())
    verifier.finish(await books.ledger.current_signer())
    return verifier.entries


async def test_an_outcome_tells_the_whole_story_on_one_line(any_books):
    await any_books.publish()
    outcome = (await any_books.entries())[-1]
    assert (outcome["v"], outcome["seq"], outcome["kind"], outcome["repo"]) == (
        1,
        10,
        "pull_request",
        "acme/app",
    )
    assert outcome["digest"] == hashlib.sha256(rfc8785.dumps(outcome["action"])).hexdigest()
    assert outcome["token"] == {"repositories": ["app"], "permissions": {"pull_requests": "write"}}
    assert outcome["redacted"] is False
    assert await verified(any_books) == 10


async def test_a_rolled_back_entry_leaves_no_gap(any_books):
    with pytest.raises(RuntimeError):
        async with any_books.database.transaction() as session:
            await any_books.ledger.append(session, Draft("run", run="lost"))
            raise RuntimeError
    await asyncio.gather(*(any_books.append(Draft("run", run=f"run_{n}")) for n in range(12)))
    assert await verified(any_books) == 12


@pytest.mark.parametrize("sql", ["UPDATE entries SET line = '{}'", "DELETE FROM entries"])
async def test_the_database_refuses_to_change_entries(any_books, sql):
    await any_books.append(Draft("run"))
    with pytest.raises(DBAPIError, match="cannot be changed or deleted"):
        async with any_books.database.transaction() as session:
            await session.execute(text(sql))


async def test_no_secret_is_stored_wherever_it_stands(tmp_path):
    known = "an ordinary looking phrase"
    planted = [*planted_secrets(), (known, known)]
    async with open_books(tmp_path, SLACK_SIGNING_SECRET=known) as books:
        for sample, _ in planted:
            places = {"evidence": {"error": sample, sample: 1}, "shown": {"reasons": [sample]}}
            await books.record(Bash(f"echo '{sample}'", "/w"), "failed", **places)
        assert all(entry["redacted"] for entry in await books.entries())
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("sayso.db*"))
    assert b"echo" in stored
    assert [secret for _, secret in planted if secret.encode() in stored] == []


async def test_odd_values_are_kept_as_text_and_still_verify(any_books):
    loop = []
    loop.append(loop)
    odd = {"cost": 1.5, "nan": float("nan"), "big": 2**53, "huge": 10**5000, "raw": b"\xff", 3: {"b", "a"}}
    odd |= {"lone": "a\ud800", "nul": "a\0b", "loop": loop, "\U0001f600": 1, "\uffff": 2}
    await any_books.append(Draft("decision", receipt="r\0", requester="U" * 9000, action=odd))
    (entry,) = await any_books.entries()
    assert {key: entry["action"][key] for key in ("cost", "nan", "big", "3", "lone", "nul")} == {
        "cost": "1.5",
        "nan": "nan",
        "big": "9007199254740992",
        "3": ["a", "b"],
        "lone": "a\ufffd",
        "nul": "a\0b",
    }
    assert entry["redacted"] is True
    assert (await any_books.audit("verify")).code == 0


async def test_an_enormous_action_is_cut_so_that_it_can_be_verified(books):
    await books.append(Draft("intent", receipt="r", action={"command": "\x01 " * 200_000, "cwd": "/w"}))
    (line,) = await books.lines()
    entry = json.loads(line)
    assert len(line) < MAX_LINE_BYTES / 8
    assert entry["action"]["command"].endswith("more characters]")
    assert (entry["action"]["cwd"], entry["redacted"]) == ("/w", True)


async def test_racing_starts_make_one_private_key(books):
    settings = load_settings({"SAYSO_HOME": str(books.settings.home / "fresh")}, None)
    ledgers = await asyncio.gather(*(Ledger.open(books.database, settings) for _ in range(6)))
    assert len({ledger.signer for ledger in ledgers}) == 1
    (file,) = settings.home.iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("damage", "explanation"),
    [
        (lambda file: file.unlink(), "is missing.*Restore"),
        (lambda file: file.write_text("not a key"), "not an Ed25519 private key"),
        (lambda file: (file.unlink(), make_key(file)), "another key or a retired one"),
    ],
)
async def test_a_chain_does_not_open_without_its_key(books, damage, explanation):
    await books.append(Draft("run"))
    damage(books.settings.home / "signing-key.pem")
    with pytest.raises(ConfigError, match=explanation):
        await Ledger.open(books.database, books.settings)


async def test_a_running_bot_follows_a_rotation_at_home(any_books):
    await any_books.append(Draft("run"))
    old = any_books.ledger.signer
    assert (await any_books.audit("rotate-key")).code == 0
    await any_books.append(Draft("run"))
    assert [entry["key"] == old for entry in await any_books.entries()] == [True, True, False, False]
    assert await verified(any_books) == 4
    assert [file.name for file in any_books.settings.home.glob("*.pem")] == ["signing-key.pem"]


async def test_a_worker_refuses_to_sign_with_a_retired_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_key(tmp_path / "old.pem")
    async with open_books(tmp_path / "home", SAYSO_SIGNING_KEY=(tmp_path / "old.pem").read_text()) as books:
        assert "--new-key" in (await books.audit("rotate-key")).err
        assert (await books.audit("rotate-key", "--new-key", "new.pem")).code == 0
        with pytest.raises(ConfigError, match="retired"):
            await books.append(Draft("run"))
        assert (await books.audit("verify", SAYSO_SIGNING_KEY="new.pem")).code == 0
        back = await books.audit("rotate-key", "--new-key", "old.pem", SAYSO_SIGNING_KEY="new.pem")
        assert (back.code, len(await books.lines())) == (2, 2)


async def test_a_rotation_cut_short_after_its_handover_is_finished_at_the_next_start(books):
    file = books.settings.home / "signing-key.pem"
    old = file.read_bytes()
    await books.ledger.rotate()
    file.rename(
        file.with_name(f"signing-key.{hashlib.sha256(books.ledger.signer.encode()).hexdigest()[:16]}.pem")
    )
    file.write_bytes(old)
    assert (await Ledger.open(books.database, books.settings)).signer == books.ledger.signer
    assert file.read_bytes() != old


async def test_a_rotation_that_cannot_be_recorded_leaves_the_old_key_in_force(books):
    await books.append(Draft("run"))
    books.tamper(
        "CREATE TRIGGER no BEFORE INSERT ON entries WHEN NEW.seq = 3 BEGIN SELECT RAISE(ABORT, 'full'); END"
    )
    result = await books.audit("rotate-key")
    assert (result.code, "full" in result.err) == (1, True)
    assert (await Ledger.open(books.database, books.settings)).signer == books.ledger.signer
    assert await verified(books) == 1


async def test_workers_on_postgres_write_one_gapless_chain(tmp_path, postgres_url):
    make_key(tmp_path / "key.pem")
    shared = {"SAYSO_DATABASE_URL": postgres_url, "SAYSO_SIGNING_KEY": str(tmp_path / "key.pem")}
    async with AsyncExitStack() as stack:
        opening = (stack.enter_async_context(open_books(tmp_path / str(n), **shared)) for n in range(3))
        workers = await asyncio.gather(*opening)
        await asyncio.gather(*(worker.record(Bash("ls", "/w")) for worker in workers for _ in range(10)))
        assert await verified(workers[0]) == 90


async def test_a_second_worker_with_a_key_of_its_own_does_not_start(tmp_path, postgres_url):
    async with open_books(tmp_path / "one", SAYSO_DATABASE_URL=postgres_url):
        with pytest.raises(ConfigError, match="SAYSO_SIGNING_KEY to the same key"):
            async with open_books(tmp_path / "two", SAYSO_DATABASE_URL=postgres_url):
                pass
