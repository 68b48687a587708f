"""What a sandbox is given, and what it can reach. Every server is the test's own, on loopback.

A listed address, 127.0.0.1:PORT, needs no card. The name localhost:PORT is another host to the policy, so
it needs one, and it then works because the address that it leads to is listed.
"""

import pytest

from tests.end_to_end.guards import bash, configure_repo, curl, kinds, of_thread, results, site
from tests.world import FIX, PUBLISH, REQUESTER, call


@pytest.fixture
async def listed(world):
    async with site() as server:
        world.configure({"network": {"allow": [server.address]}})
        yield server


@pytest.fixture
async def unlisted():
    async with site() as server:
        yield server


def script(where):
    """Steps that reach a host in a way that the classifier cannot see."""
    return call("write", path="/tmp/get.sh", content=curl(where)), bash("sh /tmp/get.sh")


async def test_a_fix_that_installs_from_an_allowed_host_tests_and_publishes_takes_one_click(world, listed):
    listed.files["/checks.py"] = b"print('checked')\n"
    thread = await world.mention(
        "fix add",
        bash(f"curl -sS http://{listed.address}/checks.py -o /tmp/checks.py"),
        FIX,
        bash("python3 /tmp/checks.py && python3 -m unittest 2>&1 | tail -n 3"),
        PUBLISH,
        "Fixed.",
    )
    await thread.approve()
    await thread.reply()
    assert len(thread.cards) == len(world.repo.pulls) == 1
    assert "checked" in results(thread)[2]
    assert "OK" in results(thread)[2]
    assert [kind for kind, _ in kinds(await world.receipts(type="outcome"))] == [
        "commit",
        "push",
        "pull_request",
    ]


@pytest.mark.thorough
async def test_setup_has_its_own_network_and_the_sandbox_has_the_operators_mounts_and_variables(
    world, unlisted, tmp_path
):
    tmp_path.chmod(0o755)
    (tmp_path / "tool.txt").write_text("a toolchain\n")
    world.configure({"sandbox": {"mounts": [str(tmp_path)], "env": {"FLAVOUR": "plain"}}})
    configure_repo(world, setup=f"{curl(unlisted.address)}/deps > ~/deps", setup_network=[unlisted.address])
    thread = await world.mention(
        "look around",
        bash(f"cat ~/deps {tmp_path}/tool.txt; echo $FLAVOUR"),
        bash(f"python3 -c \"open('{tmp_path}/tool.txt', 'w')\""),
        *script(f"{unlisted.address}/later"),
        "Looked.",
    )
    await thread.reply()
    given, written, _, later = results(thread)
    assert given == "served /deps\na toolchain\nplain"
    assert "Read-only file system" in written
    assert f"Blocked connection to {unlisted.address}" in later
    assert unlisted.paths == ["/deps"]


async def test_a_host_opens_only_for_what_was_approved_and_each_use_has_a_receipt(world, listed, unlisted):
    write_script, run_script = script(f"{listed.name}/script")
    request = call("request_network", host=f"http://{listed.name}/any", reason="To fetch a fixture.")

    direct = await world.mention("one card", bash(curl(f"{listed.name}/card")), write_script, run_script)
    card = await direct.card()
    assert "command, network" in card.content
    assert listed.paths == []
    await direct.click(card, "approve")
    await direct.reply()
    fetched, _, afterwards = results(direct)
    assert fetched == "served /card"
    assert f"Blocked connection to {listed.name}" in afterwards
    assert "request_network" in afterwards

    once = await world.mention("one command", write_script, request, run_script, run_script)
    card = await once.approve()
    await once.reply()
    assert ["served" in result for result in results(once)[2:]] == [True, False]
    assert "To fetch a fixture." in card.content
    await once.shows("network: done", card)

    run = await world.mention("the whole run", write_script, request, run_script, run_script)
    await run.click(await run.card(), "approve_run")
    await run.reply()
    await run.mention("a later run", run_script, request)
    unused = await run.approve()
    await run.reply()
    assert ["served" in result for result in results(run)[2:5]] == [True, True, False]
    await run.shows("ended before it was used", unused)
    await run.mention("after the unused one", run_script)
    await run.reply()
    assert listed.paths == ["/card", "/script", "/script", "/script"]

    outcomes = await world.receipts(type="outcome", kind="network")
    assert [len(of_thread(outcomes, thread)) for thread in (direct, once, run)] == [1, 1, 3]
    assert [entry["evidence"].get("connections") for entry in outcomes] == [*[{listed.name: 1}] * 4, None]
    assert all(entry["authority"]["approvers"] == [REQUESTER] for entry in outcomes)

    private = await world.mention(
        "private addresses",
        call("request_network", host=unlisted.address, reason="Curious."),
        call("request_network", host="*.example.com", reason="Curious."),
        bash(curl(unlisted.name)),
    )
    await private.approve()
    await private.reply()
    address, wildcard, name = results(private)
    assert "no approval can open" in address
    assert "is a wildcard" in wildcard
    assert "is a private or local address" in name
    assert "Only an operator can" in name
    assert (len(private.cards), unlisted.paths) == (1, [])
