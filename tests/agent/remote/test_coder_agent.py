import base64

import pytest

from agent.coder import BadToken, BudgetSpent, ChatError, Coder, CoderError, Unreachable, Workspace
from agent.coder.chats import Organization
from agent.errors import OutputError
from agent.events import Retrying, TextDelta, ThinkingDelta, ToolFinished, ToolStarted
from agent.loop import Pause, Refuse
from agent.messages import AssistantMessage, Image, Usage, UserMessage
from agent.remote import CoderAgent
from agent.sandboxes import CoderSandbox
from tests.agent.remote.chatting import Count, hang, notifying, until
from tests.standins.coder import Step


async def collect(stream):
    return [event async for event in stream]


def shown(events):
    return "".join(event.text for event in events if isinstance(event, TextDelta))


@pytest.mark.parametrize("envelopes", [False, True])
async def test_a_turn_runs_in_the_workspace_with_our_tool_and_reports_each_event_once(
    coder, notify, sent, envelopes
):
    home = coder.workspaces.add("app", transition="stop").home
    coder.chats.envelopes = envelopes
    coder.chats.script = [
        Step("Looking now. ", [("execute", {"command": "touch made"}), ("notify", {"team": "a"})], "Hm."),
        Step("All done.", previews=False),
    ]
    asked = []
    agent = CoderAgent(
        "haiku",
        workspace="app",
        instructions="Be brief.",
        tools=[notify],
        mcp_servers=["Issue Tracker"],
        approve=lambda request: asked.append((request.name, request.arguments)) or True,
    )
    events = await collect(agent.stream("Go"))

    assert (home / "made").exists() and sent == ["a"]
    assert asked == [("notify", {"team": "a"})]  # the server's own tool was never offered
    assert shown(events) == "Looking now. All done."
    assert [event.text for event in events if isinstance(event, ThinkingDelta)] == ["Hm."]
    for kind in (ToolStarted, ToolFinished):
        assert [event.call.name for event in events if isinstance(event, kind)] == ["execute", "notify"]
    result = events[-1].result
    assert (result.text, result.status, len(result.steps)) == ("All done.", "finished", 2)
    assert result.usage == Usage(260, 10, 200, 40, 0.02)
    settings = coder.chats.all[0].settings
    assert settings["system_prompt"] == "Be brief."
    assert settings["model_config_id"] == coder.chats.models[1]["id"]
    assert settings["mcp_server_ids"] == [coder.chats.mcp_servers[0]["id"]]


async def test_prompts_continue_one_chat_and_a_new_chat_is_told_the_earlier_messages(coder):
    coder.chats.script = [Step("One."), Step("Two.")]
    agent = CoderAgent()
    first = await agent.generate("a", messages=[UserMessage("I am Sam"), AssistantMessage("Hello")])
    second = await agent.generate("b", messages=first.messages)
    (chat,) = coder.chats.all
    assert "I am Sam" in chat.prompts[0] and chat.prompts[1] == "b"
    assert [message.text for message in second.messages][1:] == ["One.", "b", "Two."]
    assert (len(second.steps), second.usage.output_tokens, second.usage.cost_usd) == (1, 5, 0.01)
    coder.chats.script, coder.chats.priced = [Step("Three.")], False
    assert (await CoderAgent().generate("c")).usage.cost_usd is None


async def test_a_refused_or_malformed_call_does_not_run_and_the_model_is_told(coder, notify, sent):
    coder.chats.script = [Step(calls=[("notify", {"team": "a"}), ("notify", {})]), Step("Fine.")]
    result = await CoderAgent(tools=[notify], approve=lambda request: Refuse("Not now.")).generate("Go")
    refused, malformed = coder.chats.all[0].results
    assert (sent, refused) == ([], "Not now.") and "team" in malformed
    assert all(answer.is_error for answer in result.steps[0].results)


async def test_a_slow_approval_is_answered_as_pending_and_followed_up(coder, notify, sent):
    async def approve(request):
        await until(lambda: coder.chats.all[0].status == "waiting")
        return True

    coder.chats.script = [notifying("a"), notifying("a"), Step("Waiting."), Step("Sent.")]
    result = await CoderAgent(tools=[notify], approve=approve, tool_patience=0.05).generate("Go")
    chat = coder.chats.all[0]
    assert [text.partition(":")[0] for text in chat.results] == ["Pending", "Not run"]
    assert "told a" in chat.prompts[1]
    assert (sent, result.text) == (["a"], "Sent.")


