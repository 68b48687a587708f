"""The command line: how fast it starts, and how fast it verifies."""

import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from benchmarks.performance.bench import baseline, run, timed
from benchmarks.performance.report import Row
from bot.receipts.ledger import Appended, signed_row
from policies import as_json, digest
from policies.actions import Push
from tests.world.forkserver import OFFLINE

SAYSO = Path(sys.executable).with_name("sayso")
IMPORTING = (sys.executable, "-c", "import litellm")


def chain(key, entries, head=Appended(0, "0" * 64), at=lambda number: datetime.now(UTC)):  # noqa: B008
    """Rows of pushes, each a decision, an intent and an outcome, as the gate writes them."""
    for number in range(head.seq, head.seq + entries):
        push, step = divmod(number, 3)
        action = Push(f"acme/app{push % 20}", "sayso/fix-the-rounding-a1b2c3", "a" * 40, f"{push:040x}")
        fields = {
            "type": ("decision", "intent", "outcome")[step],
            "receipt": f"rcpt_{push:016x}",
            "run": f"run_{push // 3:016x}",
            "thread": f"{push // 6:016x}",
            "requester": f"U{push % 200:08}",
            "repo": action.repo,
            "kind": "push",
            "action": as_json(action),
            "digest": digest(action),
            "redacted": False,
            "authority": {"by": "approval", "approvers": [f"U{push % 200:08}"]},
            "token": {"repositories": ["app"], "permissions": {"contents": "write"}},
            **({"status": "approved"}, {}, {"status": "succeeded", "evidence": {"sha": action.new}})[step],
        }
        row = signed_row(key, head, fields, at(number))
        head = Appended(row["seq"], row["hash"])
        yield row


def _export(folder, entries):
    key, export, pem = Ed25519PrivateKey.generate(), Path(folder, "export.jsonl"), Path(folder, "key.pem")
    pem.write_bytes(key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    with export.open("w") as file:
        file.writelines(row["line"] + "\n" for row in chain(key, entries))
    return export, pem


async def verify(bench):
    entries = bench.size(100_000, 20_000)
    with tempfile.TemporaryDirectory() as folder:
        export, pem = _export(folder, entries)
        ours, bare = [], []
        for _ in range(bench.size(2, 1)):
            ours.append(await timed(run(SAYSO, "audit", "verify", export, "--key", pem)) / 1000)
            bare.append(await timed(baseline("signatures", export, pem)) / 1000)
    return [Row(f"audit verify, {entries:,} entries", "s", ours, bare, 3)]


async def start(bench):
    rounds = range(bench.size(4, 2))
    with tempfile.TemporaryDirectory() as folder:
        export, pem = _export(folder, 3)
        commands = {
            "sayso --help": ["--help"],
            "policy check": ["policy", "check", "ls -la"],
            "audit verify FILE": ["audit", "verify", export, "--key", pem],
        }
        for command in (IMPORTING, *((SAYSO, *words) for words in commands.values())):
            await run(*command, env=OFFLINE)  # so that neither side is timed compiling
        imports = [await timed(run(*IMPORTING, env=OFFLINE)) for _ in rounds]
        return [
            Row(f"Start of {name}", "ms", [await timed(run(SAYSO, *words)) for _ in rounds], imports, 0.15)
            for name, words in commands.items()
        ]


async def start_to_healthy(bench):
    """The first start is left out: it compiles, and makes the database."""
    ours, imports = [], []
    async with bench.world(forked=False) as world:
        for _ in range(bench.size(5, 2)):
            await world.stop()
            imports.append(await timed(run(*IMPORTING, env=OFFLINE)))
            ours.append(await timed(world.start()))
    return [Row("Start to /healthz", "ms", ours, imports, 0.6)]
