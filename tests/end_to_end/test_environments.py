"""A repository with no section in sayso.toml, from its first fix to its cached environment."""

import asyncio
import shutil
from pathlib import Path

import pytest
from aiohttp import web

from tests.end_to_end.guards import bash, configure_repo, curl, results, site, write
from tests.standins.registry import TOKEN, PackageRegistry
from tests.world import BYSTANDER, FILES, FIX, PUBLISH, call

PREPARE = call("prepare")
# Set-up with no package manager. Each run leaves a line of its own, and what the input said.
SETUP = 'mkdir -p deps && cp deps.txt deps/ && echo "$RANDOM$RANDOM" >> deps/runs && echo tool > ~/tool'
WITH_DEPS = FILES | {".gitignore": "__pycache__/\ndeps/\n", "deps.txt": "one\n"}


@pytest.fixture
async def registry():
    async with PackageRegistry() as registry:
        yield registry


def told(thread):
    """All that the model has read in one thread."""
    words = thread.root.text.partition("> ")[2]
    request = next(r for r in reversed(thread.world.model.requests) if f">{words}</request>" in r.text)
    return f"{request.system}\n{request.text}"


async def ask(world, text, *steps, **options):
    thread = await world.mention(text, *steps, "Done.", **options)
    assert "Done." in (await thread.reply()).content
    return thread


async def follow_up(thread, text, *steps):
    await thread.mention(text, *steps, "Done.")
    assert "Done." in (await thread.reply()).content
    return results(thread)[-1]


@pytest.mark.skipif(not shutil.which("npm", path="/usr/bin:/usr/local/bin"), reason="the system has no npm")
async def test_the_first_fix_takes_two_clicks_and_every_later_one_takes_one(make_world, registry):
    registry.add_npm_package("expect", "1.0.0", "module.exports = (a, b) => process.exit(a === b ? 0 : 1)")
    files = {
        "package.json": '{"scripts": {"test": "node test.js"}, "devDependencies": {"expect": "1.0.0"}}',
        "add.js": "module.exports = (a, b) => a - b\n",
        "test.js": "require('expect')(require('./add')(2, 3), 5)\n",
    }
    corp = {"kind": "node", "url": f"{registry.url}/npm", "token": "${CORP_TOKEN}"}
    world = await make_world(files=files, config={"registries": {"corp": corp}}, env={"CORP_TOKEN": TOKEN})
    steps = (
        call("edit", path="add.js", old_string="a - b", new_string="a + b"),
        bash("node test.js"),
        PUBLISH,
    )

    first = await world.mention("fix add", PREPARE, *steps, "Fixed.")
    card = await first.card()
    assert (
        "npm install" in card.content and "registry.npmjs.org" in card.content and "npm test" in card.content
    )
    assert "It uses npm" in told(first) and registry.url in told(first) and registry.requests == []
    await first.click(card, "approve")
    await first.approve()
    await first.reply()
    assert "set-up worked" in results(first)[0] and "Exit code" not in results(first)[2]

    second = await world.mention("fix it again", PREPARE, *steps, "Fixed.")
    await second.approve()
    await second.reply()
    assert "Exit code" not in results(second)[2]
    assert (len(first.cards), len(second.cards), len(world.repo.pulls), len(registry.downloads)) == (
        2,
        1,
        2,
        1,
    )
    outcomes = await world.receipts(type="outcome", kind="environment")
    assert [entry["status"] for entry in outcomes] == ["succeeded"]


@pytest.mark.thorough
@pytest.mark.world(files=WITH_DEPS)
async def test_a_failed_recipe_is_bettered_and_a_forgotten_one_needs_a_card_again(world):
    bad = call("prepare", setup="echo 'no such library' >&2; exit 3")
    good = call("prepare", setup=f"{SETUP} && touch not-ignored")
    refused = [
        PREPARE,
        call("prepare", setup="true", hosts=["10.0.0.1"]),
        call("prepare", checks=[*map(str, range(21))]),
    ]
    thread = await world.mention("set up", *refused, bad, good, bash("cat deps/deps.txt ~/tool; ls"), "Done.")
    await thread.approve()
    assert "replaces" in (await thread.approve()).content
    await thread.reply()
    nothing, private, too_many, failed, worked, seen = results(thread)
    assert "No package manager" in nothing and "no approval can open" in private and "at most 20" in too_many
    assert "exit code 3" in failed and "no such library" in failed and "better recipe" in failed
    assert "not-ignored" in worked and seen.startswith("one\ntool") and "not-ignored" not in seen

    await thread.mention("forget environment", user=BYSTANDER)
    assert "write" in (await thread.reply()).content
    elsewhere = await world.mention("forget environment")
    assert "forgotten" in (await elsewhere.reply()).content
    await thread.mention("forget environment")
    assert "No environment is remembered" in (await thread.reply()).content
    later = await world.mention("set up again", bash("ls deps"), good, "Done.")
    await later.click(await later.card(), "deny")
    await later.reply()
    assert "No such file" in results(later)[0] and "denied" in results(later)[1]
    changes = [e["action"]["change"] for e in await world.receipts(type="intent", kind="environment")]
    assert changes == ["approve", "approve", "withdraw"]


