import hashlib
import json
import secrets
import time

from markdown_it import MarkdownIt

from bot.store.tables import SharedPage
from bot.web import SharedTurn, build_snapshot, snapshot_digest
from tests.bot.receipts.books import planted_secrets

ANSWER = """## What was wrong
`total` **dropped the cents**. See [the pull request](https://github.example/acme/app/pull/7).

```python
return round(amount, 2)
```

| Test | Count |
| --- | --: |
| passed | 14 |
"""
HOSTILE = [
    "<script>document.title = 'ran'</script>",
    "An <img src=/pixel> inline",
    "![pixel](/pixel)",
    "[a](javascript:alert(1)) [b](data:text/html,x)",
    "```\nleft open",
]
TURN = SharedTurn(
    "Sample Asker", ["Why is the total <b>wrong</b>?"], ANSWER, ["read", "bash", "edit", "bash"]
)


async def share(books, turns=(TURN,), **row):
    token = secrets.token_urlsafe(32)
    live = {
        "snapshot": build_snapshot("Keep the cents in totals", turns, ()),
        "token_sha256": hashlib.sha256(token.encode()).hexdigest(),
        "expires_at": time.time() + 600,
    }
    async with books.database.transaction() as session:
        session.add(SharedPage(thread_id="C1:1.0", run_id="run_1", requester="U1", **live | row))
    return f"/s/{token}"


def test_a_snapshot_holds_no_secret_and_no_environment():
    planted = [
        *planted_secrets(),
        ("a phrase that we know", "a phrase that we know"),
        ("```\nHOME=/home/someone\nREGION=north one\n```", "north one"),
        ("It has `DB_HOST=db.internal` set", "db.internal"),
        ("- CLUSTER=blue-7", "blue-7"),
        ("https://sayso.example/s/" + "Ab1_" * 10, "Ab1_" * 10),
    ]
    for sample, secret in planted:
        snapshot = build_snapshot(
            sample, [SharedTurn(sample, [sample], sample, [sample])], ["a phrase that we know"]
        )
        assert secret not in json.dumps(snapshot)


def test_a_snapshot_hides_a_whole_password_and_keeps_a_harmless_setting():
    text = "Set `MAX_RETRIES=3` and `DB_PASSWORD={}`.\n"
    text += "```\nDEBUG=true pytest\nTIMEOUT=30s\nSMTP_PIN={}\n```\npasswd: {}"
    turn = SharedTurn("A", ["Why?"], text.format("b7$Yq&2r", "4821", "b7$Yq&2r"))
    assert build_snapshot("", [turn], ())["turns"][0]["answer"] == text.format(*["[masked]"] * 3)


def test_the_digest_survives_storage_and_binds_every_word():
    snapshot = build_snapshot("odd \ud800\0", [TURN], ())
    assert snapshot_digest(json.loads(json.dumps(snapshot, sort_keys=True))) == snapshot_digest(snapshot)
    assert snapshot_digest(build_snapshot("odd", [TURN], ())) != snapshot_digest(snapshot)


async def test_a_share_is_served_both_ways_and_neither_cached_nor_indexed(books, site):
    path = await share(books)
    as_html, as_markdown = await site.get(path), await site.get(f"{path}.md")
    assert "<strong>dropped the cents</strong>" in as_html.text
    assert ANSWER in as_markdown.text
    assert "Tools: read (1), bash (2), edit (1)" in as_markdown.text
    for response in (as_html, as_markdown):
        assert response.headers["Cache-Control"] == "no-store"
        assert "noindex" in response.headers["X-Robots-Tag"]
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")


async def test_dead_and_unknown_links_look_alike(books, site):
    dead = [{"revoked": True}, {"expires_at": time.time() - 1}, {"snapshot": None}, {"token_sha256": None}]
    paths = [*[await share(books, **row) for row in dead], "/s/unknown", "/s/", "/s/%ff/%00"]
    responses = [await site.get(path + ending) for path in paths for ending in ("", ".md")]
    site.sharing = False
    responses.append(await site.get(await share(books)))
    assert len({(each.status, each.text, tuple(each.headers)) for each in responses}) == 1
    assert responses[0].status == 404


async def test_the_markdown_is_harmless_in_a_trusting_renderer(books, site):
    path = await share(books, [SharedTurn(text, [text], text) for text in HOSTILE])
    renderer = MarkdownIt("commonmark", {"html": True})
    renderer.validateLink = lambda url: True
    rendered = renderer.render((await site.get(f"{path}.md")).text)
    assert [tag for tag in ("<script", "<img", "<a ") if tag in rendered] == []
    assert rendered.count("<h2>Sayso</h2>") == len(HOSTILE)


async def test_a_share_page_loads_and_runs_nothing_in_a_browser(books, site, page, tmp_path):
    address = site.url + await share(
        books, [TURN, SharedTurn("Sample Tester", HOSTILE[:1], "\n\n".join(HOSTILE))]
    )
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    await page.goto(address)
    assert (await page.title(), requested, page.logged) == ("Keep the cents in totals · Sayso", [address], [])
    assert await page.locator("script, img, b").count() == 0
    assert await page.locator("main a").evaluate_all("all => all.map(a => a.protocol)") == ["https:"]
    for width in (360, 1200):
        await page.set_viewport_size({"width": width, "height": 800})
        assert await page.evaluate("document.documentElement.scrollWidth") <= width
        await page.screenshot(path=tmp_path / f"share-{width}.png", full_page=True)
    await page.get_by_role("link", name="Markdown").click()
    await page.wait_for_url("**.md")
    assert "# Keep the cents in totals" in await page.inner_text("body")
