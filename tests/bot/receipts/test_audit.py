import csv
import io
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bot.receipts import Appended, Draft, summarise
from bot.receipts.format import NO_HASH
from bot.receipts.ledger import signed_row
from bot.receipts.query import Reader
from bot.receipts.typed import KINDS, parse_filter
from policies.actions import Bash, Network, Push
from tests.bot.receipts import independent_verifier
from tests.bot.receipts.books import DIFF, SHA, audit

HOSTILE = "echo \x1b]0;title\x07\x1b[2J\x9b31m\u202egnp.exe\rrm -rf ~"


async def test_each_filter_finds_its_receipts(any_books):
    books = any_books
    commit, push, pull = await books.publish("Acme/App")
    refusal = {"by": "approval", "approvers": [], "denied_by": "U3"}
    denied = await books.record(
        Bash("rm -r x", "/w"), "denied", run="run_2", thread="C2:1", authority=refusal
    )
    policy = {"by": "policy", "approvers": []}
    lost = await books.record(
        Push("acme/api", "sayso/a", None, SHA), "unknown", requester="U22", authority=policy
    )
    begun = await books.record(Network(("pypi.org",)), "started", requester="U3")
    hour = timedelta(hours=1)
    for wanted, expected in [
        ({}, [begun, lost, denied, pull, push, commit]),
        ({"repo": "acme/APP"}, [pull, push, commit]),
        ({"person": "U2"}, [begun, pull, push, commit]),
        ({"person": "U3"}, [begun, denied]),
        ({"person": "U4"}, []),
        ({"kind": "push"}, [lost, push]),
        ({"kind": "push", "status": "succeeded", "person": "U1", "repo": "acme/app"}, [push]),
        ({"status": "unknown"}, [lost]),
        ({"status": "started"}, [begun]),
        ({"status": "approved"}, [begun, lost, pull, push, commit]),
        ({"run": "run_2"}, [denied]),
        ({"thread": "C2:1"}, [denied]),
        ({"since": datetime.now(UTC) - hour, "limit": 2}, [begun, lost]),
        ({"since": datetime.now(UTC) + hour}, []),
        ({"until": datetime.now(UTC) - hour}, []),
        ({"before": 10}, [push, commit]),
        ({"reader": Reader("U3", ["acme/api"])}, [begun, lost]),
        ({"reader": Reader("U2", [])}, []),
    ]:
        assert [receipt.id for receipt in await books.receipts(**wanted)] == expected, wanted


async def test_list_prints_a_table_or_json_and_says_when_there_is_more(any_books):
    _, push, pull = await any_books.publish()
    table = await any_books.audit("list", "--kind", "PR", "--since", "7d", "--person", "<@U2>")
    assert table.out.splitlines()[1].split()[2:7] == [pull, "succeeded", "acme/app", "U1", "U2"]
    some = await any_books.audit("list", "--json", "--limit", "2")
    assert [each["id"] for each in json.loads(some.out)] == [pull, push]
    assert "There are more" in some.err
    assert json.loads((await any_books.audit("list", "--json", "--status", "denied")).out) == []


@pytest.mark.thorough
async def test_list_and_export_go_past_one_page(books):
    await books.fill(2001)
    listed = json.loads((await books.audit("list", "--json", "--limit", "0")).out)
    assert [each["id"] for each in listed] == [f"r{n}" for n in range(2000, -1, -1)]
    assert len(json.loads((await books.audit("list", "--json", "--limit", "1000")).out)) == 1000
    assert (await books.audit("export")).out.splitlines() == await books.lines()


async def test_show_tells_the_story(books):
    *_, pull = await books.publish()
    told = (await books.audit("show", pull[5:13].upper())).out
    for words in (
        "Asked by        U1",
        "1 file, +2 -1",
        "Approved by U2",
        "pull_requests: write on app",
        "Succeeded",
        "https://github.example/acme/app/pull/7",
        "https://sample.slack.com/archives/C1/p10",
    ):
        assert words in told
    assert (await books.audit("show", pull, "--diff")).out == DIFF.decode()
    run = (await books.audit("show", "RUN_")).out
    assert run.index("openai/sample") < run.index("Commit 9c1f0e7") < run.index(pull)


