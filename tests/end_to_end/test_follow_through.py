"""A pull request after it is opened: follow-ups, other people's commits, reviews, checks, and its end."""

import re

import pytest

from tests.world import COLLEAGUE, FIX, MONITOR, PUBLISH, RUN_TESTS, call


def write(path, content="new\n"):
    return call("write", path=path, content=content)


async def opened(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    await thread.approve()
    await thread.reply()
    return thread, world.repo.pulls[-1]


async def files_changed(repo, pull):
    return (await repo.git("diff", "--name-only", f"{pull.base}...{pull.head}")).split()


async def test_a_whole_day_from_an_alert_to_a_merged_pull_request_takes_one_click_for_each_publish(world):
    repo = world.repo

    async def ask(text, *steps, cards=1, user=None):
        await thread.mention(text, *steps, "That is done.", user=user)
        for _ in range(cards):
            await thread.approve(user)
        reply = await thread.reply()
        assert re.search(r"That is done\.\nPublished: .*pull request #1", reply.content)
        assert reply.buttons == {}
        return world.model.requests[-1].results

    alert = {"title": "Totals are wrong", "text": "add(2, 3) gave -1"}
    thread = await world.say("", user=MONITOR, attachments=[alert])
    await ask("look into this", FIX, RUN_TESTS, call("publish", title="Fix add", body="The sign was wrong."))
    assert "add(2, 3) gave -1" in world.model.requests[0].prompt
    (pull,) = repo.pulls

    await repo.add_check(pull.head, "lint", log="calc.py:1: missing docstring")
    await repo.add_check(pull.head, "tests", "success")
    document = call("edit", path="calc.py", old_string="):\n", new_string='):\n    """Add."""\n')
    results = await ask("CI is red", call("ci_logs"), document, call("publish", title="Document add"))
    assert "1 failed, 0 still running, 1 passed" in results[0]
    assert "missing docstring" in results[0]
    assert "Update pull request #1?" in thread.cards[-1].content
    assert f"<{pull.url}|#1>" in thread.cards[-1].content
    assert pull.url in results[-1]

    def answer_the_review(request):
        return call("comment", body="Added.", reply_to=int(re.search(r"reply_to=(\d+)", request.text)[1]))

    repo.review(1, "Nearly.", author="colleague", comments=[("calc.py", 1, "Note it in the changelog.")])
    note = write("CHANGES.md", "Fixed add.\n")
    results = await ask("see the review", call("pr_feedback"), note, PUBLISH, answer_the_review, cards=2)
    assert "changes_requested by colleague" in results[0]
    assert "on calc.py:1" in results[0]
    question, answer = pull.comments
    assert (answer.in_reply_to, answer.body.splitlines()[0]) == (question.id, "Added.")

    theirs = await repo.commit({"NOTES.md": "By a person.\n"}, branch=pull.head, author="colleague")
    results = await ask(
        "add a licence", call("read", path="NOTES.md"), write("LICENCE"), PUBLISH, user=COLLEAGUE
    )
    assert "Someone pushed to" in (await thread.notice()).content
    assert "By a person." in results[0]

    base = await repo.commit({"CHANGES.md": "Faster start.\n"})
    assert not await repo.mergeable(1)
    before = pull.head_sha
    resolve = write("CHANGES.md", "Faster start.\nFixed add.\n")
    results = await ask("it conflicts", call("sync"), PUBLISH, resolve, call("publish", title="Merge main"))
    assert "These files conflict: CHANGES.md" in results[0]
    assert "Conflict markers remain in `CHANGES.md`" in results[1]
    assert "resolved merge conflicts in CHANGES.md" in thread.cards[-1].content
    assert (await repo.git("log", "-1", "--format=%P", pull.head)).split() == [before, base]

    await repo.merge(1)
    assert await repo.is_ancestor(theirs, "main")
    assert await repo.read("CHANGES.md") == b"Faster start.\nFixed add.\n"
    assert await repo.read("NOTES.md") == b"By a person.\n"
    assert repo.pulls == [pull]
    kinds = [write.kind for write in world.github.writes]
    assert kinds == ["push", "pull_request", "push", "push", "comment", "push", "push"]
    assert len(thread.cards) == 5 + 1
    assert (await world.sayso("audit", "reconcile")).returncode == 0


@pytest.mark.thorough
async def test_a_push_while_the_card_waits_survives_and_the_changed_content_needs_a_new_card(world):
    repo = world.repo
    thread, pull = await opened(world)
    await thread.mention("add notes", write("ours"), PUBLISH, "Added.")
    card = await thread.card()
    theirs = await repo.commit({"theirs": "by a person"}, branch=pull.head)
    await thread.click(card, "approve")
    reply = await thread.reply()
    assert "The push failed. Someone changed" in reply.content
    assert pull.head_sha == theirs

    await thread.click(reply, "publish")
    card = await thread.card()
    assert pull.head_sha == theirs
    await thread.click(card, "approve")
    assert "pull request #1" in (await thread.reply()).content
    assert await repo.is_ancestor(theirs, pull.head)
    assert await files_changed(repo, pull) == ["calc.py", "ours", "theirs"]

    await thread.mention("reword ours", write("ours", "our words\n"), "Reworded.")
    reply = await thread.reply()
    theirs = await repo.commit({"ours": "their words\n"}, branch=pull.head)
    await thread.click(reply, "publish")
    assert "newer commits conflict with the work in `ours`" in (await thread.reply()).content
    await thread.mention(
        "resolve it", call("read", path="ours"), write("ours", "both\n"), PUBLISH, "Resolved."
    )
    await thread.approve()
    await thread.reply()
    assert "These files conflict: ours" in world.model.requests[-1].text
    assert re.search("our words.*their words", world.model.requests[-1].results[0], re.S)
    assert await repo.head(f"{pull.head}^") == theirs
    assert not any(write.forced for write in world.github.writes)


@pytest.mark.thorough
async def test_what_a_person_force_pushed_away_stays_away_and_a_deleted_branch_is_pushed_again(world):
    repo = world.repo
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    await thread.click(await thread.card(), "approve_push")
    reply = await thread.reply()
    (branch,) = set(await repo.branches()) - {"main"}
    await repo.move_branch(branch, None)
    await thread.click(reply, "publish")
    assert "Someone deleted" in (await thread.notice()).content
    await thread.approve()
    await thread.reply()
    (pull,) = repo.pulls
    assert await files_changed(repo, pull) == ["calc.py"]

    await repo.move_branch(branch, await repo.commit({"instead": "theirs"}, branch="scratch"))
    await thread.mention("add notes", write("notes"), PUBLISH, "Added.")
    assert "Someone force-pushed" in (await thread.notice()).content
    await thread.approve()
    await thread.reply()
    assert await files_changed(repo, pull) == ["instead", "notes"]


@pytest.mark.thorough
async def test_after_a_merge_or_a_close_more_work_gets_a_new_branch_card_and_pull_request(world):
    repo = world.repo
    thread, first = await opened(world)
    for number in range(23):
        repo.comment(1, f"Remark number {number}.")
    await repo.merge(1, squash=True)
    base = await repo.commit({"later": "on main"})
    pages = [call("pr_feedback", page=page) for page in (1, 2, 3)]
    await thread.mention("one more change", *pages, write("second"), PUBLISH, "Changed.")
    assert "#1 was merged" in (await thread.notice()).content
    await thread.approve()
    assert "pull request #2" in (await thread.reply()).content
    feedback = world.model.requests[-1].results[:3]
    assert "Page 1 of 3" in feedback[0]
    assert re.findall(r"Remark number (\d+)", "".join(feedback)) == [str(number) for number in range(23)]
    second = repo.pull(2)
    assert second.head.startswith("sayso/one-more-change-")
    assert await repo.head(f"{second.head}^") == base
    assert await files_changed(repo, second) == ["second"]

    await thread.mention("and another", write("third"), PUBLISH, PUBLISH, "Changed.")
    card = await thread.card()
    repo.close(2)
    await thread.click(card, "approve")
    await thread.shows("#2 is now closed", card)
    assert "#2 was closed" in (await thread.notice()).content
    await thread.approve()
    reply = await thread.reply()
    assert "pull request #3" in reply.content
    assert "failed" not in reply.content
    assert await files_changed(repo, repo.pull(3)) == ["third"]
    pushed = [write.ref for write in world.github.writes if write.kind == "push"]
    assert pushed == [f"refs/heads/{pull.head}" for pull in (first, second, repo.pull(3))]
