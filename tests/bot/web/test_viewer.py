import asyncio
import html
import re
import time

import pytest

from bot.receipts import Draft, Ledger
from bot.receipts.passes import Pass
from bot.store import blobs
from bot.web import viewer_link
from bot.web.chain_state import ChainWatch
from policies.actions import Bash, Network
from tests.bot.receipts.books import DIFF


async def until_shown(site, words):
    async with asyncio.timeout(60):
        while words not in (text := (await site.get("/receipts/")).text):
            await asyncio.sleep(0.05)
    return text


async def test_nothing_opens_without_a_valid_link(books, site):
    receipt, *_ = await books.publish()
    honest = Pass("U1", int(time.time()) + 60).sealed(books.ledger)
    operator = Pass(None, int(time.time()) + 60).sealed(books.ledger)
    expired = Pass(None, int(time.time()) - 1).sealed(books.ledger)
    for token in ("", "é.é", expired, operator.split(".")[0] + "." + honest.split(".")[1]):
        assert (await site.get(f"/receipts/enter?token={token}")).status == 403
    for path in ("", "/", f"/receipt/{receipt}", f"/diff/{receipt}", "/run/run_1"):
        assert (await site.get(f"/receipts{path}")).status == 403


async def test_a_link_from_another_process_works_until_the_key_is_rotated(books, site):
    link = (await books.audit("link", SAYSO_PUBLIC_URL=site.url)).out.strip()
    assert "Operator" in (await site.get(link)).text
    await (await Ledger.open(books.database, books.settings)).rotate()
    assert [(await site.get(address)).status for address in ("/receipts/", link)] == [403, 403]


async def test_people_see_only_what_they_may_read(books, site):
    _, mine, _ = await books.publish("Acme/App")
    _, hidden, _ = await books.publish("acme/secret", run="run_2")
    own = await books.record(Bash("ls", "/w"), run="run_3")
    others = await books.record(Bash("ls", "/w"), run="run_4", requester="U3")
    everything = {mine: "run_1", hidden: "run_2", own: "run_3", others: "run_4"}
    for user, expected in [("U1", {mine, own}), ("U2", set()), ("U9", {*everything}), (None, {*everything})]:
        listing = (await site.enter(user)).text
        for receipt, run in everything.items():
            status = 200 if receipt in expected else 404
            assert (receipt in listing) == (receipt in expected)
            assert (receipt in (await site.get(f"/receipts/?run={run}")).text) == (receipt in expected)
            assert (await site.get(f"/receipts/receipt/{receipt}")).status == status
            assert (await site.get(f"/receipts/run/{run}")).status == status
        assert (await site.get(f"/receipts/diff/{hidden}")).status == (200 if hidden in expected else 404)
    await site.enter("U1")
    assert hidden not in (await site.get("/receipts/?repo=acme/secret")).text
    site.readable.clear()
    assert (await site.get(f"/receipts/diff/{mine}")).status == 404


async def test_a_failed_look_up_hides_receipts_and_says_so(books, site):
    receipt, *_ = await books.publish()
    text = (await site.enter("U5")).text
    assert receipt not in text
    assert "could not be checked" in text


async def test_a_link_opens_its_thread_or_receipt(books, site):
    receipt, *_ = await books.publish()
    elsewhere = await books.record(Bash("ls", "/w"), thread="C2:2.0")
    text = (await site.enter("U9", thread="C1:1.0")).text
    assert (receipt in text, elsewhere in text) == (True, False)
    assert "The exact action" in (await site.enter("U9", receipt=receipt)).text


async def test_paging_reaches_every_receipt_once(books, site):
    await books.fill(120)
    await site.enter(None)
    seen, query = [], ["?kind=bash"]
    while query:
        text = (await site.get(f"/receipts/{html.unescape(query[0])}")).text
        seen += re.findall(r'href="receipt/(\w+)"', text)
        query = re.findall(r'href="([^"]+)" rel="next"', text)
    assert seen == [f"r{n}" for n in range(119, -1, -1)]