async def test_a_widened_token_is_told_and_one_outcome_closes_both_intents(books):
    narrow = {"repositories": ["app"], "permissions": {"pull_requests": "write"}}
    wider = narrow | {"permissions": {"pull_requests": "write", "contents": "read"}}
    pull = {"receipt": "r", "kind": "pull_request"}
    await books.append(
        Draft("decision", **pull, status="approved"),
        Draft("intent", **pull, token=narrow),
        Draft("intent", **pull, token=wider),
    )
    assert (await books.audit("verify")).out.count("no outcome") == 1
    assert [receipt.id for receipt in await books.receipts(status="started")] == ["r"]

    await books.append(Draft("outcome", **pull, token=wider, status="succeeded", evidence={"number": 7}))
    assert "no outcome" not in (await books.audit("verify")).out
    assert await books.receipts(status="started") == []
    assert (await books.audit("list")).out.count("(#7)") == 1
    told = " ".join((await books.audit("show", "r")).out.split())
    assert "Token pull_requests: write on app then pull_requests: write, contents: read on app" in told


async def test_the_story_claims_no_more_than_was_shown_decided_or_done(books):
    push, command = Push("acme/app", "sayso/a", None, SHA), Bash("make", "/w")
    clicked = {"by": "approval", "approvers": ["U2"]}
    for action, status, authority, evidence, words in [
        (push, "succeeded", {"by": "preference"}, None, "Change Fix Decision Allowed by a standing"),
        (push, "denied", clicked | {"choice": "approve_commit"}, None, "U2, who approved only the commit"),
        (command, "succeeded", clicked | {"choice": "approve_run"}, None, "U2, for the whole run Result"),
        (command, "succeeded", clicked | {"choice": "approve_run", "grant": "r1"}, None, "run (in r1)"),
        (command, "succeeded", clicked, {"exit_code": 2}, "ended with an error Exit code 2"),
    ]:
        id = await books.record(
            action, status, authority=authority, evidence=evidence, shown={"title": "Fix"}
        )
        assert words in " ".join((await books.audit("show", id)).out.split())


async def test_a_write_that_was_never_attempted_says_so(books):
    await books.append(
        Draft("decision", receipt="r", kind="push", status="approved"),
        Draft("outcome", receipt="r", kind="push", status="failed", evidence={"error": "The branch moved."}),
    )
    told = (await books.audit("show", "r")).out
    assert "Not attempted" in told
    assert "The branch moved." in told


async def test_no_output_can_drive_a_terminal(books):
    receipt = await books.record(Bash(HOSTILE, HOSTILE), "failed", evidence={HOSTILE: HOSTILE}, repo=HOSTILE)
    for command in (
        ["list"],
        ["list", "--json"],
        ["show", receipt],
        ["export"],
        ["export", "--format", "csv"],
    ):
        out = (await books.audit(*command)).out
        assert "gnp.exe" in out
        assert out.replace("\r\n", "").replace("\n", "").isprintable(), command


async def test_no_cell_of_a_csv_export_is_a_formula(books):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "＝1", "a;=1"]
    await books.append(*(Draft("run", run=formula, link=formula) for formula in formulas))
    out = (await books.audit("export", "--format", "CSV")).out
    assert [row["run"] for row in csv.DictReader(io.StringIO(out))][:2] == ["'=1+1", "'+1"]
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(out), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@＝"))]


@pytest.mark.thorough
async def test_key_export_and_verify_work_together_across_rotations(any_books):
    books, exports = any_books, []
    for _ in range(3):
        await books.record(Bash("ls", "/w"))
        export, pem = (await books.audit("export")).out, (await books.audit("key")).out
        Path("export.jsonl").write_text(export)
        Path("key.pem").write_text(pem)
        assert (await audit({}, "verify", "export.jsonl", "--key", "key.pem")).code == 0
        assert (await books.audit("verify", "export.jsonl")).code == 0
        assert independent_verifier.verifies(export, pem)
        exports.append(export)
        await books.audit("rotate-key")
    Path("export.jsonl").write_text(exports[0])
    assert "audit key --entry 3" in (await books.audit("verify", "export.jsonl")).err
    assert independent_verifier.verifies(exports[0], (await books.audit("key", "--entry", "3")).out)


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("UPDATE entries SET line = replace(line, 'U2', 'U9') WHERE seq = 4", "Entry 4 "),
        ("DELETE FROM entries WHERE seq = 6", "Entry 6 "),
        ("UPDATE entries SET repo = 'hidden/away' WHERE seq = 7", "Entry 7 "),
        ("UPDATE entries SET line = x'ff' WHERE seq = 2", "Entry 2 "),
        ("DELETE FROM entries WHERE seq > 8", "Entry 9 "),
    ],
)
async def test_verify_names_what_was_done_to_the_database(books, sql, named):
    await books.publish()
    head = (await books.entries())[-1]["hash"]
    assert (await books.audit("verify", "--head", head[:16])).code == 0
    books.tamper(sql)
    result = await books.audit("verify", "--head", head[:16])
    assert (result.code, result.err[: len(named)]) == (1, named)
    assert (await books.audit("list")).code in (0, 1)


