"""Finishing a pull request from Slack, taking each step back, and reconciling all of that with GitHub."""

import pytest

from tests.end_to_end.guards import write
from tests.world import BYSTANDER, FIX, PUBLISH, call

pytestmark = pytest.mark.thorough

EDIT = call("edit_pull_request", title="New", draft=True, labels=["bug"], reviewers=["colleague"])


async def undo(thread, card):
    """Returns the card of the inverse, once it has been approved and carried out."""
    writes = len(thread.world.github.writes)
    await thread.click(await thread.shows_button("undo", card), "undo")
    inverse = await thread.card()
    assert len(thread.world.github.writes) == writes
    await thread.click(inverse, "approve")
    await thread.reply()
    return inverse


async def test_undo_reverts_a_push_with_a_new_commit_and_closes_a_pull_request(world):
    repo = world.repo
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    opening = await thread.approve()
    await thread.reply()
    await thread.mention("add notes", write("notes"), call("publish", title="Add notes"), "Added.")
    pushing = await thread.approve()
    await thread.reply()
    (pull,) = repo.pulls
    theirs = await repo.commit({"theirs": "by a person"}, branch=pull.head)

    await thread.click(await thread.shows_button("undo", pushing), "undo", BYSTANDER)
    assert "write access" in (await thread.reply()).content
    assert 'Revert "Add notes"' in (await undo(thread, pushing)).content
    assert await repo.head(f"{pull.head}^") == theirs
    assert (await repo.git("diff", "--name-only", "main", pull.head)).split() == ["calc.py", "theirs"]
    await thread.click(pushing, "undo", stale=True)
    assert "undone already" in (await thread.private()).content
    await thread.mention("what is left?", call("bash", command="ls"), "That.")
    assert "No unpublished changes" in (await thread.reply()).content
    assert "notes" not in world.model.requests[-1].results[0]

    assert "Close pull request #1?" in (await undo(thread, opening)).content
    assert pull.closed_at and pull.head in await repo.branches()
    assert not any(write.forced for write in world.github.writes)


async def test_each_kind_is_undone_by_its_card_and_reconcile_finds_it_if_its_receipt_is_gone(world):
    repo = world.repo
    pull = await repo.add_pull({"a.txt": "a\n"}, branch="theirs", title="Old", author="requester")
    await repo.add_check("theirs")
    await world.stop()
    assert (await world.sayso("backup", "before")).returncode == 0
    await world.start()
    thread = await world.mention(
        "finish #1",
        call("checkout", target="#1"),
        EDIT,
        call("create_issue", title="Later", labels=["chore"]),
        call("comment", number=2, body="A note."),
        call("comment", body="To keep."),
        call("review", number=1, body="Fine."),
        call("rerun_checks"),
        "Finished.",
    )
    edit, issue, comment, _, review, rerun = [await thread.approve() for _ in range(6)]
    await thread.reply()
    assert (pull.title, pull.draft, pull.labels, pull.reviewers) == ("New", True, ["bug"], ["colleague"])

    for card in (comment, issue, edit):
        await undo(thread, card)
    assert (pull.title, pull.draft, pull.labels, pull.reviewers) == ("Old", False, [], [])
    assert repo.issue(2).closed_at and repo.issue(2).comments == []
    assert "undo" not in {*review.buttons, *rerun.buttons}
    intents = await world.receipts(type="intent")
    assert {(each["kind"], *sorted(each["token"]["permissions"])) for each in intents} == {
        ("pull_request_edit", "pull_requests"),
        ("pull_request_edit", "contents", "pull_requests"),
        ("comment", "pull_requests"),
        ("review", "pull_requests"),
        ("rerun", "actions"),
        *((kind, "issues") for kind in ("issue", "issue_closure", "comment", "comment_deletion")),
    }

    agreed = await world.sayso("audit", "reconcile")
    assert agreed.returncode == 0, agreed.stdout + agreed.stderr
    unreceipted = await world.sayso("audit", "reconcile", env={"SAYSO_HOME": world.folder / "before"})
    assert unreceipted.returncode == 1
    edits = ("title", "draft", "add label", "remove label", "remove reviewer")
    for words in (
        "review ",
        "comment ",
        "issue ",
        "closing of ",
        "re-run ",
        *(f"({each})" for each in edits),
    ):
        assert words in unreceipted.stdout