@pytest.mark.thorough
@pytest.mark.world(files=WITH_DEPS)
async def test_one_build_serves_many_threads_and_follows_its_inputs(world, registry):
    release = asyncio.Event()

    async def held(request):
        await release.wait()
        return web.Response()

    registry.pages["/simple/wait/"] = held
    world.configure(
        {"registries": {"corp": {"kind": "python", "url": f"{registry.url}/simple", "token": TOKEN}}}
    )
    configure_repo(world, setup=f"curl -sf {registry.url}/simple/wait/ && {SETUP}", setup_inputs=["deps.txt"])
    look = bash("cat deps/deps.txt deps/runs")
    waiting = [await world.mention(f"look {number}", look, "Done.") for number in (1, 2)]
    reader = await ask(world, "only read", call("read", path="deps.txt"))
    await world.until(lambda: registry.requests, "set-up to begin")
    assert "one" in results(reader)[0] and not any(thread.replies for thread in waiting)
    release.set()
    for thread in waiting:
        await thread.reply()
    (seen,) = {results(thread)[0] for thread in waiting}
    assert len(seen.split()) == 2 and len(registry.requests) == 1 and "set-up worked" in told(waiting[0])

    await world.repo.commit({"README.md": "No input changes.\n"})
    assert results(await ask(world, "look 3", look)) == [seen]

    await world.repo.commit({"deps.txt": "branch\n"}, branch="other")
    on_branch = results(await ask(world, "look 4 base:other", look))[0].split()
    assert on_branch[:2] == ["branch", seen.split()[1]] and len(on_branch) == 3

    await world.repo.commit({"deps.txt": "two\n"})
    updated = results(await ask(world, "look 5", look))[0].split()
    assert (
        updated[:2] == ["two", seen.split()[1]] and len(updated) == 3
    )  # brought up to date, from the default's
    assert (await follow_up(waiting[0], "sync and look", call("sync"), look)).split() == updated

    edited = await follow_up(waiting[1], "add a dependency", write("deps.txt", "mine\n"), PREPARE, look)
    assert edited.startswith("mine") and not waiting[1].cards
    assert results(await ask(world, "look 6", look))[0].split() == updated
    world.configure({"policy": {"preset": "strict"}})
    assert "run the install as a command" in await follow_up(waiting[1], "now under strict", PREPARE)


@pytest.mark.thorough
@pytest.mark.world(files=WITH_DEPS)
async def test_a_shutdown_ends_a_build_cleanly_and_the_next_start_finishes_it(world):
    async with site() as server:
        wait = f"until {curl(server.address)}/gate | grep open; do sleep 0.2; done"
        configure_repo(world, setup=f"{wait}; {SETUP}", setup_inputs=[], setup_network=[server.address])
        thread = await world.mention("look", bash("cat deps/deps.txt"), "Done.")
        await world.until(lambda: server.paths, "set-up to begin")
        await world.stop()
        assert "unhandled exception" not in world.log
        server.files["/gate"] = b"open"
        await world.start()
        await thread.reply()
    assert results(thread) == ["one"] and "failed" not in thread.text


@pytest.mark.thorough
@pytest.mark.world(files=WITH_DEPS, config={"retention": {"workflows": "1s"}})
async def test_an_unused_cache_is_deleted_unless_a_sandbox_is_based_on_it(world):
    def entries():
        return len(list((world.home / "environments").glob("*/*-shared")))

    configure_repo(world, setup=SETUP, setup_inputs=["deps.txt"])
    await ask(world, "build the first", bash("true"))
    based = await ask(world, "start from the first", bash("true"))
    await world.repo.commit({"deps.txt": "two\n"})
    await ask(world, "build the second", bash("true"))
    assert entries() == 2
    world.configure({"retention": {"environments": "1s"}})
    await world.until(lambda: entries() == 1, "the unused entry to be deleted")
    assert await follow_up(based, "look again", bash("cat deps/deps.txt")) == "one"