async def test_a_database_signed_anew_by_someone_else_does_not_verify(books):
    row = signed_row(Ed25519PrivateKey.generate(), Appended(0, NO_HASH), {"type": "run"}, datetime.now(UTC))
    values = ", ".join("NULL" if value is None else repr(value) for value in row.values())
    books.tamper(f"INSERT INTO entries ({', '.join(row)}) VALUES ({values})")
    result = await books.audit("verify")
    assert (result.code, "forged" in result.err) == (1, True)
    assert (await books.audit("key")).code == 2


async def test_without_the_private_key_the_database_is_not_taken_at_its_word(books):
    await books.append(Draft("run"))
    pem = (await books.audit("key")).out
    (books.settings.home / "signing-key.pem").unlink()
    key, refused = await books.audit("key"), await books.audit("verify")
    assert (key.out, "only the key that the database names" in key.err) == (pem, True)
    assert (refused.code, "--key" in refused.err) == (2, True)
    Path("key.pem").write_text(pem)
    assert (await books.audit("verify", "--key", "key.pem")).code == 0


async def test_reading_does_not_wait_for_a_writer(books):
    await books.publish()
    async with books.database.transaction() as session:
        await books.ledger.append(session, Draft("run"))
        assert "10 entries verified" in (await books.audit("verify")).out
        assert [(await books.audit(command)).code for command in ("list", "export", "key", "link")] == [0] * 4


@pytest.mark.parametrize(
    "command", ["list", "show x", "export", "key", "verify", "reconcile", "rotate-key", "link"]
)
async def test_an_absent_database_is_explained_and_not_created(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    result = await audit({"SAYSO_HOME": str(tmp_path / "nowhere")}, *command.split())
    assert (result.code, result.out) == (2, "")
    assert "SAYSO_HOME" in result.err
    assert list(tmp_path.iterdir()) == []


async def test_bad_usage_names_the_cause(books):
    await books.publish()
    Path("junk").write_bytes(b"\x00\xff" * 50)
    for arguments, cause in [
        ("list --since soon", "--since must be an age"),
        ("list --since 01/02/2026", "--since must be an age"),
        ("list --since 1d --until 2d", "must be earlier"),
        ("list --kind psuh", "--kind must be one of"),
        ("list --person alice", "--person must be a Slack member id"),
        ("list --repo app", "--repo must name a repository"),
        ("show rcpt_", "More than one"),
        ("show run_1 --diff", "needs a receipt's id"),
        ("show nothing", "There is no receipt"),
        ("key --entry 99", "no entry 99"),
        ("verify absent.jsonl", "absent.jsonl cannot be read"),
        ("verify home", "home cannot be read"),
        ("verify --key junk", "not one Ed25519 public key"),
        ("verify --key home/signing-key.pem", "holds a private key"),
        ("verify --head abc", "--head must be"),
        ("reconcile", "GITHUB_APP_ID is not set"),
    ]:
        result = await books.audit(*arguments.split())
        assert (result.code, cause in result.err) == (2, True), (arguments, result.err)


def test_a_date_as_until_includes_that_day():
    wanted = parse_filter({"since": " 2026-03-01T10:00+02:00", "until": "2026-03-01"})
    assert (wanted.since, wanted.until) == (
        datetime(2026, 3, 1, 8, tzinfo=UTC),
        datetime(2026, 3, 2, tzinfo=UTC),
    )


def test_every_kind_has_a_summary_of_one_short_line():
    assert all(summarise({"kind": kind}) != kind for kind in KINDS)
    assert summarise({"kind": "bash", "command": "ls\nrm x"}) == "Run ls ⏎ rm x"
    assert len(summarise({"kind": "comment", "number": 1, "body": "word\n" * 999})) == 160
