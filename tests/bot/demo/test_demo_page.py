"""The real `sayso demo`, driven in Chromium. Screenshots are left in pytest's temporary folder."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import pytest
from openpyxl import load_workbook
from playwright.async_api import async_playwright, expect

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
# scripts/check-install names a copy that is installed outside the checkout.
SAYSO = [os.environ["INSTALLED_SAYSO"]] if "INSTALLED_SAYSO" in os.environ else [sys.executable, "-m", "bot"]
OURS = {} if "INSTALLED_SAYSO" in os.environ else {"PYTHONPATH": str(Path(__file__).parents[3])}
PATIENCE = 90_000
HOSTILE = "<img src=x onerror=alert(1)> & <b>bold</b>"

pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH"),
    pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed"),
    pytest.mark.timeout(400),
]


@asynccontextmanager
async def demo(folder, *options):
    """Yields the page. The user's own settings are traps: using any of them would stop the bot."""
    (scratch := folder / "tmp").mkdir()
    (folder / ".env").write_text("SAYSO_DATABASE_URL=wrong\n")
    own = {"SLACK_BOT_TOKEN": "wrong", "SAYSO_CONFIG": "/absent.toml", "SAYSO_SIGNING_KEY": "wrong"}
    process = await asyncio.create_subprocess_exec(
        *(*SAYSO, "demo", "--port", "0", "--no-browser", *options),
        cwd=folder,
        env={"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(scratch), **OURS, **own},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=CHROMIUM)
            page = await (await browser.new_context(viewport={"width": 1360, "height": 860})).new_page()
            page.set_default_timeout(PATIENCE)
            expect.set_options(timeout=PATIENCE)
            problems, said = [], ""
            page.on("pageerror", lambda error: problems.append(error))
            page.on("console", lambda message: message.type == "error" and problems.append(message.text))
            while not (url := re.search(r"The playground is at (\S+)", said)):
                line = await process.stdout.readline()
                assert line, said
                said += line.decode()
            await page.goto(url[1])
            try:
                yield page
            finally:
                await page.screenshot(path=folder / "last.png")
            assert problems == []
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGINT)  # as a terminal sends Ctrl-C
        said = (await process.communicate())[0].decode()
    assert (process.returncode, "Traceback" in said) == (0, False), said
    assert list(scratch.iterdir()) == []


async def press(page, name):
    await page.get_by_role("button", name=name).click()


async def decide(page, style):
    await page.locator(f".message.waiting .button.{style}").click()
    await expect(page.locator(".message.waiting")).to_have_count(0)


async def write(page, text):
    await page.get_by_role("textbox", name="Message").fill(text)
    await press(page, "Send")


def reply(page):
    return page.locator(".sayso_reply").last


async def on_a_phone(page, picture):
    """Nothing sticks out sideways."""
    await page.set_viewport_size({"width": 375, "height": 900})
    await press(page, re.compile("^Thread$"))
    await page.screenshot(path=picture)
    assert await page.evaluate("[document.body, messages].every((e) => e.scrollWidth <= e.clientWidth)")
    await page.set_viewport_size({"width": 1360, "height": 860})


async def test_a_suggested_task_ends_in_a_pull_request_after_one_click(tmp_path):
    async with demo(tmp_path) as page:
        await expect(page.get_by_text("Scripted model")).to_be_visible()
        await page.screenshot(path=tmp_path / "welcome.png")
        await press(page, "Fix a bug")
        await expect(page.locator(".message.waiting")).to_contain_text("cents * (100 - percent) // 100")
        await expect(page.locator(".ledger dd")).to_have_text(["0", "0", "0"])
        await page.screenshot(path=tmp_path / "card.png")
        await on_a_phone(page, tmp_path / "phone-publish.png")

        await decide(page, "primary")
        await expect(reply(page)).to_contain_text("The tests pass")
        await expect(page.locator("#pull .added")).to_contain_text("cents * (100 - percent) // 100")
        await expect(page.locator(".ledger dd")).to_have_text(["3", "3", "0"])
        await expect(page.locator(".proof")).to_contain_text("Approved by @ada, who also asked for it")
        await expect(page.locator(".sayso_card")).to_have_count(1)
        await page.screenshot(path=tmp_path / "pull.png")
        await on_a_phone(page, tmp_path / "phone-record.png")

        await page.locator(".tabs").get_by_role("button", name="Receipts").click()
        await expect(page.locator(".receipts .succeeded")).to_have_count(4)
        await page.screenshot(path=tmp_path / "receipts.png")
        async with page.expect_popup() as popup:
            await page.get_by_role("link", name="Open a pull request into main").click()
        await expect((await popup.value).locator("body")).to_contain_text("Take discounts as a percentage")

        await press(page, "New thread")
        await write(page, HOSTILE)
        await expect(reply(page)).to_contain_text("I am a scripted model")
        await expect(page.locator(".message").first).to_contain_text(HOSTILE)

        origin = page.url.partition("/#")[0]
        for headers in (
            {},
            {"Origin": "http://example.com"},
            {"Host": "a.example", "Origin": "http://a.example"},
        ):
            async with aiohttp.request(
                "POST", f"{origin}/suggestion?index=0&user=U0ADA", headers=headers
            ) as answer:
                assert answer.status == 403


@pytest.mark.thorough
async def test_commands_files_and_shares_work_on_a_copy_of_the_users_own_project(tmp_path):
    (project := tmp_path / "My project").mkdir()
    (project / "notes.txt").write_text(HOSTILE)
    async with demo(tmp_path, "--repo", str(project)) as page:
        await press(page, "Run something dangerous")
        await expect(page.locator(".message.waiting")).to_contain_text("rm -rf")
        await page.get_by_label("You are").select_option(label="Cleo (can read)")
        await page.locator(".message.waiting .primary").click()
        await expect(page.locator(".private")).to_contain_text("Only visible to you")
        await on_a_phone(page, tmp_path / "phone-command.png")
        await page.get_by_label("You are").select_option(index=0)
        await expect(page.locator(".private")).to_have_count(0)
        await decide(page, "danger")
        await expect(reply(page)).to_contain_text("denied", ignore_case=True)
        await write(page, "run: cat notes.txt && test 1 '<' 2")
        await expect(reply(page)).to_contain_text(HOSTILE)

        await press(page, "Open a pull request")
        await decide(page, "primary")
        await expect(page.locator("#pull .added")).to_contain_text("notes.txt")
        await expect(reply(page)).to_be_visible()
        await write(page, "share")
        await expect(page.locator(".message.waiting")).to_be_visible()
        await on_a_phone(page, tmp_path / "phone-share.png")
        await decide(page, "primary")
        async with page.expect_popup() as popup:
            await page.locator('#messages a[href*="/s/"]').first.click()
        await expect((await popup.value).locator("body")).to_contain_text("lists the top level")

        await press(page, "New thread")
        csv = {
            "name": "my costs.csv",
            "mimeType": "text/csv",
            "buffer": b"\xef\xbb\xbfItem;Cost\r\na;2\r\n=b;3.5\r\n",
        }
        await page.get_by_label("Attach").set_input_files(csv)
        await write(page, "Make a workbook of this")
        async with page.expect_download() as download:
            await page.get_by_role("link", name=".xlsx").click()
        await (await download.value).save_as(workbook := tmp_path / "back.xlsx")
        assert load_workbook(workbook).active["B4"].value == "=SUM(B2:B3)"
        assert load_workbook(workbook, data_only=True).active["B4"].value == 5.5

        await press(page, "Turn a CSV")
        await expect(reply(page)).to_contain_text("4370")
        await page.screenshot(path=tmp_path / "workbook.png")
        await on_a_phone(page, tmp_path / "phone-workbook.png")
        await press(page, "App Home")
        await expect(page.locator("#home")).to_contain_text("Your recent runs")
    assert [(path.name, path.read_text()) for path in project.iterdir()] == [("notes.txt", HOSTILE)]


@pytest.mark.thorough
async def test_the_days_story_keeps_one_pull_request_and_everyones_work(tmp_path):
    async with demo(tmp_path) as page:

        async def play(*steps, cards=1):
            for step in steps:
                await press(page, step)
            for _ in range(cards):
                decided = await page.locator(".sayso_card:not(.waiting)").count()
                await expect(page.locator(".message.waiting")).to_be_visible()
                await on_a_phone(page, tmp_path / f"phone-story-{decided}.png")
                await page.locator(".message.waiting .primary").click()
                await expect(page.locator(".sayso_card:not(.waiting)")).to_have_count(decided + 1)

        await play("An alert fires")
        await play("A check fails")
        await play("Ben leaves a review", cards=2)
        await play("main moves", cards=0)
        await expect(page.locator("#pull")).to_contain_text("cannot be merged")
        await page.screenshot(path=tmp_path / "conflict.png")
        await play()
        await play("Ben pushes", "Ben merges", cards=0)

        await expect(page.locator(".pull .status").first).to_have_text("merged")
        await expect(page.locator(".pull")).to_have_count(1)
        await expect(page.locator(".sayso_card")).to_have_count(5)
        await expect(page.locator(".pull .box", has_text="Agreed")).to_contain_text("on shop/cart.py")
        for kept in (
            "+An empty cart has no average price.",
            "return None",
            "Prices are documented",
            "no longer fails",
        ):
            await expect(page.locator(".pull")).to_contain_text(kept)


@pytest.mark.thorough
async def test_the_page_keeps_track_of_what_waits_and_who_you_are_until_you_start_over(tmp_path):
    async with demo(tmp_path) as page:
        await page.get_by_label("You are").select_option(label="Ben (can write)")
        await press(page, "App Home")
        await expect(page.locator("#home")).to_contain_text("Nothing is waiting")
        await press(page, "Run something dangerous")
        await expect(page.locator("#home")).to_contain_text("rm -rf")
        await page.reload()
        await expect(page.get_by_label("You are")).to_have_value("U0BEN")

        await press(page, "New thread")
        await expect(page.locator(".threads .mark")).to_have_count(1)
        await expect(page).to_have_title("(1) Sayso playground")
        await on_a_phone(page, tmp_path / "phone-elsewhere.png")
        await page.get_by_role("link", name="A card in another thread").click()
        await expect(page.locator(".message.waiting")).to_be_visible()
        await write(page, "help")
        await page.set_viewport_size({"width": 1360, "height": 400})
        await expect(page.locator("#messages")).to_contain_text("Mention me with a task")
        await page.locator("#messages").evaluate("(log) => log.scrollTop = log.scrollHeight")
        await press(page, "A card is waiting")
        await expect(page.locator(".message.waiting .primary")).to_be_in_viewport()
        await page.set_viewport_size({"width": 1360, "height": 860})

        await write(page, "run: sleep 3; echo $((1 + 1))nd")
        await expect(page.locator(".message.waiting")).to_have_count(0)
        await write(page, "run: echo $((1 + 2))rd")
        await write(page, "run: echo $((1 + 3))th")
        for said in ("2nd", "3rd", "4th", "A newer message took the place of rm -rf"):
            await expect(page.locator("#messages")).to_contain_text(said)
        await expect(page.locator("#messages")).not_to_contain_text("Not run")
        await page.screenshot(path=tmp_path / "several.png")

        page.on("dialog", lambda dialog: dialog.accept())
        await press(page, "Start over")
        await expect(page.locator(".welcome")).to_be_visible()
        await expect(page.locator(".threads")).to_have_count(0)
        await write(page, "run: echo $((2 + 3))th")
        await expect(reply(page)).to_contain_text("5th")
        await press(page, "Fix a bug")
        await expect(page.locator(".message.waiting")).to_be_visible()
        await press(page, "Stop")
        await expect(page.locator("#messages")).to_contain_text("Mention me to carry on")
        await write(page, "Carry on!")
        await expect(page.locator(".message.waiting")).to_contain_text("Take discounts as a percentage")


@pytest.mark.thorough
async def test_the_story_goes_on_after_a_denial_and_starts_again_after_an_early_merge(tmp_path):
    async with demo(tmp_path) as page:
        await press(page, "An alert fires")
        await decide(page, "danger")
        await expect(reply(page)).to_contain_text("was denied")
        await press(page, "Ask Sayso again")
        await decide(page, "primary")
        await press(page, "Merge as Ben")
        await expect(page.locator(".ending")).to_contain_text("merged, which ends the story")

        await press(page, "Start the story again")
        await press(page, "New thread")
        await write(page, "auto push on")
        await expect(page.locator(".message")).to_have_count(2)
        await press(page, "An alert fires")
        await decide(page, "danger")  # no preference covers a run that nobody typed
        await press(page, "Ask Sayso again")
        await expect(page.locator(".message.waiting")).to_be_visible()
        await expect(page.locator(".message.waiting")).to_contain_text("from outside the team")  # nor this
        await decide(page, "primary")
        await expect(page.get_by_role("button", name="A check fails")).to_be_enabled()

        await press(page, "Fix a bug")
        await expect(page.locator("#messages")).to_contain_text("Pushed to")
        await expect(page.locator("#messages")).not_to_contain_text(
            re.compile("Nothing was pushed|final answer")
        )
        await page.screenshot(path=tmp_path / "preference.png")


@pytest.mark.thorough
async def test_a_csv_gets_the_right_total_or_a_plain_reason(tmp_path):
    async with demo(tmp_path) as page:

        async def send(content, text, expected):
            replies = await page.locator(".sayso_reply").count()
            if content is not None:
                file = {"name": "costs.CSV", "mimeType": "text/csv", "buffer": content}
                await page.get_by_label("Attach").set_input_files(file)
            await write(page, text)
            await expect(page.locator(".sayso_reply")).to_have_count(replies + 1)
            await expect(reply(page)).to_contain_text(expected, timeout=1000)

        await send(None, "Make a workbook", "no CSV file")
        await send(b"", "Make a workbook", "It is empty")
        await send(
            "Artikel;Preis\r\nCafé;12,50\r\nTee;7,25\r\nKuchen;18\r\n".encode("cp1252"), "", "I have the file"
        )
        await send(None, "Make a workbook", "Line 2 is not UTF-8")
        await send(None, "It is Windows-1252", "Preis: =SUM(B2:B4) is 37.75")
        await expect(page.locator(".sheet").last).to_contain_text("Café")
        await expect(page.locator("#messages")).not_to_contain_text("Traceback")


@pytest.mark.thorough
async def test_a_second_thread_reuses_the_environment_that_the_first_set_up(tmp_path):
    async with demo(tmp_path) as page:
        await press(page, "Set up the environment")
        await expect(page.locator(".message.waiting")).to_contain_text("python3 -m venv")
        await page.screenshot(path=tmp_path / "card.png")
        await decide(page, "primary")
        await expect(reply(page)).to_contain_text("cached for every thread")
        built_at = re.search(r"[\d:]{8} UTC", await reply(page).inner_text())[0]
        await press(page, "New thread")
        await press(page, "Reuse it in a second thread")
        await expect(reply(page)).to_contain_text("with no card")
        await expect(reply(page)).to_contain_text(built_at)


@pytest.mark.thorough
async def test_an_issue_is_fixed_and_undone_and_a_pull_request_is_reviewed(tmp_path):
    async with demo(tmp_path) as page:
        await press(page, "Fix an issue")
        await expect(page.locator(".message.waiting")).to_contain_text("acme/shop#1 by cleo")
        await decide(page, "primary")
        await expect(reply(page)).to_contain_text("The tests pass")
        await expect(page.locator("#pull")).to_contain_text("Fixes #1")
        await press(page, "Undo")
        await expect(page.locator(".message.waiting")).to_contain_text("Close pull request #2?")
        await page.screenshot(path=tmp_path / "undo.png")

        await press(page, "Review a pull request")
        await expect(page.locator("#messages")).to_contain_text("Post this review of cleo's pull request?")
        await page.screenshot(path=tmp_path / "review.png")
        await decide(page, "primary")
        await expect(reply(page)).to_contain_text("Posted the review")
        await expect(page.locator("#pull")).to_contain_text("Multiply first.")
