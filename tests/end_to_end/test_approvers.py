"""Who may decide a card, and what a decision covers."""

from datetime import datetime

import pytest

from tests.end_to_end.guards import configure_repo, kinds, of_thread, refusal, results, risky, write
from tests.world import (
    BYSTANDER,
    COLLEAGUE,
    FIX,
    GUEST,
    MONITOR,
    OUTSIDER,
    PUBLISH,
    REQUESTER,
    STRANGER,
)

TEAM = "S0REVIEWERS"


async def test_only_a_listed_member_approves_and_membership_is_checked_at_the_click(world):
    thread = await world.mention("tidy up", risky("first"), risky("second"), "Tidied.")
    card = await thread.card()
    assert "Only the person who asked" in await refusal(thread, card, COLLEAGUE)
    assert "can deny or stop" in await refusal(thread, card, COLLEAGUE, "deny")

    configure_repo(world, approvers=[])
    for user in (REQUESTER, BYSTANDER):
        assert "Nobody can approve" in await refusal(thread, card, user)

    configure_repo(world, approvers=[TEAM, GUEST, MONITOR, OUTSIDER])
    world.slack.groups[TEAM] = [BYSTANDER]
    assert "Guests cannot" in await refusal(thread, card, GUEST)
    for user in (MONITOR, OUTSIDER):
        assert "members of this Slack workspace" in await refusal(thread, card, user)
    assert "not one of this repository's approvers" in await refusal(thread, card, REQUESTER)

    for method in ("users.info", "usergroups.users.list", "conversations.info"):
        outage = world.faults.fail(method, 200, error="missing_scope", times=None)
        answer = await refusal(thread, card, BYSTANDER)
        assert "could not check who you are" in answer or "cannot look up" in answer
        outage.release()

    world.slack.groups[TEAM] = [COLLEAGUE]
    assert "not one of" in await refusal(thread, card, BYSTANDER)
    assert await world.receipts(type="decision") == []
    await thread.click(card, "approve", COLLEAGUE)

    second = await thread.card()
    del world.slack.groups[TEAM]  # a group that cannot be looked up does not keep the requester from denying
    await thread.click(second, "deny")
    await thread.reply()
    assert "FIRST" in results(thread)[0]
    assert "denied" in results(thread)[1]
    decisions = await world.receipts(type="decision")
    assert [(d["status"], d["authority"]["approvers"]) for d in decisions] == [
        ("approved", [COLLEAGUE]),
        ("denied", [REQUESTER]),
    ]


@pytest.mark.thorough
async def test_several_approvers_none_of_whom_gave_instructions_allow_what_all_of_them_did(world):
    fifth = world.slack.add_user("U0FIFTH", "Fifth").id
    configure_repo(world, approvers=[TEAM], second_person=True, approvals_needed=2)
    world.slack.groups[TEAM] = [REQUESTER, COLLEAGUE, BYSTANDER, STRANGER, fifth]
    thread = await world.mention("fix add", FIX, "Fixed.", user=COLLEAGUE)
    await thread.reply()
    await thread.mention("ship it", PUBLISH, "Shipped.", user=REQUESTER)
    card = await thread.card()

    assert "someone else must approve" in await refusal(thread, card, COLLEAGUE)
    await thread.click(card, "approve", BYSTANDER)
    await thread.shows("1 of 2 approvals", card)
    assert "already approved" in await refusal(thread, card, BYSTANDER)

    world.slack.groups[TEAM].remove(BYSTANDER)  # and their approval goes with them
    await thread.click(card, "approve_push", STRANGER)
    await thread.shows(f"1 of 2 approvals: <@{STRANGER}>", card)
    assert world.github.writes == []

    await thread.click(card, "approve", fifth)
    await thread.reply()
    assert [write.kind for write in world.github.writes] == ["push"]
    (push,) = await world.receipts(type="outcome", kind="push")
    assert push["authority"]["approvers"] == [STRANGER, fifth]


@pytest.mark.thorough
@pytest.mark.world(config='policy.approval_ttl = "6s"')
async def test_a_card_expires_after_one_reminder_across_restarts_and_then_runs_nothing(world):
    thread = await world.mention("tidy up", risky("first"), "Tidied.")
    old = await thread.card()
    await thread.shows("Reminder")
    await world.restart(kill=True)
    assert "The card expired" in (await thread.reply()).content
    await thread.shows("Expired", old)
    assert not old.buttons
    assert thread.text.count("Reminder") == 1

    world.configure('policy.approval_ttl = "1h"')
    await thread.mention("try again", risky("second"), "Tidied.")
    new = await thread.card()
    await thread.click(old, "approve", stale=True)
    assert "already expired" in (await thread.private()).content
    assert "approve" in new.buttons
    await thread.click(new, "approve")
    await thread.click(new, "approve", stale=True)
    await thread.reply()

    first, second = results(thread)
    assert first.startswith("Not run")
    assert "SECOND" in second
    entries = await world.receipts(kind="bash")
    assert [e.get("status") for e in entries] == ["expired", "approved", None, "succeeded"]
    assert datetime.fromisoformat(entries[0]["at"]).timestamp() > float(thread.ts) + 6


