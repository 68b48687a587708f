"""Entering the viewer: a link's pass becomes a cookie, which every page then checks."""

import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from aiohttp import web

from bot.errors import ConfigError, SaysoError
from bot.receipts import Ledger
from bot.receipts.passes import Pass, read_pass
from bot.web.access import Access, Visitor
from bot.web.pages import Pages

_COOKIE, _VISIT_COOKIE = "sayso_receipts", "sayso_visit"

Page = Callable[[web.Request, Visitor], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Entrance:
    ledger: Ledger
    access: Access
    pages: Pages
    https: bool

    async def add_slash(self, _request: web.Request) -> web.Response:
        return self._redirect("receipts/")

    async def enter(self, request: web.Request) -> web.Response:
        """Moves the pass into a cookie, so that an address copied from the browser gives nothing away."""
        token = request.query.get("token", "")
        if not isinstance(entry := await self._check(token), Pass):
            return entry
        if receipt := request.query.get("receipt"):
            response = self._redirect(f"receipt/{quote(receipt, safe='')}")
        else:
            thread = request.query.get("thread")
            response = self._redirect(f"./?{urlencode({'thread': thread})}" if thread else "./")
        self._set_cookie(response, _COOKIE, token, entry.expires_at - int(time.time()))
        return response

    def guarded(self, page: Page) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        async def handle(request: web.Request) -> web.StreamResponse:
            if not isinstance(entry := await self._check(request.cookies.get(_COOKIE, "")), Pass):
                return entry
            if not request.match_info.get("id", "").isprintable():
                return await self.pages.notice(
                    404, "Nothing to show", "That is not the id of a receipt or a run."
                )
            try:
                response = await page(request, await self.access.visitor(entry.user))
            except SaysoError as error:
                return await self.pages.notice(500, "The receipts cannot be shown", str(error))
            # Despite no-store, Chrome's Back restores a page from memory unless a cookie has changed.
            # Its form would then hold the next page's filter.
            self._set_cookie(response, _VISIT_COOKIE, secrets.token_hex(4))
            return response

        return handle

    async def _check(self, token: str) -> Pass | web.Response:
        """The pass, or the page that says why it opens nothing."""
        try:
            await self.ledger.current_signer()  # a retired key must open nothing
        except ConfigError:
            advice = "The signing key has changed. The operator must restart the bot with the new one."
            return await self.pages.notice(503, "The viewer is not available", advice)
        advice = "A link lasts an hour. For a new one, mention the bot in Slack with the word “receipts”."
        return read_pass(self.ledger, token) or await self.pages.notice(403, "You need a new link", advice)

    def _set_cookie(
        self, response: web.StreamResponse, name: str, value: str, age: int | None = None
    ) -> None:
        # With no path, the cookie belongs to the folder that the browser sees, whatever a proxy puts first.
        response.set_cookie(
            name, value, max_age=age, path="", httponly=True, samesite="Lax", secure=self.https or None
        )

    def _redirect(self, location: str) -> web.Response:
        return web.Response(status=303, headers=self.pages.headers | {"Location": location})
