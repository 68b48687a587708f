"""The outside judges of the stand-ins and of the bot's payloads can fail."""

import pytest

from bot.demo.standins.faults import Call
from tests.world.contracts import reply_mismatches, slack_mismatches

PULLS = "GET /repos/{owner}/{repo}/pulls"


@pytest.mark.parametrize(
    ("route", "body"),
    [
        (PULLS, [{"number": "one"}]),
        (PULLS, [{"is_merged": True}]),
        (PULLS, [{"user": {"login": "a", "nickname": "b"}}]),
        (PULLS, {"pulls": []}),
        ("GET /repos/{owner}/{repo}/rules/branches/{ref}", [{"type": "no_such_rule"}]),
        ("GET /repos/{owner}/{repo}/invented", {}),
    ],
)
def test_an_invented_route_field_or_type_is_found(route, body):
    assert reply_mismatches(route, body)
    assert not reply_mismatches(PULLS, [{"number": 1, "user": {"login": "a"}, "body": None}])


@pytest.mark.parametrize(
    "block",
    [
        {"type": "section", "text": {"type": "mrkdwn", "text": "x" * 3001}},
        {"type": "actions", "elements": [{"type": "button", "action_id": "a", "text": "x" * 76}]},
        {"type": "invented"},
    ],
)
def test_a_block_that_the_sdk_would_refuse_is_found(block):
    assert slack_mismatches([Call("slack", "chat.postMessage", {"blocks": [block]})])
    assert not slack_mismatches([Call("slack", "chat.postMessage", {"blocks": [{"type": "divider"}]})])
