"""A mention becomes an approved pull request with receipts."""

import pytest

from tests.world import BYSTANDER, FIX, PUBLISH, REQUESTER, RUN_TESTS, call


@pytest.mark.parametrize("http", [False, True], ids=["socket-mode", "http"])
async def test_a_fix_becomes_a_pull_request_after_one_click(make_world, http):
    world = await make_world(http=http)
    thread = await world.mention(
        "fix add", call("read", path="calc.py"), FIX, RUN_TESTS, PUBLISH, "Fixed it."
    )

    card = await thread.card()
    for shown in ("acme/app", "sayso/fix-add-", "calc.py  +1 −1", "+    return a + b", "Fix add"):
        assert shown in card.content
    assert "commit, push, pull request" in card.content
    assert world.github.writes == []
    assert not [token for token in world.github.tokens if "write" in token.permissions.values()]

    await thread.click(card, "approve")
    assert "Fixed it." in (await thread.reply()).content
    (pull,) = world.repo.pulls
    assert pull.title == "Fix add"
    assert len(thread.cards) == 1
    await thread.shows(f"Pull request #{pull.number}", card)

    outcomes = await world.receipts(type="outcome")
    assert [(entry["kind"], entry["status"]) for entry in outcomes] == [
        ("commit", "succeeded"),
        ("push", "succeeded"),
        ("pull_request", "succeeded"),
    ]
    assert [entry.get("token") for entry in outcomes] == [
        None,
        {"repositories": ["app"], "permissions": {"contents": "write"}},
        {"repositories": ["app"], "permissions": {"pull_requests": "write"}},
    ]
    for entry in outcomes:
        assert entry["authority"]["approvers"] == [REQUESTER]
        assert entry["receipt"] in card.content
    assert outcomes[-1]["hash"] in card.content
    assert (await world.sayso("audit", "verify", "--head", outcomes[-1]["hash"])).returncode == 0


async def test_deny_writes_nothing_and_the_run_goes_on(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Left as it is.")
    await thread.click(await thread.card(), "deny")

    reply = await thread.reply()
    assert "Left as it is." in reply.content
    assert "Not published: 1 file, +1 −1" in reply.content
    assert world.github.writes == []
    assert [entry["status"] for entry in await world.receipts(type="decision")] == ["denied"] * 3
    assert await world.receipts(type="intent") == []


async def test_a_bystanders_click_and_a_second_click_do_nothing(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    card = await thread.card()

    await thread.click(card, "approve", BYSTANDER)
    assert "Only the person who asked" in (await thread.private(BYSTANDER)).content
    assert await world.receipts(type="decision") == []

    await thread.click(card, "approve")
    await thread.click(card, "approve", stale=True)
    assert "already approved" in (await thread.private()).content
    await thread.reply()
    assert len(world.github.writes) == 2


@pytest.mark.parametrize("kill", [False, True], ids=["sigterm", "kill-9"])
@pytest.mark.thorough
async def test_a_restart_while_the_card_waits_loses_nothing(world, kill):
    thread = await world.mention("fix add", FIX, PUBLISH, RUN_TESTS, "Fixed.")
    card = await thread.card()
    await world.restart(kill=kill)

    await thread.click(card, "approve")
    assert "Fixed." in (await thread.reply()).content
    assert len(world.repo.pulls) == len(thread.cards) == len(thread.replies) == 1
    assert "OK" in world.model.requests[-1].messages[-1].text


async def test_a_dangerous_command_waits_on_a_card_that_says_why(world):
    thread = await world.mention("clean up", call("bash", command="rm -rf .git && echo gone"), "Cleaned.")
    card = await thread.card()
    assert "rm -rf .git && echo gone" in card.content

    await thread.click(card, "approve")
    await thread.reply()
    (decision,) = await world.receipts(type="decision")
    assert decision["shown"]["reasons"][0] in card.content
    (outcome,) = await world.receipts(type="outcome")
    assert (outcome["kind"], outcome["status"], outcome["evidence"]["exit_code"]) == ("bash", "succeeded", 0)
    assert "gone" in world.model.requests[-1].messages[-1].text


async def test_the_publish_button_raises_the_card_without_the_model(world):
    thread = await world.mention("fix add", FIX, "Fixed, not published.")
    await thread.click(await thread.reply(), "publish")
    calls = len(world.model.requests)

    await thread.approve()
    assert "Opened pull request #1" in (await thread.reply()).content
    assert [pull.title for pull in world.repo.pulls] == ["fix add"]
    assert len(world.model.requests) == calls


async def test_the_pull_requests_token_reads_contents_only_after_github_insists(world):
    world.repo.hides_refs = True
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    await thread.approve()
    await thread.reply()

    assert len(world.repo.pulls) == 1
    narrow, wider = {"pull_requests": "write"}, {"pull_requests": "write", "contents": "read"}
    entries = [entry for entry in await world.receipts(kind="pull_request") if entry["type"] != "decision"]
    assert [(entry["type"], entry["token"]["permissions"]) for entry in entries] == [
        ("intent", narrow),
        ("intent", wider),
        ("outcome", wider),
    ]
