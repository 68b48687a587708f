"""Questions, words typed at a card, and what an approval for the run remembers."""

import pytest

from tests.end_to_end.guards import bash, configure_repo, refusal, results, risky
from tests.world import BYSTANDER, COLLEAGUE, FIX, PUBLISH, REQUESTER, call

pytestmark = pytest.mark.thorough


async def test_a_question_is_answered_by_its_requesters_button_or_mention_and_approves_nothing(world):
    thread = await world.mention(
        "fix add",
        call(
            "ask",
            question="Which way, <!here>?",
            options=["Plus", "Rewrite it all, which will take much longer"],
        ),
        call("ask", question="Shall I publish?"),
    )
    first = await thread.card()
    assert list(first.buttons) == ["answer_0", "answer_1"]
    assert "2. Rewrite it all, which will take much longer" in first.content
    await thread.click(first, "answer_1", COLLEAGUE)
    assert f"for <@{REQUESTER}> to answer" in (await thread.private(COLLEAGUE)).content
    await world.restart()
    await thread.click(first, "answer_0")
    second = await thread.card()
    await thread.shows("Answered", first)

    await thread.mention("yes", FIX, PUBLISH, "Fixed.")
    card = await thread.card()
    await thread.shows("Answered", second)
    assert [result.split("\n")[0] for result in results(thread)[:2]] == [
        "The answer: Plus",
        "The answer: yes",
    ]
    assert await world.receipts(type="decision") == []

    await thread.mention("LGTM, thanks!")
    assert "press its *Approve* button" in (await thread.reply()).content
    await thread.mention("why that way?", "Because.", user=COLLEAGUE)
    await thread.shows("waiting for someone to approve or deny the card above")
    await thread.click(card, "approve")
    await thread.shows("Because.")
    assert len(world.repo.pulls) == 1
    assert "here" not in [ping.target for ping in world.slack.pings]


async def test_the_requester_approves_commands_and_a_grant_covers_what_its_card_said(world):
    configure_repo(world, approvers=[COLLEAGUE], second_person=True, command_approvers="requester")
    thread = await world.mention(
        "try things", bash("frob one"), bash("ls && frob two"), risky("a"), risky("b"), FIX, PUBLISH, "Done."
    )
    card = await thread.card()
    assert "run frob" in card.content
    assert "Only the person who asked" in await refusal(thread, card, COLLEAGUE)
    await thread.click(card, "approve_run")
    destructive = await thread.card()
    assert "echo a" in destructive.content and "repeat this exact call" in destructive.content
    await thread.click(destructive, "approve_run")
    await thread.click(another := await thread.card(), "deny", COLLEAGUE)
    assert "echo b" in another.content
    assert "someone else must approve" in await refusal(thread, await thread.card(), REQUESTER)
    granted, used = (await world.receipts(type="decision", kind="bash"))[:2]
    assert used["authority"]["grant"] == granted["receipt"]
    assert used["action"]["command"] == "ls && frob two"


async def test_undo_restores_what_a_command_destroyed_and_keeps_later_edits(world):
    thread = await world.mention(
        "tidy up",
        bash("mkdir docs && echo draft > docs/plan.md"),
        bash("rm -rf docs README.md"),
        FIX,
        bash("rm -rf absent"),
        PUBLISH,
    )
    destroying, harmless = await thread.approve(), await thread.approve()
    waiting = await thread.card()
    assert "undo" not in harmless.buttons
    await world.restart()
    await thread.click(destroying, "undo", BYSTANDER)
    assert "can undo it" in (await thread.private(BYSTANDER)).content
    await thread.click(destroying, "undo")
    await thread.shows("I restored 2 files")
    await thread.shows("Superseded", waiting)

    await thread.mention("look", bash("cat docs/plan.md README.md calc.py"), "Looked.")
    await thread.shows("Looked.")
    assert results(thread)[-1] == "draft\n# A sample project\ndef add(a, b):\n    return a + b"
    assert len(await world.receipts(type="outcome", kind="restore_files")) == 1
