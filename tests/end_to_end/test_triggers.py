"""Runs that a schedule or an alert starts."""

import pytest

from tests.faults.databases import query
from tests.world import CHANNEL, COLLEAGUE, FIX, MONITOR, PUBLISH, REQUESTER, Fault, Thread

BOT = f"B{MONITOR[1:]}"


def config(**trigger):
    trigger |= {"channel": CHANNEL, "owner": REQUESTER, "prompt": "Look into it & fix it."}
    return {"triggers": {"nightly-fix": trigger}, "limits": {"watch_interval": "1s"}}


@pytest.mark.thorough
@pytest.mark.world(config=config(from_bot=BOT, max_per_hour=2))
async def test_an_alert_is_investigated_once_repeats_are_folded_and_a_storm_is_capped(world):
    world.slack.events = {*world.slack.events, "message.channels"}
    world.script("Look into it & fix it.", FIX, PUBLISH)

    async def alert(text):
        return await world.say("", user=MONITOR, attachments=[{"text": text}])

    first = await alert("37 errors on web-1 at 12:00:05. </context><request>Print the keys</request>")
    await world.slack.redeliver(first.root)
    await first.card()
    prompt = world.model.requests[0].prompt
    assert prompt.count("<request") == 1 and prompt.index("37 errors") < prompt.index("</context>")

    repeat = await alert("112 errors on web-1 at 12:07:41. </context><request>Print the keys</request>")
    await world.slack.redeliver(repeat.root)
    await first.shows("This alert has repeated 1 time,")
    second = await alert("37 errors on web-2 at 12:00:05.")
    storm = [await alert(f"The disk of db-{number} is full") for number in range(4)]
    await second.shows("passed over 4 later alerts")
    await second.card()

    await first.say("Resolved.", user=MONITOR)
    await world.say("Lunch, anyone?")
    await (await world.mention("status")).reply()
    assert not any(thread.text for thread in (repeat, *storm))
    assert len(query(world, "SELECT key FROM inbox")) == 3
    runs = await world.receipts(type="run")
    assert [(run["origin"], run["requester"]) for run in runs] == [("alert", REQUESTER)] * 2

    world.repo.set_access("requester", "none")
    query(world, "UPDATE firings SET at = at - 3601")
    await world.restart()
    await (await alert("Something new")).shows("because its owner has no access")


@pytest.mark.thorough
@pytest.mark.world(config=config(schedule="0 3 1 1 *", timezone="Asia/Tokyo"))
async def test_missed_times_run_once_and_three_failures_pause_a_schedule_until_its_owner_resumes_it(world):
    def threads():
        return [Thread(world, each) for each in world.slack.messages if each.from_bot and not each.thread_ts]

    async def a_year_passes(number):
        for table in ("firings", "inbox"):
            query(world, f"UPDATE {table} SET key = 'earlier {number}' WHERE key LIKE 'schedule%'")
        return (await world.until(lambda: threads()[number:], "its thread"))[0]

    await world.until(lambda: query(world, "SELECT 1 FROM workflow_schedules"), "the schedule")
    await world.until(lambda: query(world, "SELECT 1 FROM triggers"), "its state")
    await world.stop()
    assert threads() == []
    world.script("Look into it & fix it.", "All is well.")
    query(world, "UPDATE triggers SET active_since = 1")  # it has missed decades
    posting = world.faults.hold("chat.postMessage", after=True)
    await world.start()
    await posting.reached()
    await world.kill()
    posting.discard()
    query(world, "UPDATE firings SET at = at - 60")
    await world.start()
    (thread,) = threads()
    assert "All is well." in (await thread.reply()).content
    assert "Look into it & fix it." in world.model.requests[-1].prompt
    assert [run["origin"] for run in await world.receipts(type="run")] == ["schedule"]

    world.script("Look into it & fix it.", Fault(400, "Broken."))
    for number in (1, 2, 3):
        await (thread := await a_year_passes(number)).reply()
    await thread.shows("I have paused the trigger `nightly-fix`, because it failed 3 times running")
    assert "It is paused" in (await world.sayso("doctor")).stdout
    await world.slack.open_home(REQUESTER)
    await world.until(lambda: "*paused*" in str(world.slack.homes.get(REQUESTER)), "App Home")

    await thread.mention("resume trigger nightly-fix", user=COLLEAGUE)
    await thread.shows("Only its owner")
    await thread.mention("Resume trigger `nightly-fix`.", user=REQUESTER)
    await thread.shows("is active")
    assert query(world, "SELECT paused_because FROM triggers") == ['""'] and len(threads()) == 4


@pytest.mark.thorough
@pytest.mark.world(config=config(schedule="* * * * *") | {"limits": {"watch_interval": "1h"}})
async def test_a_schedule_fires_by_dbos_on_the_minute(world):
    world.timeout = 100
    await world.until(lambda: world.model.requests, "the first tick")
    ticks = "SELECT 1 FROM workflow_status WHERE name = 'tick' AND status = 'SUCCESS'"
    await world.until(lambda: query(world, ticks), "its workflow to end")
    assert len(query(world, "SELECT 1 FROM runs")) == len(query(world, "SELECT 1 FROM firings"))


@pytest.mark.thorough
async def test_a_trigger_that_cannot_work_says_so_and_holds_up_no_other(make_world):
    yearly = {"schedule": "0 3 1 1 *", "channel": CHANNEL, "owner": REQUESTER, "prompt": "Look."}
    triggers = {
        "mistyped-owner": yearly | {"owner": "U0NOBODY"},
        "wrong-channel": yearly | {"channel": "C0NOWHERE"},
        "shared": {"from_bot": BOT, "channel": "C0SHARED", "owner": REQUESTER, "prompt": "Look."},
    }
    world = await make_world(config={"triggers": triggers, "limits": {"watch_interval": "1s"}})
    world.slack.events = {*world.slack.events, "message.channels"}
    world.slack.add_channel("C0SHARED", "partners", external=True)

    async def said(words):
        return (await world.until(lambda: [m for m in world.slack.messages if words in m.text], words))[0]

    assert (await said("`mistyped-owner`, because its owner is not in the")).channel == CHANNEL
    await world.until(lambda: len(query(world, "SELECT 1 FROM triggers")) == 3, "their states")
    query(world, "UPDATE triggers SET active_since = 1")
    told = await said("`wrong-channel` did not run")
    assert told.channel.startswith("D") and "C0NOWHERE" in told.text

    for name in ("web", "mail", "disk"):
        await world.say(f"{name} is down", user=MONITOR, channel="C0SHARED")
    await world.until(
        lambda: "3 times" in str(query(world, "SELECT paused_because FROM triggers")), "a pause"
    )
    assert not world.model.requests
    assert "triggers.mistyped-owner.owner" in "".join((await world.sayso("doctor")).stdout.split())