async def test_a_result_that_coder_stopped_waiting_for_still_reaches_the_model(coder, notify, sent):
    async def approve(request):
        coder.chats.all[0].give_up()
        return True

    coder.chats.script = [notifying("a"), Step("It was canceled."), Step("Sent after all.")]
    result = await CoderAgent(tools=[notify], approve=approve).generate("Go")
    assert coder.chats.all[0].results == ["canceled"] and "told a" in coder.chats.all[0].prompts[1]
    assert (sent, result.text) == (["a"], "Sent after all.")


async def test_paused_calls_are_decided_one_by_one_in_another_process_and_run_once(coder, notify, sent):
    coder.chats.script = [notifying("a", "b"), Step("Waiting."), Step("Still waiting."), Step("Done.")]
    first = CoderAgent(tools=[notify], approve=lambda request: Pause())
    at_a = await first.generate("Go")
    assert (at_a.status, at_a.pending.arguments, sent) == ("paused", {"team": "a"}, [])

    later = CoderAgent(chat_id=first.chat_id, tools=[notify], approve=lambda request: Pause())
    at_b = await later.generate(messages=at_a.messages, decision=True)
    assert (at_b.pending.arguments, sent) == ({"team": "b"}, ["a"])
    again = await later.generate(messages=at_a.messages, decision=True)
    assert (again.pending, sent) == (at_b.pending, ["a"])
    done = await later.generate(messages=at_b.messages, decision=Refuse("Not them."))
    assert (done.status, done.text, sent) == ("finished", "Done.", ["a"])
    assert "Not them." in coder.chats.all[0].prompts[-1]


@pytest.mark.parametrize("trouble", ["drop_connections", "reset_history"])
async def test_a_replay_repeats_no_text_no_usage_and_no_tool(coder, notify, sent, trouble):
    coder.chats.script = [notifying("a"), Step("One two three.", midway=lambda c: getattr(c, trouble)())]
    events = await collect(CoderAgent(tools=[notify]).stream("Go"))
    assert (shown(events), sent, events[-1].result.usage.output_tokens) == ("One two three.", ["a"], 10)


async def test_results_that_met_an_outage_are_sent_again_without_running_again(coder, notify, sent):
    def approve(request):
        coder.outages = 2
        return True

    coder.chats.script = [notifying("a"), Step("Done.")]
    await CoderAgent(tools=[notify], approve=approve).generate("Go")
    assert (sent, coder.chats.all[0].results) == (["a"], ["told a"])


async def test_a_retry_on_the_server_takes_back_its_preview(coder):
    coder.chats.script = [Step("Right.", false_start="Wrong")]
    events = await collect(CoderAgent().stream("Go"))
    assert events[:3] == [TextDelta("Wrong"), Retrying(1, 0.25, "overloaded"), TextDelta("Right.")]


async def test_a_turn_that_went_out_of_reach_is_finished_by_another_process(coder, notify, sent):
    async def go_down(chat):
        await chat.drop_connections()
        coder.outages = 10**6

    coder.chats.script = [Step("On it.", [("notify", {"team": "a"})], midway=go_down), Step("Done.")]
    first = CoderAgent(tools=[notify], reconnect_for=0.1)
    with pytest.raises(Unreachable, match=r"chat_id=.*resume"):
        await first.generate("Go")
    coder.outages = 0

    later = CoderAgent(chat_id=first.chat_id, tools=[notify])
    with pytest.raises(ChatError, match="is in a turn"):
        await later.generate("Something else")
    result = await later.resume()
    assert ([step.text for step in result.steps], sent) == (["On it.", "Done."], ["a"])
    assert (await later.resume()).text == "Done." and sent == ["a"]


async def test_a_message_that_lost_a_race_is_queued_and_does_not_steer_the_other_turn(coder):
    coder.chats.script = [Step("Theirs.", midway=hang)]
    theirs = await (await Organization.find(Coder(), "acme")).create_chat([{"type": "text", "text": "a"}], {})
    with pytest.raises(ChatError, match="do not send it again"):
        await theirs.post([{"type": "text", "text": "b"}])
    assert (coder.chats.all[0].prompts, len(coder.chats.all[0].queued)) == (["a"], 1)


async def test_a_long_chat_is_read_across_pages(coder):
    coder.chats.script = [Step("One."), Step("Two.")]
    agent = CoderAgent()
    await agent.generate("a")
    for number in range(450):
        coder.chats.all[0].commit("assistant", [{"type": "text", "text": str(number)}])
    texts = [message.text for message in (await agent.generate("b")).messages]
    assert texts == ["a", "One.", *map(str, range(450)), "b", "Two."]