async def test_bad_filters_are_explained(site):
    await site.enter(None)
    response = await site.get('/receipts/?since="><b>soon')
    assert (response.status, "Since must be an age" in response.text, "<b>" in response.text) == (
        400,
        True,
        False,
    )
    for path, status in [("/?before=" + "9" * 99, 200), ("/?run=a%00", 400), ("/run/a%00", 404)]:
        assert (await site.get(f"/receipts{path}")).status == status


async def test_a_diff_is_shown_only_if_it_is_the_approved_one(books, site):
    receipt, *_ = await books.publish()
    await site.enter(None)
    assert (await site.get(f"/receipts/diff/{receipt}")).text == DIFF.decode()
    async with books.database.transaction() as session:
        await blobs.put(session, "C1:1.0", "diff/1", b"+something harmless")
    text = (await site.get(f"/receipts/receipt/{receipt}")).text
    assert ("something harmless" in text, "does not have the SHA-256" in text) == (False, True)


async def test_the_banner_follows_the_chain(books, site):
    await books.publish()
    await site.enter(None)
    await books.record(Bash("ls", "/w"), "started")
    assert "1 with no outcome" in await until_shown(site, "12 entries, as of")
    books.tamper("UPDATE entries SET line = replace(line, 'U2', 'U9') WHERE seq = 3")
    assert "Entry 3 " in await until_shown(site, "Chain broken")


@pytest.mark.thorough
async def test_the_chain_is_not_read_again_for_each_page(any_books):
    await any_books.fill(500)
    watch = ChainWatch(any_books.database, any_books.ledger)
    async with asyncio.timeout(60):
        while (first := await watch.state()).verdict != "verified":
            await asyncio.sleep(0.05)
        await any_books.append(Draft("run"))
        while (second := await watch.state()).entries != 501:
            await asyncio.sleep(0.05)
    assert second.as_of == first.as_of


async def test_an_auditor_goes_from_the_link_to_the_approved_diff_in_a_browser(books, site, page, tmp_path):
    async def look(name):
        for width in (360, 1200):
            await page.set_viewport_size({"width": width, "height": 800})
            assert await page.evaluate("document.documentElement.scrollWidth") <= width
            await page.screenshot(path=tmp_path / f"{name}-{width}.png", full_page=True)

    await books.record(Network(("pypi.org",)), repo="acme/app", authority={"by": "policy", "approvers": []})
    hostile = "<img src=x onerror=alert(1)> " + "long" * 30
    denial = {"by": "approval", "approvers": ["U2"], "denied_by": "U2"}
    await books.record(Bash(hostile, "/w"), "denied", repo="acme/app", authority=denial)
    await books.record(Bash("make", "/w"), "unknown", evidence={"url": "javascript:alert(1)"})
    await books.publish()

    await page.goto(viewer_link(books.ledger, site.url, "U1"))
    assert (page.url, await page.evaluate("document.cookie")) == (f"{site.url}/receipts/", "")
    assert hostile in await page.inner_text("main")
    assert await page.locator("img, i, script").count() == 0
    await look("list")
    await page.select_option("#kind", "pull_request")
    await page.get_by_role("button", name="Filter").click()
    await page.wait_for_url("**kind=pull_request**")
    await page.locator(".summary").click()
    await page.wait_for_selector(".diff")
    assert "Approved by Sample <i>Approver</i>" in await page.inner_text("main")
    assert "<script>" in await page.locator(".added").first.inner_text()
    assert (
        await page.locator(".added").first.evaluate("e => getComputedStyle(e).backgroundColor")
        != "rgba(0, 0, 0, 0)"
    )
    await look("receipt")
    await page.get_by_text("Timeline of its run").click()
    await page.wait_for_url("**/run/run_1")
    assert await page.locator(".summary").count() == 6
    assert await page.locator("a[href^=javascript]").count() == 0
    await look("run")
    assert page.logged == []
