"""Reading a change, asking for another, and the two people behind whatever ships."""

import pytest

from tests.end_to_end.guards import bash, configure_repo, refusal, results
from tests.world import BYSTANDER, COLLEAGUE, FIX, PUBLISH, REQUESTER, call

pytestmark = pytest.mark.thorough

SIXTEEN_FILES = bash(
    "mkdir src; seq 4000 > uv.lock; echo 'FROM python' > Dockerfile; "
    'for n in $(seq 12); do seq -f "value_$n = %g" 200 > src/part$n.py; done; echo more >> README.md; '
    "sed -i 's/assertEqual/assertNotEqual/' test_calc.py; "
    "printf '\\x89PNG\\r\\n\\x1a\\n\\0' > /tmp/after.png"
)


async def test_a_large_change_has_a_short_card_and_all_of_it_can_be_read_before_the_click(world):
    body = "Splits the module. " * 40 + "THE END"
    thread = await world.mention(
        "split it",
        SIXTEEN_FILES,
        call("attach", path="/tmp/after.png"),
        call("publish", title="Split", body=body, message="Split it\n\nIn twelve."),
    )
    card = await thread.card()
    assert len(card.content.splitlines()) - len(card.buttons) <= 25
    listed = card.content.partition("riskiest first\n")[2].splitlines()
    assert [line.split()[0] for line in listed[:2]] == ["Dockerfile", "test_calc.py"]
    assert "Changes existing tests: test_calc.py." in card.content
    assert "Changes dependencies or their settings: uv.lock." in card.content
    assert [block["slack_file"]["id"] for block in card.blocks if block["type"] == "image"] == [
        thread.files[0].id
    ]

    pages = await thread.read(card, "review_diff", BYSTANDER)
    assert len(pages) > 1 and "+4000" in pages[-1]
    await thread.click(card, "approve")
    await thread.reply()
    shown = set("\n".join(pages).splitlines())
    assert shown >= set(thread.files[1].content.decode().splitlines())
    assert shown >= {*world.repo.pulls[0].body.splitlines(), "In twelve."}


async def test_a_question_makes_no_author_and_a_reviewer_who_asks_for_changes_needs_the_other_author(world):
    configure_repo(world, approvers=[COLLEAGUE], second_person=True)
    thread = await world.mention("fix add", FIX, "Fixed.")
    await thread.reply()
    await thread.mention("why was it wrong?", bash("cat calc.py"), PUBLISH, user=COLLEAGUE)
    first = await thread.card()
    assert f"Can be approved by <@{COLLEAGUE}>" in first.content
    assert "someone else must approve" in await refusal(thread, first, REQUESTER)
    await thread.click(first, "deny")
    await thread.reply()

    await thread.mention("publish it again", PUBLISH)
    second = await thread.card()
    await thread.request_changes(second, BYSTANDER, "Use <tabs>")
    assert "Use <tabs>" in (await thread.private(BYSTANDER)).content
    assert "approve" in second.buttons
    await thread.request_changes(
        second,
        COLLEAGUE,
        "Say why in a comment",
        bash("echo '# A sum' >> calc.py"),
        PUBLISH,
        "Commented.",
    )
    third = await thread.card()
    await thread.shows("asked for changes", second)
    assert "*Since the last card* 1 file, +1 −0 (calc.py)" in third.content
    (update,) = await thread.read(third, "review_update", COLLEAGUE)
    assert "+# A sum" in update and "-    return a - b" not in update
    assert f"<@{REQUESTER}>, <@{COLLEAGUE}> together" in third.content

    await thread.click(third, "approve", COLLEAGUE)
    await thread.shows("not enough without another author", third)
    assert f"Can be approved by <@{REQUESTER}>" in third.content
    assert world.github.writes == []
    await thread.click(third, "approve", REQUESTER)
    await thread.shows("Commented.")
    (commit,) = await world.receipts(type="outcome", kind="commit")
    assert "Co-authored-by: Requester <requester@" in commit["action"]["message"]
    assert commit["authority"]["approvers"] == [COLLEAGUE, REQUESTER]

    await thread.mention("one more line", bash("echo '# End' >> calc.py"), PUBLISH, user=COLLEAGUE)
    alone = await thread.card()
    assert "Nobody can approve this" in alone.content and "`approvers`" in alone.content
    assert not [button for button in alone.buttons if button.startswith("approve")]


async def test_an_edit_left_running_is_not_put_down_to_whoever_asks_next(world):
    configure_repo(world, approvers=[REQUESTER, COLLEAGUE], second_person=True)
    later = "(sleep 600; echo mine > late.txt) >/dev/null 2>&1 &"
    thread = await world.mention("look around", bash(later), "Looked.")
    await thread.reply()
    counts = bash("ps ax | grep -c 'sleep 60[0]'")
    await thread.mention("what is here?", counts, "Files.", user=COLLEAGUE)
    await thread.reply()
    assert results(thread)[-1].startswith("0")


async def test_whoever_brings_files_back_with_undo_cannot_ship_them_alone(world):
    configure_repo(world, approvers=[REQUESTER, COLLEAGUE], second_person=True)
    thread = await world.mention("add notes", bash("mkdir notes; echo mine > notes/a"), "Added.")
    await thread.reply()
    await thread.mention("drop them, fix add", bash("rm -r notes"), FIX, PUBLISH, "Sent.", user=COLLEAGUE)
    deletion = await thread.card()
    await thread.click(deletion, "approve")
    fix = await thread.card()
    for author in (REQUESTER, COLLEAGUE):
        await thread.click(fix, "approve", author)
    await thread.shows("Sent.")
    await thread.click(deletion, "undo")
    await thread.shows("I restored 1 file")

    await thread.mention("publish that", PUBLISH)
    card, writes = await thread.card(), len(world.github.writes)
    await thread.click(card, "approve")
    await thread.shows("not enough without another author", card)
    assert len(world.github.writes) == writes


async def test_taking_back_an_approved_change_in_the_same_run_makes_an_author(world):
    configure_repo(world, approvers=[REQUESTER, COLLEAGUE, BYSTANDER], second_person=True)
    thread = await world.mention("add notes", bash("echo theirs > notes"), "Added.", user=COLLEAGUE)
    await thread.reply()
    takes_back = bash("sed -i 's/a + b/a - b/' calc.py")
    await thread.mention("fix add", FIX, PUBLISH, takes_back, PUBLISH, user=REQUESTER)
    await thread.click(await thread.card(), "approve", BYSTANDER)
    assert "someone else must approve" in await refusal(thread, await thread.card(), REQUESTER)
