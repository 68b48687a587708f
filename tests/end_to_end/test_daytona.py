"""The main job on Daytona's real SDK. The containment probe is aimed at the stand-in's own loopback port."""

import pytest

from tests.standins.daytona import DaytonaStandIn
from tests.world import FIX, PUBLISH, RUN_TESTS, call

CONFIG = 'sandbox.daytona.snapshot = "sample-snapshot"\nlimits.idle_sleep = "1s"'


@pytest.fixture
async def daytona():
    async with DaytonaStandIn() as daytona:
        yield daytona


@pytest.fixture
async def world(daytona, make_world):
    assert daytona.env["DAYTONA_NETWORK_PROBE"] == f"127.0.0.1:{daytona.port}"
    return await make_world(config=CONFIG, env={"SAYSO_SANDBOX": "daytona", **daytona.env})


def changes(daytona, name):
    return [change.action for change in daytona.ledger if change.name == name]


def sandbox_receipts(entries, type="outcome"):
    return [
        (entry["action"]["change"], entry["action"]["name"], entry.get("status"))
        for entry in entries
        if (entry["type"], entry.get("kind")) == (type, "sandbox")
    ]


@pytest.mark.thorough
async def test_the_main_job_and_a_sandboxs_whole_life(world, daytona):
    # Contained, so code runs without a question, and publishing takes the one click.
    leave = call("bash", command="echo kept > /tmp/scratch")
    thread = await world.mention("fix add", FIX, leave, RUN_TESTS, PUBLISH, "Fixed.")
    card = await thread.card()
    assert "+    return a + b" in card.content and world.github.writes == []
    assert "OK" in world.model.requests[-1].last.text
    (name,) = daytona.states
    asked = daytona.ledger[0].body
    assert (asked["snapshot"], asked["networkBlockAll"]) == ("sample-snapshot", True)
    await thread.click(card, "approve")
    assert "Fixed." in (await thread.reply()).content
    assert [pull.title for pull in world.repo.pulls] == ["Fix add"]

    # Sleep is stop, and wake is start: /tmp is in no checkpoint, so this is the same disk.
    await world.until(lambda: daytona.states == {name: "stopped"}, "the sandbox to stop")
    asleep = changes(daytona, name)
    assert (asleep[0], asleep[-1]) == ("create", "stop")

    def look(request):  # shortens the retention only once the sandbox is awake
        world.configure('retention.workspaces = "2s"')
        return call("bash", command="cat /tmp/scratch calc.py")

    await thread.mention("look again", look, "Still there.")
    await thread.reply()
    assert "kept\ndef add(a, b):\n    return a + b" in world.model.requests[-1].last.text
    await world.until(lambda: not daytona.states, "the sandbox to be deleted")
    assert changes(daytona, name) == [*asleep, "start", "stop", "delete"]

    # A tier that accepts the block and ignores it gets the strict preset, in which running code asks.
    world.configure('retention.workspaces = "1d"')
    daytona.honours_block_all = False
    other = await world.mention("run the tests", RUN_TESTS, "They fail.")
    command = await other.card()
    assert "python3 -m unittest" in command.content
    await other.click(command, "approve")
    await other.reply()
    assert "FAILED" in world.model.requests[-1].last.text

    entries = await world.receipts()
    (open_one,) = daytona.states
    made = [("create", name), ("delete", name), ("create", open_one)]
    assert [(c.action, c.name) for c in daytona.ledger if c.action in ("create", "delete")] == made
    assert [entry[:2] for entry in sandbox_receipts(entries, "intent")] == made
    assert sandbox_receipts(entries) == [(*change, "succeeded") for change in made]
    started = [entry["enabled"] for entry in entries if "enabled" in entry]
    assert [(run["sandbox"], run["contained"], run["preset"]) for run in started] == [
        ("daytona", True, "balanced"),
        ("daytona", True, "balanced"),
        ("daytona", False, "strict"),
    ]
    assert daytona.api_key not in f"{world.log}{thread.text}{entries}{world.model.requests[-1].text}"


@pytest.mark.thorough
async def test_a_sandbox_that_daytona_refuses_stops_or_loses_does_not_end_the_thread(world, daytona):
    world.configure('limits.idle_sleep = "1h"')
    daytona.snapshots = ()
    thread = await world.mention("fix add", FIX, "Fixed.")
    await thread.shows("Snapshot sample-snapshot not found")
    await thread.reply()

    daytona.snapshots = ("sample-snapshot",)
    await thread.mention("try again", FIX, "Fixed.")
    await thread.reply()
    (name,) = daytona.states
    for number, mishap in enumerate((daytona.auto_stop, daytona.remove)):
        await mishap(name)
        await thread.mention(f"show it, time {number}", call("read", path="calc.py"), "Shown.")
        assert "Shown." in (await thread.reply()).content
        assert "return a + b" in world.model.requests[-1].last.text
    assert thread.text.count("The sandbox was lost") == 1
    outcomes = [(change, status) for change, _, status in sandbox_receipts(await world.receipts())]
    assert outcomes == [("create", "failed"), ("create", "succeeded"), ("create", "succeeded")]


@pytest.mark.thorough
async def test_a_recipe_runs_in_each_cloud_sandbox_and_the_checks_get_one_of_their_own(world, daytona):
    world.configure('limits.idle_sleep = "1h"')
    recipe = call(
        "prepare", setup="mkdir -p .venv && echo ready > .venv/mark", checks=["grep ready .venv/mark"]
    )
    thread = await world.mention(
        "fix add", recipe, call("bash", command="echo mine > .venv/mark"), FIX, PUBLISH, "Fixed."
    )
    await thread.approve()
    await thread.approve()
    await thread.reply()
    (decision,) = await world.receipts(type="decision", kind="push")
    assert [check["exit_code"] for check in decision["shown"]["checks"]] == [0]
    made = [(change, status) for change, _, status in sandbox_receipts(await world.receipts())]
    assert made == [("create", "succeeded"), ("create", "succeeded"), ("delete", "succeeded")]
    assert len(daytona.states) == 1