@pytest.mark.thorough
async def test_services_start_at_each_wake_and_the_model_hears_what_ended(world, tmp_path):
    configure_repo(world, start="echo started >> /tmp/starts; sleep 7001 &")
    count = "wc -l < /tmp/starts; pgrep -c -f '^sleep 700[123]'"
    thread = await ask(world, "serve", bash("sleep 7002 &"), call("processes"), bash(count))
    _, listed, counted = results(thread)
    assert "sleep 7001 (from the recipe's `start`)" in listed and counted == "1\n2"

    tmp_path.chmod(0o755)
    (tmp_path / "tool").write_text("mounted")
    world.configure({"sandbox": {"mounts": [str(tmp_path)], "env": {"PATH": "/opt/x/bin:$PATH"}}})
    use_mount = bash(f"python -c 'print(open(\"{tmp_path}/tool\").read())'")
    assert "No such file" in await follow_up(thread, "try the mount", use_mount)
    assert "Say `restart`" in thread.text
    await thread.mention("restart")
    assert "restarted" in (await thread.reply()).content
    assert await follow_up(thread, "try again", use_mount) == "mounted"
    assert "ended these background processes: `sleep 7002`." in told(thread)
    world.configure({"sandbox": {"env": {"FLAVOUR": "new"}}})
    assert await follow_up(thread, "and with nothing in the background", bash("echo $FLAVOUR")) == "new"

    pid = int(await follow_up(thread, "one more", bash("sleep 7002 & echo $!")))
    assert "Ended" in await follow_up(
        thread, "end it", call("processes", stop=[99999]), call("processes", stop=[pid])
    )
    assert "No background process has the id 99999" in results(thread)[-2]

    world.configure({"limits": {"idle_sleep": "1s"}})
    await thread.mention("wait at a card", bash("sleep 7003 &"), bash(f"rm -rf docs; {count}"), "Done.")
    card = await thread.card()
    await world.until(lambda: not list(world.home.glob("workspaces/*/sayso-disk/provided")), "it to sleep")
    await thread.click(card, "approve")
    await thread.reply()
    assert results(thread)[-1] == "4\n1"
    assert "went to sleep, which ended these background processes: `sleep 7003`." in told(thread)

    configure_repo(world, start="echo 'port in use'; exit 4")
    await follow_up(thread, "with a broken start", bash("true"))
    assert "`start` failed with exit code 4" in thread.text and "port in use" in told(thread)


@pytest.mark.thorough
async def test_a_port_of_the_host_is_explained_with_no_card(world):
    async with site() as server:
        thread = await ask(
            world, "call it", bash(f"curl -s http://{server.name}/"), bash(curl(server.address))
        )
    assert all("no approval can open" in result.lower() for result in results(thread))
    assert "request_network" not in results(thread)[1] and (thread.cards, server.paths) == ([], [])


@pytest.mark.thorough
async def test_postgres_runs_in_each_thread_and_for_the_checks_with_its_own_data(world):
    if not (folders := sorted(Path("/usr/lib/postgresql").glob("*/bin"))):
        pytest.skip("the system has no Postgres server")
    psql = f"{folders[-1]}/psql -h localhost -d postgres -Atc"
    configure_repo(
        world,
        setup=f"{folders[-1]}/initdb --auth=trust ~/db",
        setup_inputs=[],
        start=f"rm -f ~/db/postmaster.pid; {folders[-1]}/pg_ctl start -D ~/db -o '-k /tmp'",
        checks=[f"{psql} 'create table t ()'"],
    )
    create = bash(f"{psql} 'create table t ()'")
    first = await ask(world, "make a table", create)
    await world.restart(kill=True)
    assert "already exists" in await follow_up(first, "after a crash", create)
    second = await world.mention("make it too", create, FIX, PUBLISH, "Done.")
    await second.approve()
    await second.reply()
    assert results(first)[0] == results(second)[0] == "CREATE TABLE"
    (decision, *_) = await world.receipts(type="decision", kind="push")
    assert [check["exit_code"] for check in decision["shown"]["checks"]] == [0]
    world.excuse_live_tokens()
