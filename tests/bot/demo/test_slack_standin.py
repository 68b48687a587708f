"""The Slack stand-in refuses what Slack refuses, as seen by slack_sdk and Bolt."""

import asyncio
from contextlib import asynccontextmanager

import aiohttp
import pytest
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from bot.demo.standins.loopback import serving
from bot.demo.standins.slack import SlackStandin

BUTTON = {"type": "button", "action_id": "go", "value": "1", "text": {"type": "plain_text", "text": "Go"}}


@pytest.fixture
async def slack():
    async with SlackStandin() as slack:
        slack.add_user("U1", "Sam")
        slack.add_channel("C1", "general")
        yield slack


@pytest.fixture
def client(slack):
    return AsyncWebClient(slack.bot_token, base_url=slack.api_url, retry_handlers=[])


async def error_of(call):
    with pytest.raises(SlackApiError) as failure:
        await call
    return failure.value.response["error"]


def section(text, **options):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, **options}}


def bolt(client, secret, seen, failures=0):
    app = AsyncApp(client=client, signing_secret=secret, process_before_response=True)

    @app.event("app_mention")
    @app.event("message")
    async def on_event(event):
        seen.append(event)
        if len(seen) <= failures:
            raise RuntimeError("not stored")

    @app.action("go")
    async def on_click(ack, action):
        seen.append(action)
        await ack()

    return app


@asynccontextmanager
async def connected(slack, client, seen, failures=0):
    handler = AsyncSocketModeHandler(bolt(client, slack.signing_secret, seen, failures), slack.app_token)
    before = len(slack.courier.sockets)
    await handler.connect_async()
    await slack.until(lambda: len(slack.courier.sockets) > before)
    yield
    await handler.close_async()


async def test_tokens_scopes_and_membership_are_checked(slack, client):
    slack.add_channel("C2", "elsewhere", joined=False)
    assert "chat:write" in (await client.auth_test()).headers["x-oauth-scopes"]
    assert await error_of(client.auth_test(token="wrong")) == "invalid_auth"
    assert await error_of(client.apps_connections_open(app_token=slack.bot_token)) == "not_allowed_token_type"
    assert await error_of(client.api_call("chat.sing")) == "unknown_method"
    assert await error_of(client.chat_postMessage(channel="C2", text="x")) == "not_in_channel"
    slack.scopes.remove("im:read")
    assert await error_of(client.conversations_info(channel=slack.dm_channel("U1").id)) == "missing_scope"
    assert slack.needed_scopes == {"chat:write", "im:read"}


async def test_blocks_past_a_limit_are_refused(slack, client):
    empty_code = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": ""}]}
    for blocks in (
        [section("x" * 3001)],
        [section("")],
        [section("x", emoji=True)],
        [section("x")] * 51,
        [{"type": "actions", "elements": [BUTTON, BUTTON]}],
        [{"type": "actions", "elements": [{**BUTTON, "value": "v" * 2001}]}],
        [{"type": "header", "text": {"type": "mrkdwn", "text": "x"}}],
        [{"type": "rich_text", "elements": [empty_code]}],
    ):
        assert (
            await error_of(client.chat_postMessage(channel="C1", text="x", blocks=blocks)) == "invalid_blocks"
        )
    long = client.chat_postMessage(channel="C1", text="x", blocks=[section("x" * 3000)] * 5)
    assert await error_of(long) == "msg_blocks_too_long"
    assert not slack.messages


async def test_an_update_keeps_metadata_and_replies_are_paged(slack, client):
    root = await slack.say("C1", "U1", "a < b https://example.com/?a&b.", deliver=False)
    assert root.text == "a &lt; b <https://example.com/?a&amp;b>."
    metadata, place = (
        {"event_type": "note", "event_payload": {"key": "k"}},
        {"channel": "C1", "thread_ts": root.ts},
    )
    for _ in range(16):
        posted = await client.chat_postMessage(**place, text="x", blocks=[section("x")], metadata=metadata)
    private = await client.chat_postEphemeral(**place, user="U1", text="psst")
    await client.chat_update(channel="C1", ts=posted["ts"], text="y")

    assert (
        await error_of(client.chat_update(channel="C1", ts=posted["ts"], text="y" * 4001)) == "msg_too_long"
    )
    assert (
        await error_of(client.chat_update(channel="C1", ts=private["message_ts"], text="y"))
        == "message_not_found"
    )
    replies = await client.conversations_replies(channel="C1", ts=root.ts, include_all_metadata=True)
    pages = [page["messages"] async for page in replies]
    assert [len(page) for page in pages] == [16, 2]
    assert pages[1][1]["metadata"] == metadata and "blocks" not in pages[1][1]
    plain = await client.conversations_replies(channel="C1", ts=root.ts)
    assert "event_payload" not in plain["messages"][1]["metadata"]


async def test_pings_and_unfurls_are_recorded(slack, client):
    quiet = [section("@here &lt;!channel&gt; https://example.com/a", verbatim=True)]
    await client.chat_postMessage(
        channel="C1", text="@here", blocks=quiet, unfurl_links=False, unfurl_media=False
    )
    assert (slack.pings, slack.unfurls) == ([], [])
    await client.chat_postMessage(channel="C1", text="<@U1>", blocks=[section("@here https://example.com/a")])
    assert ([ping.target for ping in slack.pings], slack.unfurls) == (
        ["U1", "here"],
        ["https://example.com/a"],
    )


