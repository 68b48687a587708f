"""Interrupting, archiving and cancelling a `CoderAgent`, at any point of its run."""

import asyncio
from contextlib import aclosing
from itertools import starmap

import pytest

from agent.base import Done
from agent.coder import ChatError, Coder, Workspace
from agent.events import TextDelta
from agent.messages import UserMessage
from agent.remote import CoderAgent, TurnTimeout
from tests.agent.remote.chatting import Count, hang, notifying, until
from tests.standins.coder import Step


def hold(coder, ending, at="before_response"):
    """Keeps a request back. Gives two events: it has come, and it may go."""
    came, go = asyncio.Event(), asyncio.Event()

    async def keep(request):
        if request.path.endswith(ending):
            came.set()
            await go.wait()

    setattr(coder, at, keep)
    return came, go


async def test_interrupt_returns_what_was_said_and_the_chat_goes_on(coder):
    coder.chats.script = [Step("Half said.", midway=hang), Step("Next.")]
    agent = CoderAgent()
    async for event in agent.stream("Go"):
        if isinstance(event, TextDelta):
            await agent.interrupt()
        elif isinstance(event, Done):
            result = event.result
    assert (result.status, result.text) == ("halted", "Half ")
    await agent.interrupt()
    assert (await agent.generate("Again")).text == "Next."


async def test_interrupt_ends_a_wait_for_approval(coder, notify, sent):
    coder.chats.script = [notifying("a")]
    asked = asyncio.Event()
    agent = CoderAgent(tools=[notify], approve=lambda request: asked.set() or hang(None))
    running = asyncio.create_task(agent.generate("Go"))
    await asked.wait()
    await agent.interrupt()
    assert ((await running).status, sent) == ("halted", [])


async def test_an_approval_that_comes_just_after_an_interrupt_runs_nothing(coder, notify, sent):
    coder.chats.script = [notifying("a")]
    asked, approval = asyncio.Event(), asyncio.get_running_loop().create_future()
    agent = CoderAgent(tools=[notify], approve=lambda request: asked.set() or approval)
    running = asyncio.create_task(agent.generate("Go"))
    await asked.wait()
    approval.set_result(True)
    await agent.interrupt()
    assert ((await running).status, sent) == ("halted", [])


async def test_an_approval_that_comes_while_a_cancelled_run_winds_up_runs_nothing(coder, notify, sent):
    coder.chats.script = [notifying("a")]
    asked, (came, go) = asyncio.Event(), hold(coder, "/interrupt")
    agent = CoderAgent(tools=[notify], approve=lambda request: asked.set() or came.wait())
    running = asyncio.create_task(agent.generate("Go"))
    await asked.wait()
    running.cancel()
    await came.wait()
    await Coder().me()  # time for a tool to run
    go.set()
    await asyncio.wait([running])
    assert running.cancelled() and sent == []


@pytest.mark.parametrize("impatient", ["generate", "interrupt"])
async def test_a_stop_that_is_itself_cancelled_while_the_chat_is_made_still_ends_the_turn(coder, impatient):
    coder.chats.script = [Step("Half said.", midway=hang)]
    came, go = hold(coder, "/chats")
    agent = CoderAgent()
    running = asyncio.create_task(agent.generate("Go"))
    await came.wait()
    stopping = running if impatient == "generate" else asyncio.create_task(agent.interrupt())
    for _ in range(3):
        await asyncio.sleep(0)
        stopping.cancel()
    go.set()
    await asyncio.wait([running, stopping])
    assert stopping.cancelled() and agent.chat_id and coder.chats.all[0].status != "running"


async def test_a_stopped_tool_finishes_its_clean_up_and_the_next_prompt_waits_for_that(coder):
    story = []

    async def work() -> str:
        """Works."""
        try:
            story.append("began")
            await hang(None)
        finally:
            await until(lambda: coder.chats.all[0].status == "waiting")
            story.append("cleaned")

    coder.chats.script = [Step(calls=[("work", {})]), Step("Half said.", midway=hang), Step("Next.")]
    agent = CoderAgent(tools=[work], tool_patience=0.01)
    running = asyncio.create_task(agent.generate("Go"))
    await until(lambda: story and coder.chats.all[0].previewed)
    await agent.interrupt()
    assert (await agent.generate("Instead")).text == "Next."
    assert ((await running).status, story) == ("halted", ["began", "cleaned"])


async def test_a_prompt_that_gives_up_waiting_for_a_stopped_turn_does_not_block_the_next(coder):
    coder.chats.script = [Step("Half said.", midway=hang), Step("Next.")]
    agent = CoderAgent()
    running = asyncio.create_task(agent.generate("Go"))
    await until(lambda: coder.chats.all and coder.chats.all[0].previewed)
    await agent.interrupt()
    impatient = asyncio.create_task(agent.generate("Never mind"))
    await asyncio.sleep(0)
    impatient.cancel()
    await asyncio.wait([impatient])
    assert ((await agent.generate("Instead")).text, (await running).status) == ("Next.", "halted")


