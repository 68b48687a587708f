"""What a real Slack workspace does, beyond what every world's stand-in does."""

import pytest

from tests.world import CHANNEL, COLLEAGUE, FIX, MONITOR, NO_REPO_CHANNEL, PUBLISH, REPO, REQUESTER, call

pytestmark = pytest.mark.thorough


@pytest.mark.world(check=False)
async def test_a_message_that_slack_finds_too_long_is_split_and_nothing_is_lost_or_repeated(world):
    world.slack.message_characters = 3500
    world.faults.drop("chat.postMessage", when=lambda sent: "sayso_part" in str(sent.arguments), skip=1)
    paragraphs = [f"Finding {number}: {'words ' * 48}end." for number in range(25)]
    thread = await world.mention("explain", "\n\n".join(paragraphs), channel=NO_REPO_CHANNEL)
    reply = await thread.reply()
    shown = "\n".join(message.content for message in (*thread.posts("part"), reply))
    assert [line for line in shown.splitlines() if line.startswith("Finding")] == paragraphs


async def test_a_request_that_is_deleted_leaves_nothing_in_the_channel_and_its_run_ends(world):
    hold = world.faults.hold("chat.postMessage")
    thread = await world.mention("fix add", call("bash", command="sleep 600"), FIX, PUBLISH, "Fixed.")
    await hold.reached()
    await world.until(lambda: world.model.requests, "the run to begin")
    await world.slack.retract(thread.root)
    hold.release()

    def in_channel():
        return [message for message in world.slack.messages if message.channel == CHANNEL]

    await world.until(lambda: '"status": "stopped"' in world.log or in_channel()[1:], "the run's end")
    await world.until(lambda: any(message.recipient for message in in_channel()), "the private notice")
    (notice,) = in_channel()
    assert notice.recipient == REQUESTER and "was deleted" in notice.content
    assert world.github.writes == []


async def test_a_person_is_heard_through_an_app_and_in_a_group_message_and_a_bot_is_not(world):
    bots = await world.mention("do as I say", user=MONITOR, channel=NO_REPO_CHANNEL)
    relayed = await world.mention("what is up", "All is well.", channel=NO_REPO_CHANNEL, through_app=True)
    assert "All is well." in (await relayed.reply()).content
    group = world.slack.add_group_dm("G0GROUP", REQUESTER, COLLEAGUE)
    chatter = await world.say("lunch?", channel=group.id)
    asked = await world.mention("and here", "Here too.", channel=group.id)
    assert "Here too." in (await asked.reply()).content
    assert asked.root.reactions == ["eyes"]
    assert bots.messages == [bots.root] and chatter.messages == [chatter.root]


async def test_a_file_that_is_shared_late_after_a_lost_answer_is_sent_once(world):
    world.faults.drop("files.completeUploadExternal")
    steps = call("write", path="~/notes.txt", content="Notes\n"), call("attach", path="~/notes.txt"), "Sent."
    thread = await world.mention("send notes", *steps, channel=NO_REPO_CHANNEL)
    await thread.approve()  # the home folder is outside the workspace
    await thread.reply()
    assert [(file.name, file.content) for file in thread.files] == [("notes.txt", b"Notes\n")]
    assert [entry["status"] for entry in await world.receipts(type="outcome", kind="upload")] == ["succeeded"]


@pytest.mark.world(config={"repos": {REPO: {"approvers": ["S0TEAM"]}}})
async def test_app_home_shares_one_look_up_of_a_group_and_a_rate_limited_click_waits(world):
    world.slack.groups["S0TEAM"] = [COLLEAGUE]
    for user in (REQUESTER, COLLEAGUE) * 15:
        world.slack.homes.clear()
        await world.slack.open_home(user)
        await world.until(lambda: world.slack.homes, "App Home")
    assert [sent.route for sent in world.faults.calls].count("usergroups.users.list") == 1

    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    card = await thread.card()
    limit = world.faults.rate_limit("usergroups.users.list", times=4)
    await thread.click(card, "approve", COLLEAGUE)
    await thread.reply()
    assert len(limit.struck) == 4 and len(world.repo.pulls) == 1


async def test_a_modal_opens_before_it_is_filled_and_one_that_is_too_late_is_explained(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    card = await thread.card()
    assert "return a + b" in "".join(await thread.read(card))
    opened, filled = (sent for sent in world.faults.calls if sent.route in ("views.open", "views.update"))
    assert "Loading" in str(opened.arguments) and "return a + b" in str(filled.arguments)
    world.slack.modals.trigger_lifetime = -1
    await thread.click(card, "review_diff")
    assert "Press the button again" in (await thread.private()).content
