import shutil
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from playwright.async_api import async_playwright

from bot.demo.standins.loopback import serving
from bot.web import share_routes, viewer_link, viewer_routes
from tests.bot.receipts.books import any_books, books, postgres_url

__all__ = ["any_books", "books", "postgres_url"]

NAMES = {"U1": "Sample Asker", "U2": "Sample <i>Approver</i>", "U3": "Zoë Sample", "U4": "Zoë Sample"}


@pytest.fixture
async def site(books):
    """The pages on loopback. U1 may read acme/app, U9 is an auditor, and look-ups for U5 fail."""
    site = SimpleNamespace(readable={("U1", "acme/app")}, sharing=True)

    async def may_read(user, repo):
        if user == "U5":
            raise OSError("GitHub is down")
        return (user, repo.lower()) in site.readable

    async def is_auditor(user):
        return user == "U9"

    async def name_of(user):
        return NAMES[user]

    async def is_linked(user):
        return user != "U6"

    async def requests_of(thread, run):
        return [f"Why are <b>totals</b> wrong in {run}?"]

    async def get(address):
        async with client.get(address if "://" in address else site.url + address) as response:
            return SimpleNamespace(
                status=response.status, text=await response.text(), headers=response.headers
            )

    async def enter(user, **target):
        return await get(viewer_link(books.ledger, site.url, user, **target))

    app = web.Application()
    people = {"may_read": may_read, "is_auditor": is_auditor, "name_of": name_of}
    people |= {"is_linked": is_linked, "requests_of": requests_of}
    app.add_routes(viewer_routes(books.database, books.ledger, public_url=None, **people))
    app.add_routes(share_routes(books.database, lambda: site.sharing))
    async with (
        serving(app) as url,
        aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as client,
    ):
        site.url, site.get, site.enter = url, get, enter
        yield site


@pytest.fixture
async def page():
    """A Chromium page. Whatever it logs, such as a breach of the security policy, is in `page.logged`."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=program,
            ignore_default_args=["--disable-back-forward-cache"],  # people's browsers have it on
        )
        page = await browser.new_page(viewport={"width": 1200, "height": 800})
        page.logged = []
        page.on("console", lambda message: page.logged.append(message.text))
        yield page
        await browser.close()
