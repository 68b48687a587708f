"""The read-only receipt viewer, under /receipts/. Its links are relative, so it works behind any proxy."""

import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlencode

from aiohttp import web

from bot.errors import ConfigError, SaysoError
from bot.receipts import Filter, Ledger, Receipt, receipts_of, story
from bot.receipts.diffs import shown_diff
from bot.receipts.passes import read_pass
from bot.receipts.query import repositories, run_entries
from bot.receipts.receipt import STATUSES
from bot.receipts.typed import FIELDS, KINDS, parse_filter
from bot.store import Database
from bot.web.access import Access, IsAuditor, MayRead, NameOf, Visitor
from bot.web.chain_state import ChainWatch
from bot.web.pages import Pages

PAGE_SIZE = 50
RUN_PAGE_SIZE = 200
DIFF_BYTES = 300_000  # on the page; the download has all of it
_COOKIE = "sayso_receipts"

_Page = Callable[[web.Request, Visitor], Awaitable[web.Response]]


def viewer_routes(
    database: Database,
    ledger: Ledger,
    *,
    public_url: str | None,
    may_read: MayRead,
    is_auditor: IsAuditor,
    name_of: NameOf,
) -> list[web.RouteDef]:
    """`may_read` may be given a repository's name in lower case."""
    https = (public_url or "").startswith("https:")
    viewer = _Viewer(database, ledger, Access(may_read, is_auditor, name_of), https)
    return [
        web.get("/receipts", viewer.add_slash),
        web.get("/receipts/enter", viewer.enter),
        web.get("/receipts/", viewer.guarded(viewer.listing)),
        web.get("/receipts/receipt/{id}", viewer.guarded(viewer.receipt)),
        web.get("/receipts/diff/{id}", viewer.guarded(viewer.diff)),
        web.get("/receipts/run/{id}", viewer.guarded(viewer.run)),
    ]


