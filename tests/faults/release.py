"""What a release leaves for all later ones to open: `python -m tests.faults.release` makes it.

In tests/fixtures/release-VERSION: the database, in which a publish card waits; the public key and an export;
and what Slack and GitHub held at the time. The private key is a sample, derived from a phrase.
"""

import asyncio
import gzip
import hashlib
import json
import sys
from importlib.metadata import version
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bot.demo.standins.slack.records import Message
from tests.faults.databases import query
from tests.world import FIX, PUBLISH, Thread, World, call

FIXTURES = Path(__file__).parents[1] / "fixtures"
MESSAGE_FIELDS = ("channel", "ts", "user", "text", "thread_ts", "blocks", "metadata", "bot_id")


def sample_key():
    key = Ed25519PrivateKey.from_private_bytes(
        hashlib.sha256(b"the sample key of the release fixtures").digest()
    )
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*form)


def make_home(world):
    world.home.mkdir(mode=0o700)
    (world.home / "signing-key.pem").write_bytes(sample_key())


async def make(folder):
    async with World(start=False) as world:
        make_home(world)
        await world.start()
        thread = await world.mention("fix add", call("bash", command="sudo -n true"), FIX, PUBLISH)
        await thread.approve()
        await thread.card()
        await world.stop()
        query(world, "UPDATE cards SET remind_at = NULL, expires_at = 1e11")  # it must outlive every release
        # Not `sayso backup`: that marks its copy, so that a bot started on it retires every card.
        query(world, f"VACUUM INTO '{world.folder}/copy.db'")
        database = (world.folder / "copy.db").read_bytes()
        for path in (world.folder.name, str(FIXTURES.parents[1]), sys.prefix):
            assert path.encode() not in database, f"The database names {path}."

        folder.mkdir(parents=True)
        (folder / "sayso.db.gz").write_bytes(gzip.compress(database, mtime=0))
        (folder / "public-key.pem").write_text((await world.sayso("audit", "key")).stdout)
        (folder / "export.jsonl").write_text((await world.sayso("audit", "export")).stdout)
        messages = [{name: getattr(each, name) for name in MESSAGE_FIELDS} for each in thread.messages]
        (folder / "slack.json").write_text(json.dumps(messages, indent=1) + "\n")
        await world.repo.git("bundle", "create", str(folder / "github.bundle"), "main")


async def lay_out(folder, world):
    """Puts a world that has not started back to where that release left it. Returns the thread."""
    make_home(world)
    (world.home / "sayso.db").write_bytes(gzip.decompress((folder / "sayso.db.gz").read_bytes()))
    await world.repo.git("fetch", "--quiet", str(folder / "github.bundle"), "+main:main")
    messages = [
        Message(**fields, unfurls=False) for fields in json.loads((folder / "slack.json").read_text())
    ]
    for message in messages:
        world.slack.store(message)
    return Thread(world, messages[0])


if __name__ == "__main__":
    target = FIXTURES / f"release-{version('sayso')}"
    if target.exists():
        sys.exit(f"{target} exists. A released fixture is never changed; delete it only if it is unreleased.")
    asyncio.run(make(target))
    print(f"Made {target}.")
