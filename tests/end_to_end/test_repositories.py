"""Which repository and base a thread gets, and what it is told when it can have neither."""

import pytest

from tests.world import FIX, NO_REPO_CHANNEL, PUBLISH, call

WHERE = call("bash", command="cat where")


@pytest.mark.thorough
async def test_a_thread_works_on_the_repository_and_base_that_its_first_mention_names(world):
    lib = await world.add_repository("acme/Lib", {"where": "develop"}, default_branch="develop")
    await lib.commit({"where": "release"}, branch="release/1.x")
    write = call("write", path="new", content="new")

    for text, base in (
        ("in ACME/lib, see src/app.py and/or docs", "develop"),
        (f"{lib.url}/blob/develop/where needs a neighbour base:release/1.x.", "release/1.x"),
    ):
        thread = await world.mention(text, WHERE, write, PUBLISH, "Added.")
        card = await thread.approve()
        await thread.reply()
        assert f"→ {base}" in card.content
        assert world.model.requests[-1].results[0] == base.partition("/")[0]
        assert lib.pulls[-1].base == base
        assert await lib.head(f"{lib.pulls[-1].head}^") == await lib.head(base)
    assert lib.pulls[0].head.startswith("sayso/see-src-app-py-and-")

    thread = await world.mention("explain acme/lbi", "Explained.")
    assert "Did you mean this channel's acme/app?" in (await thread.reply()).content
    await thread.mention("no, acm/app")
    assert "not installed on acm/app" in (await thread.reply()).content
    await thread.mention("sorry, acme/lib", "Explained.")
    assert "No unpublished changes in acme/Lib" in (await thread.reply()).content
    assert "explain acme/lbi" in world.model.requests[-1].prompt

    thread = await world.dm("why https://github.com/other/thing/issues/1 and/or this", "No idea.")
    assert "works with no repository" in (await thread.notice()).content
    assert "No idea." in (await thread.reply()).content


@pytest.mark.thorough
@pytest.mark.world(config='limits.outage_wait = "2s"')
async def test_a_request_that_cannot_start_gets_cause_and_fix_and_can_be_tried_again(world):
    empty = await world.add_repository("acme/empty", None)
    thread = await world.mention("acme/empty: add a file")
    assert (await thread.reply()).content == (
        "acme/empty has no commits yet. Push a first commit, such as a README, then ask again."
    )

    typo = await world.mention("fix acme/ap", channel=NO_REPO_CHANNEL)
    assert "not installed on acme/ap, or no repository has that name" in (await typo.reply()).content
    await typo.mention("I meant acme/app base:nope")
    assert "no branch named `nope`" in (await typo.reply()).content
    await typo.mention("then base:a..b")
    assert "Check its spelling" in (await typo.reply()).content
    await world.repo.commit({"later": "a commit that the mirror lacks"})
    for fault, cause in (
        (lambda: world.faults.rate_limit("GET /repos/*", retry_after=900, times=None), "rate limit"),
        (lambda: world.faults.fail("git refs", times=None), "could not reach acme/app"),
    ):
        outage = fault()
        await typo.mention("base:main then")
        reply = await typo.reply()
        assert cause in reply.content
        assert "again" in reply.content
        outage.release()
    assert world.model.requests == []

    await typo.mention("try again", "It works.")
    assert "No unpublished changes in acme/app" in (await typo.reply()).content
    await empty.commit({"where": "the first commit"})
    await thread.mention("done, go ahead", WHERE, "Added.")
    await thread.reply()
    assert world.model.requests[-1].last.text == "the first commit"
    assert "add a file" in world.model.requests[-1].prompt


@pytest.mark.thorough
async def test_a_base_that_is_rewritten_renamed_or_archived_under_a_thread_loses_no_work(world):
    repo = world.repo
    clean = await repo.head()
    await repo.commit({"leaked.txt": "oops"})
    thread = await world.mention("fix add", FIX, "Fixed.")
    await thread.reply()

    repo.archived = True
    await thread.mention("publish it", PUBLISH, "I could not.")
    assert "acme/app is archived" in (await thread.notice()).content
    reply = await thread.reply()
    reader = await world.mention("explain add", "It subtracts.")
    assert "I can read it but not publish" in (await reader.notice()).content
    await reader.reply()
    assert thread.cards == []

    repo.archived, repo.default_branch = False, "trunk"
    await repo.move_branch("trunk", clean)
    await repo.move_branch("main", None)
    await thread.click(reply, "publish")
    assert "the base is now the default branch, `trunk`" in (await thread.notice()).content
    await thread.approve()
    await thread.reply()
    (pull,) = repo.pulls
    assert (pull.title, pull.base) == ("Fix add", "trunk")
    assert await repo.git("diff", "--name-only", clean, pull.head) == "calc.py"
    assert await repo.head(f"{pull.head}^") == clean
