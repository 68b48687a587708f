"""What a lead or an auditor looks for in the viewer."""

import asyncio
import csv
import html
import io
import json
import re
import time
from urllib.parse import urlencode

import pytest

from bot.receipts import Draft
from bot.receipts.figures import count
from bot.store.tables import Card, Permit, Run, Thread, new_id
from bot.web import viewer_link
from policies.actions import Bash, McpCall, Push, Share, Unshare
from tests.bot.receipts.books import SHA

DAY = 86400


async def listed(site, **query):
    return re.findall(r'href="receipt/(\w+)"', (await site.get(f"/receipts/?{urlencode(query)}")).text)


async def until_shown(site, words):
    async with asyncio.timeout(60):
        while words not in (text := (await site.get("/receipts/")).text):
            await asyncio.sleep(0.05)
    return text


async def add_run(books, repo, *, days_ago=0, cost=0.0, priced=True, cards=()):
    """`cards` are states, each with the seconds that the card waited until now."""
    thread = Thread(id=new_id("t"), channel="C1", ts="1", worker="w", repo=repo)
    at = time.time() - days_ago * DAY
    run = Run(thread_id=thread.id, requester="U1", cost_usd=cost, priced=priced, created_at=at, started_at=at)
    rows, owned = [thread, run], {"thread_id": thread.id, "run_id": run.id, "call": "c", "kind": "bash"}
    for state, waited in cards:
        card = Card(**owned, view={}, state=state, created_at=time.time() - waited)
        rows += [card, permit := Permit(**owned, requester="U1", card_id=card.id, action={}, digest="")]
        await books.append(Draft("decision", receipt=permit.id, repo=repo, kind="bash", status=state))
    async with books.database.transaction() as session:
        session.add_all(rows)


async def test_figures_are_counted_by_week_and_repository(any_books):
    await any_books.publish("Acme/App")
    await add_run(
        any_books, "Acme/App", cost=1.5, cards=[("approved", 600), ("denied", 1800), ("expired", 9)]
    )
    await add_run(any_books, "acme/app", priced=False, cards=[("approved", 1200)])
    await add_run(any_books, None, days_ago=8, cost=2)
    await add_run(any_books, "acme/app", days_ago=15, cost=99)
    counts = await count(any_books.database, [time.time() - 14 * DAY, time.time() - 7 * DAY], ["push"])
    assert counts.keys() == {(0, ""), (1, "acme/app")}
    new, old = counts[1, "acme/app"], counts[0, ""]
    assert (new.changes, new.runs, new.unpriced, new.cost, new.cards_per_run, new.denials) == (
        1,
        2,
        1,
        1.5,
        2,
        1,
    )
    assert (new.median_wait, old.cost, old.median_wait) == (pytest.approx(1200, abs=60), 2, None)


async def test_the_front_page_counts_only_what_the_visitor_may_read(books, site):
    for repo, cost in (("acme/app", 1.25), ("acme/secret", 40)):
        await books.publish(repo)
        await add_run(books, repo, cost=cost)
    await site.enter(None)
    assert "<strong>4</strong>" in await until_shown(site, "<strong>$41.25</strong>")
    assert "<strong>$40.00</strong>" in (await site.get("/receipts/?repo=Acme/Secret")).text
    text = (await site.enter("U1")).text
    assert ("<strong>$1.25</strong>" in text, "secret" in text) == (True, False)


@pytest.mark.parametrize("added", [0, 5])
async def test_deleting_the_end_of_the_chain_is_noticed_even_if_it_grows_again(books, site, added):
    await books.publish()
    await site.enter(None)
    await until_shown(site, "10 entries, as of")
    books.tamper("DELETE FROM entries WHERE seq > 7")
    await books.append(*[Draft("run")] * added)
    assert "Entry 10, with the hash" in await until_shown(site, "Chain broken")
    assert "Chain broken" in (await site.get("/receipts/")).text


async def test_a_command_that_failed_shows_its_exit_code_and_can_be_filtered_for(books, site):
    await books.record(Bash("echo '\"exit_code\":1'", "/w"), evidence={"exit_code": 0})
    failed = await books.record(Bash("echo '\"exit_code\":0'", "/w"), evidence={"exit_code": 10})
    refused = await books.record(McpCall("s", "t", "{}"), evidence={"is_error": True})
    await site.enter(None)
    assert await listed(site, status="errored") == [refused, failed]
    for path in ("", f"receipt/{failed}", "run/run_1"):
        assert 'errored">exit code 10<' in (await site.get(f"/receipts/{path}")).text
    assert "(exit code 10)" in (await books.audit("list", "--status", "errored")).out