class _Viewer:
    def __init__(self, database: Database, ledger: Ledger, access: Access, https: bool) -> None:
        self._database = database
        self._ledger = ledger
        self._access = access
        self._https = https
        self._pages = Pages()
        self._watch = ChainWatch(database, ledger)

    async def add_slash(self, _request: web.Request) -> web.Response:
        return self._redirect("receipts/")

    async def enter(self, request: web.Request) -> web.Response:
        """Moves the pass into a cookie, so that an address copied from the browser gives nothing away."""
        token = request.query.get("token", "")
        try:
            await self._ledger.current_signer()
        except ConfigError:
            return await self._stale_key()
        if (entry := read_pass(self._ledger, token)) is None:
            return await self._no_entry()
        if receipt := request.query.get("receipt"):
            response = self._redirect(f"receipt/{quote(receipt, safe='')}")
        else:
            thread = request.query.get("thread")
            response = self._redirect(f"./?{urlencode({'thread': thread})}" if thread else "./")
        age = entry.expires_at - int(time.time())
        # With no path, the cookie belongs to the folder that the browser sees, whatever a proxy puts first.
        response.set_cookie(
            _COOKIE, token, max_age=age, path="", httponly=True, samesite="Lax", secure=self._https or None
        )
        return response

    def guarded(self, page: _Page) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            try:
                await self._ledger.current_signer()  # a retired key must open nothing
            except ConfigError:
                return await self._stale_key()
            if (entry := read_pass(self._ledger, request.cookies.get(_COOKIE, ""))) is None:
                return await self._no_entry()
            if not request.match_info.get("id", "").isprintable():
                return await self._not_found()
            try:
                return await page(request, await self._access.visitor(entry.user))
            except SaysoError as error:
                return await self._pages.notice(500, "The receipts cannot be shown", str(error))

        return handle

    async def listing(self, request: web.Request, visitor: Visitor) -> web.Response:
        typed = {name: request.query.get(name, "").strip() for name in FIELDS}
        receipts: list[Receipt] = []
        try:
            wanted, problem = parse_filter(typed), ""
        except ConfigError as error:
            problem = str(error)[:1].upper() + str(error)[1:]
        else:
            receipts = await self._visible(request, visitor, wanted, PAGE_SIZE + 1)
        chosen = {name: text for name, text in typed.items() if text}
        more = len(receipts) > PAGE_SIZE
        return await self._render(
            "list.html",
            visitor,
            receipts[:PAGE_SIZE],
            status=400 if problem else 200,
            root="./",
            typed=typed,
            filtered=bool(chosen),
            problem=problem,
            kinds=KINDS,
            statuses=STATUSES,
            older=urlencode({**chosen, "before": receipts[PAGE_SIZE - 1].seq}) if more else "",
        )

    async def receipt(self, request: web.Request, visitor: Visitor) -> web.Response:
        if (receipt := await self._find(request, visitor)) is None:
            return await self._not_found()
        async with self._database.read() as session:
            diff = await shown_diff(session, receipt)
        data = (diff and diff.data) or b""
        return await self._render(
            "receipt.html",
            visitor,
            [receipt],
            diff=diff,
            diff_lines=_diff_lines(data[:DIFF_BYTES]),
            diff_is_cut=len(data) > DIFF_BYTES,
        )

    async def diff(self, request: web.Request, visitor: Visitor) -> web.Response:
        receipt = await self._find(request, visitor)
        async with self._database.read() as session:
            diff = await shown_diff(session, receipt) if receipt else None
        if diff is None or diff.data is None:
            return await self._not_found()
        headers = self._pages.headers | {"Content-Disposition": 'attachment; filename="approved.diff"'}
        return web.Response(body=diff.data, content_type="text/plain", headers=headers)

    async def run(self, request: web.Request, visitor: Visitor) -> web.Response:
        run = request.match_info["id"]
        receipts = await self._visible(request, visitor, Filter(run=run), RUN_PAGE_SIZE + 1)
        async with self._database.read() as session:
            entries = await run_entries(session, run)
        starts = [
            e for e in entries if await self._access.may_see(visitor, e.get("repo"), e.get("requester"))
        ]
        if not receipts and not starts:
            return await self._not_found()
        return await self._render(
            "run.html",
            visitor,
            receipts[:RUN_PAGE_SIZE][::-1],
            people=[entry.get("requester") for entry in starts],
            run=run,
            starts=starts,
            earlier=receipts[RUN_PAGE_SIZE - 1].seq if len(receipts) > RUN_PAGE_SIZE else None,
        )

    async def _visible(
        self, request: web.Request, visitor: Visitor, wanted: Filter, limit: int
    ) -> list[Receipt]:
        async with self._database.read() as session:
            repos = [] if visitor.sees_all else await repositories(session)
        reader = await self._access.reader(visitor, [r for r in repos if (wanted.repo or r).lower() == r])
        before = request.query.get("before", "")
        page = int(before) if before.isdecimal() and len(before) < 16 else None
        async with self._database.read() as session:
            return await receipts_of(session, replace(wanted, reader=reader, before=page), limit=limit)

    async def _find(self, request: web.Request, visitor: Visitor) -> Receipt | None:
        async with self._database.read() as session:
            found = await receipts_of(session, Filter(receipt=request.match_info["id"]), limit=1)
        if found and await self._access.may_see(visitor, found[0].repo, found[0].requester):
            return found[0]
        return None

    async def _render(
        self,
        template: str,
        visitor: Visitor,
        receipts: list[Receipt],
        people: Iterable[str | None] = (),
        root: str = "../",
        **values: Any,
    ) -> web.Response:
        users = {visitor.user, *people}
        for receipt in receipts:
            users |= {receipt.requester, receipt.authority.get("denied_by"), *receipt.approvers}
        return await self._pages.html(
            template,
            visitor=visitor,
            receipts=receipts,
            root=root,
            name=await self._access.names({user for user in users if user}),
            chain=await self._watch.state(),
            story=story,
            **values,
        )

    def _redirect(self, location: str) -> web.Response:
        return web.Response(status=303, headers=self._pages.headers | {"Location": location})

    async def _no_entry(self) -> web.Response:
        advice = "A link lasts an hour. For a new one, mention the bot in Slack with the word “receipts”."
        return await self._pages.notice(403, "You need a new link", advice)

    async def _not_found(self) -> web.Response:
        advice = "It does not exist, or it belongs to a repository that you may not read."
        return await self._pages.notice(404, "Nothing to show", advice)

    async def _stale_key(self) -> web.Response:
        advice = "The signing key has changed. The operator must restart the bot with the new one."
        return await self._pages.notice(503, "The viewer is not available", advice)


def _diff_lines(data: bytes) -> Iterator[tuple[str, str]]:
    """Each line with its style. Inside a hunk, `+++` is an added line and not a heading."""
    in_hunk = False
    for line in data.decode(errors="replace").removesuffix("\n").split("\n"):
        if line.startswith(("diff ", "@@")):
            in_hunk = line.startswith("@@")
            yield "hunk" if in_hunk else "file", line
        else:
            yield {"+": "added", "-": "removed"}.get(line[:1], "") if in_hunk else "about", line
