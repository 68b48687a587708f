"""Cards and replies stay within Slack's limits on any input, and progress within its rate."""

import re

import pytest

from bot.chat.cards import CardMessage, Exhibit, Question, dump_view, lay_out
from bot.chat.markup import clip_markup, fit, inline_code
from bot.demo.standins.slack.blocks import check_blocks
from bot.demo.standins.slack.records import words_in
from bot.slack.cards import card_post
from bot.slack.progress import BURST, UPDATES_PER_MINUTE, UpdateBudget
from bot.slack.replies import MAX_ANSWER, reply_posts
from bot.store.tables import Card, Permit
from policies import ApprovalRule

FILLERS = ["a", "&", "<!channel>", "\n", "\u202e", "```", "😀"]


def permit(kind, state, evidence):
    ids = {"thread_id": "t", "run_id": "r", "requester": "U1", "call": "c", "digest": "d"}
    return Permit(**ids, kind=kind, action={}, state=state, evidence=evidence)


@pytest.mark.parametrize("filler", FILLERS)
@pytest.mark.parametrize("state", ["pending", "approved", "expired"])
def test_a_card_fits_whatever_it_has_to_show(filler, state):
    long = filler * 3000
    exhibits = tuple(
        Exhibit(long, long, f"{n}.txt", limit) for n, limit in enumerate((1400, 800, 1200, 2400))
    )
    question = Question(
        "publish", "Publish?", long, (long,) * 10 + ("The last.",), (("A", long),) * 4, exhibits
    )
    rule = ApprovalRule(tuple(f"U{n:010}" for n in range(500)), approvals_needed=2)
    view, _ = lay_out(question, str, "U1", rule)
    card = Card(thread_id="t", run_id="r", call="c", kind="publish", view=dump_view(view), state=state)
    permits = [permit(kind, "failed", {"error": long}) for kind in ("commit", "push", "pull_request")]

    post = card_post(CardMessage.of(card, permits))
    check_blocks(post.blocks)
    assert len(post.text) <= 4000
    assert "The last." in words_in(post.blocks)


@pytest.mark.parametrize("filler", FILLERS)
@pytest.mark.parametrize("length", [0, 9000])
def test_a_reply_fits_whatever_comes_under_its_answer(filler, length):
    long = fit("x" + filler * 3000, 5000)
    *parts, reply = reply_posts("word " * (length // 5), long, [long], "run_1")
    for post in (*parts, reply):
        check_blocks(post.blocks)
    assert (reply.kind, reply.blocks[-1]["type"]) == ("reply", "actions")
    assert sum(words_in(post.blocks).count("word") for post in (*parts, reply)) == length // 5


def test_an_answer_over_the_limit_says_that_it_was_cut():
    reply = reply_posts("x" * (MAX_ANSWER + 1), "", [], None)[-1]
    assert "I cut the answer at 100,000 characters" in words_in(reply.blocks)


def test_markup_is_never_cut_inside_an_escape_or_a_link():
    text = "a &amp; <https://example.com|b> <@U1> c"
    for limit in range(1, len(text)):
        assert re.fullmatch(r"([^&<>]|&amp;|<[^<>]+>)*…", clip_markup(text, limit))
    assert inline_code("a`b\n<c>") == "`a'b &lt;c&gt;`"


def test_progress_has_a_small_burst_and_then_its_share_of_the_rate():
    budget = UpdateBudget()
    budget.workers = lambda: 2
    for _ in range(BURST):
        assert budget.wait() == 0
        budget.spend()
    assert 0 < budget.wait() <= 2 * 60 / UPDATES_PER_MINUTE
    budget.pause(600)
    assert budget.wait() > 500
