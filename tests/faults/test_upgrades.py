"""What earlier releases wrote still works, and the migrations build exactly the tables that the code uses."""

import json

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from bot.store import database_url
from bot.store.migrations import upgrade
from bot.store.tables import Base
from tests.faults.release import FIXTURES, lay_out

RELEASES = sorted(FIXTURES.glob("release-*"))


def test_there_is_a_release_to_upgrade_from():
    assert RELEASES


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
async def test_a_card_that_an_earlier_release_posted_works_and_its_chain_goes_on(release, make_world):
    world = await make_world(start=False)
    thread = await lay_out(release, world)
    export = [json.loads(line) for line in (release / "export.jsonl").read_text().splitlines()]
    key = ("--key", release / "public-key.pem")
    assert (await world.sayso("audit", "verify", release / "export.jsonl", *key)).returncode == 0

    world.model.script = lambda request: "Carried on."
    await world.start()
    await thread.click(card := thread.cards[-1], "approve")

    assert "Carried on." in (await thread.reply()).content
    await thread.decided(card)
    assert b"a + b" in await world.repo.read("calc.py", world.repo.pulls[0].head)
    assert "fix add" in world.model.requests[-1].text
    entries = await world.receipts()
    assert entries[: len(export)] == export and len(entries) > len(export)
    assert (await world.sayso("audit", "verify", *key, "--head", export[-1]["hash"])).returncode == 0


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_the_migrations_match_the_tables(backend, tmp_path, request):
    url = request.getfixturevalue("postgres_url") if backend == "postgres" else None
    engine = create_engine(database_url(tmp_path, url))
    with engine.begin() as connection:
        upgrade(connection)
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        differences = compare_metadata(context, Base.metadata)
    engine.dispose()
    assert differences == []
