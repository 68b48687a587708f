"""Shared threads, at /s/<token> and /s/<token>.md."""

import asyncio
import hashlib
from collections.abc import Callable
from datetime import UTC, datetime

from aiohttp import web

from bot.store import Database, shares
from bot.store.tables import SharedPage
from bot.web.markdown import to_html, to_markdown
from bot.web.pages import Pages


def share_routes(database: Database, enabled: Callable[[], bool]) -> list[web.RouteDef]:
    """Each request reads the share's row, so that revoking it, or turning sharing off, acts at once."""
    pages = Pages()

    async def serve(request: web.Request) -> web.Response:
        name = request.match_info["name"]
        page = await _live_page(database, name.removesuffix(".md")) if enabled() else None
        if page is None or page.snapshot is None or page.expires_at is None:
            advice = "It may have expired or been revoked. Ask whoever sent it for a new one."
            return await pages.notice(404, "This link does not work", advice)
        if name.endswith(".md"):
            return pages.text(await asyncio.to_thread(to_markdown, page.snapshot), "text/markdown")
        expires = datetime.fromtimestamp(page.expires_at, UTC)
        return await pages.html("share.html", snapshot=page.snapshot, expires=expires, name=name, md=to_html)

    return [web.get("/s/{name:.*}", serve)]


async def _live_page(database: Database, token: str) -> SharedPage | None:
    digest = hashlib.sha256(token.encode(errors="replace")).hexdigest()
    async with database.read() as session:
        return next(iter(await shares.live(session, token_sha256=digest)), None)