async def test_an_interrupt_cannot_overtake_a_follow_up_that_is_on_its_way(coder):
    coder.chats.script = [Step("No."), Step("Half said.", midway=hang)]
    came, go = hold(coder, "/messages", at="before_effect")
    agent = CoderAgent(timeout=30)
    running = asyncio.create_task(agent.generate("Count", output=Count))
    await came.wait()
    stopping = asyncio.create_task(agent.interrupt())
    for _ in range(3):  # time for an interrupt to get there first
        await Coder().me()
    go.set()
    await stopping
    assert ((await running).status, len(coder.chats.all[0].prompts)) == ("halted", 2)


async def test_closing_the_stream_stops_the_turn_on_the_server(coder):
    coder.chats.script = [Step("Half said.", midway=hang), Step("Next.")]
    agent = CoderAgent()
    async with aclosing(agent.stream("Go")) as events:
        await anext(events)
    assert coder.chats.all[0].status != "running"
    assert (await agent.generate("Again")).text == "Next."


async def test_a_hook_that_fails_runs_nothing_and_stops_the_turn(coder, notify, sent):
    coder.chats.script = [notifying("a")]
    with pytest.raises(ZeroDivisionError):
        await CoderAgent(tools=[notify], approve=lambda request: 1 / 0).generate("Go")
    assert (sent, coder.chats.all[0].results) == ([], ["canceled"])


async def test_a_turn_that_hangs_is_interrupted_at_the_deadline(coder):
    coder.chats.script = [Step("Making a workspace", midway=hang)]
    with pytest.raises(TurnTimeout, match="raise `timeout`"):
        await CoderAgent(timeout=0.2).generate("Go")
    assert coder.chats.all[0].status != "running"


async def test_archive_ends_the_turn_and_keeps_even_a_workspace_that_we_made(coder):
    coder.chats.script = [Step("Half said.", midway=hang)]
    async with CoderAgent(workspace=Workspace(template="python")) as agent:
        running = asyncio.create_task(agent.generate("Go"))
        await until(lambda: agent.chat_id)
        await agent.archive()
        assert (await running).status == "halted"
        with pytest.raises(ChatError, match="is archived"):
            await agent.generate("More")
    assert coder.chats.all[0].archived and coder.workspaces.all[0].transitions == ["start"]


@pytest.mark.parametrize("stop", ["interrupt", "archive", "destroy"])
async def test_a_stop_at_any_instant_halts_the_run_and_leaves_no_turn_running(coder, stop):
    """Each agent is stopped one pass of the event loop later, counted from its start or from its chat's."""

    def answer_badly_then_hang(chat):
        return Step("No.", previews=False) if len(chat.prompts) == 1 else Step("Half said.", midway=hang)

    async def stopped_after(passes, from_the_chat):
        agent = CoderAgent(timeout=60)
        running = asyncio.create_task(agent.generate("Count", output=Count))
        while from_the_chat and not agent.chat_id and not running.done():
            await asyncio.sleep(0)
        for _ in range(passes):
            await asyncio.sleep(0)
        await getattr(agent, stop)()
        return (await running).status

    instants = [(passes, False) for passes in range(1, 50)] + [(passes, True) for passes in range(50)]
    coder.chats.script = [answer_badly_then_hang] * 2 * len(instants)
    assert set(await asyncio.gather(*starmap(stopped_after, instants))) == {"halted"}
    assert {(chat.status, chat.archived) for chat in coder.chats.all} == {("waiting", stop == "archive")}


@pytest.mark.parametrize("slow", ["/workspace/app", "/chats/files"])
async def test_a_prompt_that_is_interrupted_before_it_goes_out_is_dropped_at_once(coder, slow):
    coder.workspaces.add("app", transition="stop")
    came, _ = hold(coder, slow)
    agent = CoderAgent(workspace="app")
    agent.attach({"a.txt": "a"})
    running = asyncio.create_task(agent.generate("Go"))
    await came.wait()
    await agent.interrupt()
    result = await running
    assert (result.status, result.messages, coder.chats.all) == ("halted", (UserMessage("Go"),), [])


@pytest.mark.parametrize("stop", ["interrupt", "archive"])
async def test_a_tool_can_stop_its_own_agent(coder, notify, sent, stop):
    async def give_up() -> str:
        """Ends the work."""
        await getattr(agent, stop)()
        return "stopped"

    coder.chats.script = [Step(calls=[("give_up", {}), ("notify", {"team": "a"})])]
    agent = CoderAgent(tools=[give_up, notify])
    result = await agent.generate("Go")
    assert (result.status, sent, coder.chats.all[0].archived) == ("halted", [], stop == "archive")