async def test_a_click_decides_only_the_card_that_it_was_on_and_text_decides_nothing(world):
    thread = await world.mention("tidy up", risky("first"), "Tidied.")
    other = await world.mention("tidy elsewhere", risky("other"), "Tidied.")
    old, elsewhere = await thread.card(), await other.card()

    await thread.say("approve")
    await thread.mention("approved, but tidy the other way", risky("second"), "Tidied.")
    new = await thread.card()
    await thread.shows("by a new instruction", old)
    await thread.click(old, "approve", stale=True)
    assert "already superseded" in (await thread.private()).content

    approve = new.buttons["approve"]
    for message, button, answer in [
        (old, approve, "does not belong"),
        (elsewhere, approve, "does not belong"),
        (new, approve | {"action_id": "revoke"}, "does not belong"),
        (new, approve | {"action_id": "approve_push"}, "does not offer"),
    ]:
        await thread.click(message, button)
        assert answer in (await thread.private()).content
    assert "approve" in new.buttons
    assert "approve" in elsewhere.buttons
    assert kinds(await world.receipts(type="decision")) == [("bash", "superseded")]
    assert await world.receipts(type="intent") == []


@pytest.mark.thorough
async def test_approving_for_the_run_covers_that_command_in_that_run_with_a_receipt_for_each_use(world):
    same = risky("same")
    thread = await world.mention("tidy up", same, same, risky("different"), same, "Tidied.")
    await thread.click(await thread.card(), "approve_run")
    different = await thread.card()
    assert "echo different" in different.content
    await thread.click(different, "deny")
    await thread.reply()
    assert ["SAME" in result for result in results(thread)] == [True, True, False, True]

    first, *later = await world.receipts(type="outcome")
    assert [use["authority"]["grant"] for use in later] == [first["receipt"]] * 2
    assert len({use["receipt"] for use in later}) == 2

    await thread.mention("once more", same, same, "Tidied.")
    await thread.approve()
    await thread.approve()
    await thread.reply()
    assert len(thread.cards) == 4


async def test_commit_only_and_push_only_do_that_much_and_no_more(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Committed.")
    await thread.click(await thread.card(), "approve_commit")
    await thread.reply()
    assert world.github.writes == []
    assert not [token for token in world.github.tokens if "write" in token.permissions.values()]
    assert "Only that much was approved" in results(thread)[-1]

    await thread.mention("push it", PUBLISH, "Pushed.")
    await thread.click(await thread.card(), "approve_push")
    await thread.reply()
    assert [write.kind for write in world.github.writes] == ["push"]
    assert not [token for token in world.github.tokens if token.permissions.get("pull_requests") == "write"]

    entries = await world.receipts()
    assert kinds(e for e in entries if e["type"] == "decision") == [
        ("commit", "approved"),
        ("push", "denied"),
        ("pull_request", "denied"),
        ("push", "approved"),
        ("pull_request", "denied"),
    ]
    commit, push = (e for e in entries if e["type"] == "outcome")
    assert commit["evidence"]["sha"] == push["evidence"]["sha"] == world.github.writes[0].after


@pytest.mark.thorough
async def test_access_is_each_requesters_own_and_is_checked_again_after_the_click(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    card = await thread.card()
    await thread.mention("also drop the tests", write("dropped.txt"), PUBLISH, "Dropped.", user=STRANGER)
    assert "stranger, has no read access" in (await thread.reply()).content

    world.repo.set_access("requester", "read")
    await thread.click(card, "approve")
    await thread.reply()
    await thread.shows("requester, has no write access", card)

    await thread.mention("publish it for them", PUBLISH, "I could not.", user=BYSTANDER)
    await thread.reply()
    assert "bystander, has no write access" in results(thread)[-1]
    assert len(thread.cards) == 1
    assert not [token for token in world.github.tokens if "write" in token.permissions.values()]
    assert not [request for request in world.model.requests if '<request from="Stranger"' in request.text]

    await thread.mention("take it over", PUBLISH, "Published.", user=COLLEAGUE)
    card = await thread.card()
    world.github.expire_tokens()  # as when a card has waited for hours
    before = len(world.github.tokens)
    await thread.click(card, "approve", COLLEAGUE)
    await thread.reply()
    fresh = {token.value: token for token in world.github.tokens[before:]}
    assert [list(fresh[write.token].repositories) for write in world.github.writes] == [["acme/app"]] * 2
    pushes = of_thread(await world.receipts(type="outcome", kind="push"), thread)
    assert [(e["requester"], e["status"]) for e in pushes] == [
        (REQUESTER, "failed"),
        (COLLEAGUE, "succeeded"),
    ]
