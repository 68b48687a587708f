"""Linking a GitHub account, and whose name goes on the work."""

import re

import pytest

from tests.changing import contents
from tests.end_to_end.guards import links_in
from tests.world import FIX, PUBLISH


async def code_for(thread, user):
    await thread.mention("link", user=user)
    return re.search(r"`([\w-]+)`", (await thread.private(user)).content)[1]


@pytest.mark.thorough
async def test_a_request_is_kept_until_its_author_is_linked_and_the_work_then_names_them(world):
    newcomer, latecomer = (world.slack.add_user(f"U0{n.upper()}", n).id for n in ("Newcomer", "Latecomer"))
    world.repo.set_access("new-dev", "write")
    world.github.browser.interval = 1
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.", user=newcomer)
    told = (await thread.reply()).content
    assert "`link`" in told
    assert "kept your request" in told

    world.github.browser.enter_code(await code_for(thread, newcomer), "new-dev", authorize=False)
    assert "linked to" not in (await thread.private(newcomer)).content
    assert world.model.requests == []

    code = await code_for(thread, newcomer)
    await world.restart()
    world.github.browser.enter_code(code, "new-dev")
    assert "linked to the GitHub account new-dev" in (await thread.private(newcomer)).content
    card = await thread.approve()
    await thread.reply()
    assert code not in thread.text + world.log
    assert not links_in(thread.replies[0])

    (pull,) = world.repo.pulls
    commit = await world.repo.git("log", "-1", "--format=%an%n%ae%n%B", pull.head)
    account = world.github.user("new-dev")["id"]
    assert commit.startswith(f"Newcomer\n{account}+new-dev@users.noreply.")
    for text in (commit, pull.body, *await thread.read(card)):
        assert "@new-dev" in text
        assert f"/archives/{thread.channel}/p{thread.ts.replace('.', '')}" in text
    assert b"ghu_" not in b"".join(contents(world.home.glob("sayso.db*")).values())

    withdrawn = await world.mention("delete add", "Deleted.", user=latecomer)
    await withdrawn.reply()
    await withdrawn.mention("stop", user=latecomer)
    assert "dropped the request" in (await withdrawn.reply()).content
    waiting = await world.mention("explain add", "It subtracts.", user=latecomer)
    await waiting.reply()
    world.timeout = 30  # half of the time between two rounds of housekeeping
    world.configure({"users": {latecomer: "bystander"}})
    assert "It subtracts." in (await waiting.reply()).content
    assert withdrawn.posts("progress")[1:] == []
    assert "Deleted." not in withdrawn.text