async def test_files_and_images_go_with_the_next_prompt_only(coder):
    coder.chats.script = [Step("Seen."), Step("Yes.")]
    agent = CoderAgent()
    for data, cause in ((b"PK\0", "none of those"), (b"a" * (10 * 2**20 + 1), "10 MiB"), (b"", "empty")):
        with pytest.raises(ChatError, match=cause):
            agent.attach({"book.xlsx": data})
    agent.attach({"dir/naïve.CSV": "a,b", "Makefile": b"all:"})
    await agent.generate("Look", images=[Image("image/png", base64.b64encode(b"\x89PNG").decode())])
    await agent.generate("Sure?")
    types, names, data = zip(*coder.chats.files.values(), strict=True)
    assert (types, data) == (("text/csv", "text/plain", "image/png"), (b"a,b", b"all:", b"\x89PNG"))
    assert names[0].endswith("''na%C3%AFve.CSV")
    assert len(coder.chats.all[0].parts("file")) == 3


async def test_structured_output_is_validated_and_also_works_in_a_later_turn(coder):
    coder.chats.script = [
        Step(calls=[("structured_output", {"files": "many"})]),
        Step(calls=[("structured_output", {"files": 3})]),
        Step("Recorded."),
        Step("Four, I think."),
        Step('Sorry:\n```json\n{"files": 4}\n```'),
    ]
    agent = CoderAgent()
    assert (await agent.generate("Count", output=Count)).output == Count(files=3)
    assert (await CoderAgent(chat_id=agent.chat_id).resume(output=Count)).output == Count(files=3)
    assert "files: Input should be a valid integer" in coder.chats.all[0].results[0]
    assert (await agent.generate("And now?", output=Count)).output == Count(files=4)


async def test_a_missing_structured_answer_is_asked_for_just_once_more(coder):
    coder.chats.script = [Step("No."), Step("Still no."), Step('{"files": 1}')]
    with pytest.raises(OutputError, match="not a valid Count"):
        await CoderAgent().generate("Count", output=Count)
    assert len(coder.chats.all[0].prompts) == 2


@pytest.mark.parametrize(
    ("error", "expected", "message"),
    [
        ({"message": "Spent $10 of $10.", "kind": "usage_limit"}, BudgetSpent, "administrator to raise"),
        ({"message": "Overloaded.", "retryable": True}, ChatError, "Overloaded. Send the prompt again"),
    ],
)
async def test_a_failed_turn_gives_the_cause_that_follows_its_status(coder, error, expected, message):
    coder.chats.script = [Step(error=error), Step("Better.")]
    agent = CoderAgent()
    with pytest.raises(expected, match=message):
        await agent.generate("Go")
    assert (await agent.generate("Again")).text == "Better."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "gpt-5"}, "no enabled model 'gpt-5'. Choose from: claude-sonnet-4-5, claude-haiku-4-5"),
        ({"model": "claude"}, "fits several"),
        ({"mcp_servers": "wiki"}, "no MCP server 'wiki'.*tracker"),
        ({"workspace": "absent"}, "no workspace me/absent"),
        ({"organization": "other"}, "no organization 'other'"),
        ({"chat_id": "../users"}, "not a chat id"),
        ({"chat_id": "00000000-0000-0000-0000-000000000000"}, "no chat"),
    ],
)
async def test_a_wrong_setting_is_explained_and_starts_no_chat(coder, options, message):
    with pytest.raises(CoderError, match=message):
        await CoderAgent(**options).generate("Go")
    assert coder.chats.all == []


async def test_a_bad_token_or_disabled_custom_tools_say_so(coder, notify):
    with pytest.raises(BadToken):
        await CoderAgent(coder=Coder(token="wrong")).generate("Go")
    coder.chats.allow_custom_tools = False
    with pytest.raises(CoderError, match="tools are disabled"):
        await CoderAgent(tools=[notify]).generate("Go")


async def test_arguments_of_the_wrong_type_are_explained(coder):
    with pytest.raises(TypeError, match="a name or a Workspace"):
        CoderAgent(workspace=CoderSandbox("app"))
    with pytest.raises(TypeError, match="a function or a Tool"):
        CoderAgent(tools=[3])
    with pytest.raises(CoderError, match="takes a timedelta"):
        Workspace("app", ttl=3600)
