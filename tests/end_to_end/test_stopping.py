"""Stop, Deny and a change of mind, and carrying on after them."""

import asyncio
import secrets

import pytest

from tests.changing import of_each_process
from tests.faults.databases import query
from tests.world import BYSTANDER, COLLEAGUE, FIX, NO_REPO_CHANNEL, REPO, REQUESTER, Call, Reply, call


def unique_sleep():
    return f"600.{secrets.randbelow(10**9):09}"


def sleepers(seconds):
    """How many `sleep` processes have this argument."""
    return list(of_each_process("cmdline").values()).count(f"sleep\0{seconds}\0".encode())


async def test_stop_kills_the_command_with_its_children_and_the_thread_can_carry_on(world):
    seconds = unique_sleep()
    waiting = Call("bash", {"command": f"sleep {seconds} & sleep {seconds}", "timeout": 900})
    thread = await world.mention("wait", FIX, Reply(calls=[waiting, Call("bash", {"command": "touch late"})]))
    await world.until(lambda: sleepers(seconds) == 2, "the command to start")
    await thread.mention("stop", user=BYSTANDER)
    assert "Only the person who asked" in (await thread.private(BYSTANDER)).content
    beside = await world.mention("stop")
    assert "You have a run in" in (await beside.reply()).content

    await thread.mention("a queued task", "Never said.", user=COLLEAGUE)
    await thread.mention("stop", user=COLLEAGUE)
    assert (await thread.reply()).content == f"Stopped by <@{COLLEAGUE}> before it started."
    assert sleepers(seconds) == 2

    await thread.mention("Stop, please!")
    reply = await thread.reply()
    assert f"Stopped by <@{REQUESTER}>" in reply.content
    assert "Not published: 1 file" in reply.content
    await world.until(lambda: not sleepers(seconds), "the command to die")
    await thread.shows("Stopped after", await thread.progress())

    await thread.mention("carry on", call("bash", command="git status --short"), "Carried on.")
    assert "Carried on." in (await thread.reply()).content
    request = world.model.requests[-1]
    _, killed, skipped, status = [seen.text for seen in request.messages if seen.role == "tool"]
    assert "killed" in killed
    assert "Not run" in skipped
    assert status == " M calc.py"
    assert "Someone stopped the last run" in request.text
    assert world.model.rejected == []


async def test_deny_stop_and_a_new_instruction_each_retire_a_card_and_leave_every_call_answered(world):
    danger = Reply(calls=[Call("bash", {"command": "rm -rf .git"}), Call("read", {"path": "calc.py"})])
    thread = await world.mention("clean up", danger, "I left it.")
    await thread.click(await thread.card(), "deny")
    assert "I left it." in (await thread.reply()).content
    denied, read = world.model.requests[-1].results
    assert "denied" in denied
    assert "def add" in read

    await thread.mention("carry on", danger)
    card = await thread.card()
    await thread.mention("no, try another way", danger)
    await thread.shows("by a new instruction", card)
    card = await thread.card()
    await thread.click(thread.posts("progress")[-1], "stop")
    assert "Stopped by" in (await thread.reply()).content
    await thread.shows("stopped the run", card)
    assert card.buttons == {}

    async def never(_):
        await asyncio.Event().wait()

    calls = len(world.model.requests)
    await thread.mention("think hard", never)
    await world.until(lambda: len(world.model.requests) > calls, "the model call")
    await thread.mention("stop")
    assert "Stopped by" in (await thread.reply()).content

    await thread.mention("just fix it", FIX, "Fixed.")
    await thread.click(await thread.reply(), "publish")
    await thread.card()
    await thread.mention("stop")
    reply = await thread.reply()
    assert "Stopped by" in reply.content
    assert "publish" in reply.buttons
    assert world.model.rejected == []
    assert await world.receipts(type="intent") == []


SETUP = unique_sleep()


@pytest.mark.world(
    config={
        "repos": {REPO: {"setup": f"sleep {SETUP}", "approvers": ["S0GONE"]}},
        "limits": {"max_concurrent_runs": 1},
    }
)
@pytest.mark.thorough
async def test_stop_works_during_setup_and_while_waiting_for_a_free_place(world):
    thread = await world.mention("fix add")
    await world.until(lambda: sleepers(SETUP), "setup to start")
    await world.add_repository("acme/lib")
    waiting = await world.mention("acme/lib: explain add", channel=NO_REPO_CHANNEL)
    await waiting.shows("in the queue")
    for each in (waiting, thread):
        await each.mention("stop")
        assert (await each.reply()).content == f"Stopped by <@{REQUESTER}> before it started."
    await world.until(lambda: not sleepers(SETUP), "setup to die")
    assert world.model.requests == []

    await waiting.mention("carry on", "It subtracts.")
    assert "No unpublished changes in acme/lib" in (await waiting.reply()).content
    assert "explain add" in world.model.requests[-1].prompt


@pytest.mark.thorough
async def test_stop_during_the_publish_buttons_push_says_who_stopped_it_and_what_was_done(world):
    thread = await world.mention("fix add", FIX, "Fixed.")
    await thread.click(await thread.reply(), "publish")
    push = world.faults.hold("git push")
    await thread.approve()
    await push.reached()
    await thread.mention("stop")
    await world.until(lambda: query(world, "SELECT 1 FROM runs WHERE ending = 'stopped'"), "Stop")
    push.release()

    told = (await thread.reply()).content
    assert "Pushed to" in told and f"Stopped by <@{REQUESTER}>" in told
    await thread.shows("Stopped after")
    assert world.repo.pulls == []