async def test_files_go_both_ways_and_a_missing_scope_gets_the_login_page(slack, client):
    root = await slack.say("C1", "U1", "data", files={"a.csv": "1,2"}, deliver=False)
    await client.files_upload_v2(channel="C1", thread_ts=root.ts, filename="b.bin", file=b"\0\1")
    assert slack.thread("C1", root.ts)[1].files == slack.uploads and slack.uploads[0].content == b"\0\1"
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {slack.bot_token}"}) as http:
        assert await (await http.get(root.files[0].url)).text() == "1,2"
        slack.scopes.remove("files:read")
        page = await http.get(root.files[0].url)
        assert (page.status, page.content_type) == (200, "text/html")


async def test_posts_are_rate_limited_once_that_is_switched_on(slack, client):
    slack.server.rate_limits = True
    posts = [client.chat_postMessage(channel="C1", text="x") for _ in range(8)]
    refused = [
        each for each in await asyncio.gather(*posts, return_exceptions=True) if isinstance(each, Exception)
    ]
    assert refused and all(int(each.response.headers["Retry-After"]) > 0 for each in refused)
    slack.clock.advance(3)
    await client.chat_postMessage(channel="C1", text="x")
    assert len(slack.messages) == 9 - len(refused)


async def test_a_fault_can_follow_the_effect_or_prevent_it(slack, client):
    slack.faults.fail("chat.postMessage", error="internal_error", after=True)
    assert await error_of(client.chat_postMessage(channel="C1", text="posted")) == "internal_error"
    hold = slack.faults.hold("chat.*", when=lambda call: call.arguments["text"] == "held")
    held = asyncio.create_task(client.chat_postMessage(channel="C1", text="held"))
    await hold.reached()
    hold.discard()
    with pytest.raises(aiohttp.ClientError):
        await held
    assert [message.text for message in slack.messages] == ["posted"]


async def test_a_mention_comes_twice_and_sockets_take_turns(slack, client):
    first, second = [], []
    async with connected(slack, client, first), connected(slack, client, second):
        await slack.mention("C1", "U1", "hello")
        assert [event["type"] for event in first + second] == ["app_mention", "message"]
        await slack.courier.disconnect()
        await slack.until(lambda: len(slack.courier.sockets) == 2)
        await slack.dm("U1", f"<@{slack.bot_user}> hello")
    assert len(first + second) == 3 and all(each.acked for each in slack.courier.deliveries)


async def test_an_event_is_retried_until_acknowledged_and_a_click_is_not(slack, client):
    await client.chat_postMessage(channel="C1", text="x", blocks=[{"type": "actions", "elements": [BUTTON]}])
    assert not (await slack.click(slack.messages[0], "go", "U1")).acked
    await slack.say("C1", "U1", "while nothing listens")
    slack.courier.ack_timeout, seen = 0.5, []
    async with connected(slack, client, seen, failures=1):
        await slack.courier.settled()
    attempts = [each for each in slack.courier.deliveries if each.payload["event"]["user"] == "U1"]
    assert [(each.attempt, each.acked) for each in attempts[:2]] == [(1, False), (2, True)]
    assert {each["type"] for each in seen} == {"message"}


@pytest.mark.parametrize("right_secret", [True, False])
async def test_http_deliveries_are_signed(slack, client, right_secret):
    seen = []
    app = bolt(client, slack.signing_secret if right_secret else "wrong", seen)
    async with serving(app.web_app()) as origin:
        slack.courier.request_urls = [f"{origin}/slack/events"]
        await client.chat_postMessage(
            channel="C1", text="x", blocks=[{"type": "actions", "elements": [BUTTON]}]
        )
        await slack.mention("C1", "U1", "hello")
        assert (await slack.click(slack.messages[0], "go", "U1")).acked == right_secret
    assert len(seen) == (3 if right_secret else 0)


async def test_a_modal_opens_once_for_a_fresh_trigger_and_within_slacks_limits(slack, client):
    def modal(title, *blocks):
        return {"type": "modal", "title": {"type": "plain_text", "text": title}, "blocks": list(blocks)}

    trigger = slack.modals.offer("T1", "U1")
    assert await error_of(client.views_open(trigger_id=trigger, view=modal("x" * 25))) == "invalid_blocks"
    opened = await client.views_open(trigger_id=trigger, view=modal("Diff", section("one")))
    await client.views_update(view_id=opened["view"]["id"], view=modal("Diff", section("two")))
    assert slack.modals.open["U1"].content == "two"
    assert await error_of(client.views_open(trigger_id=trigger, view=modal("Diff"))) == "exchanged_trigger_id"
    slack.modals.trigger_lifetime = -1
    late = slack.modals.offer("T2", "U1")
    assert await error_of(client.views_open(trigger_id=late, view=modal("Diff"))) == "expired_trigger_id"