async def test_whatever_a_row_or_card_shows_finds_its_receipt(books, site):
    receipt = await books.record(Bash("ls", "/w"))
    zoe = await books.record(Bash("ls", "/w"), requester="U3", run="run_2", authority={})
    shown = re.findall(r"<time>(.*?)</time>", (await site.enter(None)).text)[-1]
    assert receipt in await listed(site, since=shown, until=shown)
    for query in (
        {"person": "sample asker"},
        {"person": "@Approver"},
        {"run": receipt[:12]},
        {"run": receipt[5:]},
    ):
        assert await listed(site, **query) == [receipt]
    assert await listed(site, person="ZOE") == [zoe]
    assert "Nobody named" in (await site.get("/receipts/?person=Uma")).text
    await books.record(Bash("ls", "/w"), requester="U4")
    assert "Zoë Sample (U3), Zoë Sample (U4)" in (await site.get("/receipts/?person=zoë sample")).text
    assert await listed(site, person="Zoë Sample (U3)") == [zoe]


async def test_a_later_push_links_its_pull_request_and_a_share_names_who_revoked_it(books, site):
    await books.publish()
    push = await books.record(Push("acme/app", "sayso/cents", SHA, "b" * 40), evidence={"sha": "b" * 40})
    share = await books.record(Share("share_1", "d", 7 * DAY), evidence={"expires_at": 1_800_000_000})
    await books.record(Unshare("share_1"), requester="U3", authority={"by": "policy", "rule": "unshare"})
    assert "Revoked by Zoë Sample" in (await site.enter(None)).text
    assert "acme/app/pull/7" in (await site.get(f"/receipts/receipt/{push}")).text
    text = (await site.get(f"/receipts/receipt/{share}")).text
    assert all(words in text for words in ("By Zoë Sample", "2027-01-15 08:00 UTC", "7 days"))
    assert not re.search("1800000000|604800", text)


async def test_someone_without_access_is_told_why(books, site):
    receipt, *_ = await books.publish()
    for user, reason in (
        ("U2", "that your GitHub account may read"),
        ("U6", "does not know your GitHub account"),
    ):
        for target in ({"thread": "C1:1.0"}, {"receipt": receipt}):
            text = html.unescape((await site.enter(user, **target)).text)
            assert (reason in text, "acme/app" in text, "No receipts match" in text) == (True, False, False)


async def test_an_export_holds_all_that_the_filter_shows_to_this_visitor(books, site):
    await books.fill(450)
    _, push, _ = await books.publish()
    await books.publish("acme/secret")
    await books.record(Bash("x", "/w"), repo="acme/app", link="=HYPERLINK(1)")

    async def rows(query):
        text = (await site.get(f"/receipts/export?{query}")).text
        return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))

    await site.enter(None)
    assert len({row["receipt"] for row in await rows("status=denied")}) == 450
    await site.enter("U1")
    assert [(row["receipt"], row["asked_by"]) for row in await rows("kind=push")] == [(push, "Sample Asker")]
    assert [row["link"] for row in await rows("kind=bash")] == ["'=HYPERLINK(1)"]
    assert json.loads((await site.get("/receipts/export?kind=push&format=jsonl")).text)["id"] == push
    await site.enter("U5")
    assert (await site.get("/receipts/export")).status == 503


@pytest.mark.thorough
async def test_a_lead_reads_the_front_page_and_goes_back_and_forth_in_a_browser(books, site, page, tmp_path):
    async def look(name):
        for width in (360, 1200):
            await page.set_viewport_size({"width": width, "height": 800})
            assert await page.evaluate("document.documentElement.scrollWidth") <= width
            await page.screenshot(path=tmp_path / f"{name}-{width}.png", full_page=True)

    for week in range(8):
        cards = [("denied" if week % 3 else "approved", week * 7 * DAY + 300)] * (week == 0)
        await add_run(books, f"acme/service-{week % 7}", days_ago=week * 7, cost=1 + week % 3, cards=cards)
    await books.publish()
    await books.record(Bash("make test", "/w"), repo="acme/app", evidence={"exit_code": 1})
    await site.enter(None)
    await until_shown(site, "The last 8 weeks")
    await page.goto(viewer_link(books.ledger, site.url, None))
    assert await page.locator(".tiles svg rect").count() == 40
    await look("front")

    await page.get_by_label("Person").fill("asker")
    await page.select_option("#status", "errored")
    await page.get_by_role("button", name="Filter").click()
    await page.wait_for_url("**status=errored**")
    assert await page.locator(".summary").all_inner_texts() == ["Run make test"]
    await look("filtered")
    await page.go_back()
    assert (await page.get_by_label("Person").input_value(), await page.input_value("#status")) == ("", "")

    await page.get_by_role("link", name="Timeline").first.click()
    await page.wait_for_url("**/run/run_1")
    shown = await page.inner_text("main")
    assert shown.index("Why are <b>totals</b> wrong") < shown.index("Commit")
    assert "openai/sample" not in shown
    await look("run")
    assert page.logged == []
