"""The read-only receipt viewer, under /receipts/. Its links are relative, so it works behind any proxy."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

from aiohttp import web

from bot.errors import SaysoError
from bot.receipts import Filter, Ledger, Receipt, receipts_of, story
from bot.receipts.diffs import shown_diff
from bot.receipts.query import related, repositories, run_entries
from bot.receipts.typed import FILTER_STATUSES, KINDS
from bot.store import Database
from bot.tools.registry import audited
from bot.web.access import Access, IsAuditor, IsLinked, MayRead, NameOf, Visitor
from bot.web.chain_state import ChainState, ChainWatch
from bot.web.entrance import Entrance
from bot.web.export import FORMATS, exported
from bot.web.overview import MEASURES, Overviews
from bot.web.pages import Pages
from bot.web.search import read_search

PAGE_SIZE = 50
RUN_PAGE_SIZE = 200
DIFF_BYTES = 300_000  # on the page; the download has all of it

RequestsOf = Callable[[str, str], Awaitable[Sequence[str]]]


def viewer_routes(
    database: Database,
    ledger: Ledger,
    *,
    public_url: str | None,
    may_read: MayRead,
    is_auditor: IsAuditor,
    name_of: NameOf,
    is_linked: IsLinked | None = None,
    requests_of: RequestsOf | None = None,
) -> list[web.RouteDef]:
    """`may_read` may be given a repository's name in lower case. `requests_of` takes a thread and a run."""
    access, pages = Access(may_read, is_auditor, name_of, is_linked), Pages()
    entrance = Entrance(ledger, access, pages, (public_url or "").startswith("https:"))
    overviews = Overviews(database, {each.kind for each in audited()} - {"attestation"})
    viewer = _Viewer(database, access, pages, ChainWatch(database, ledger), overviews, requests_of)
    return [
        web.get("/receipts", entrance.add_slash),
        web.get("/receipts/enter", entrance.enter),
        web.get("/receipts/", entrance.guarded(viewer.listing)),
        web.get("/receipts/export", entrance.guarded(viewer.export)),
        web.get("/receipts/receipt/{id}", entrance.guarded(viewer.receipt)),
        web.get("/receipts/diff/{id}", entrance.guarded(viewer.diff)),
        web.get("/receipts/run/{id}", entrance.guarded(viewer.run)),
    ]


@dataclass(frozen=True)
class _Viewer:
    database: Database
    access: Access
    pages: Pages
    watch: ChainWatch
    overviews: Overviews
    requests_of: RequestsOf | None

    async def listing(self, request: web.Request, visitor: Visitor) -> web.Response:
        search = await read_search(request.query, self.database, self.access)
        wanted = search.wanted and await self._restricted(request, visitor, search.wanted)
        receipts = await self._found(wanted, PAGE_SIZE + 1) if wanted else []
        chosen = {name: text for name, text in search.typed.items() if text}

        def is_counted(repo: str) -> bool:
            assert wanted is not None
            return (wanted.repo or repo).lower() == repo and (
                not wanted.reader or repo in wanted.reader.repos
            )

        is_front = bool(wanted and chosen.keys() <= {"repo"} and not wanted.before)
        # Both may wait a moment for their count, so they wait together.
        overview, chain = await asyncio.gather(
            self.overviews.of(is_counted) if is_front else asyncio.sleep(0), self.watch.state()
        )
        return await self._render(
            "list.html",
            visitor,
            receipts[:PAGE_SIZE],
            status=400 if search.problem else 200,
            root="./",
            chain=chain,
            typed=search.typed,
            chosen=chosen,
            problem=search.problem,
            why_none=await self._why_none(visitor, wanted) if wanted and not receipts else "",
            is_front=is_front,
            overview=overview,
            measures=MEASURES,
            kinds=KINDS,
            statuses=FILTER_STATUSES,
            older=urlencode({**chosen, "before": receipts[-2].seq}) if receipts[PAGE_SIZE:] else "",
        )

    async def export(self, request: web.Request, visitor: Visitor) -> web.StreamResponse:
        search, format = (
            await read_search(request.query, self.database, self.access),
            request.query.get("format", "csv"),
        )
        if search.wanted is None or format not in FORMATS:
            return await self.pages.notice(
                400, "Nothing to export", search.problem or "The format is csv or jsonl."
            )
        wanted = await self._restricted(request, visitor, search.wanted)
        if visitor.unsure:
            advice = "Some of your access could not be checked, so the export would lack receipts. Try again."
            return await self.pages.notice(503, "Nothing was exported", advice)
        download = {"Content-Disposition": f'attachment; filename="receipts.{format}"'}
        response = web.StreamResponse(headers=self.pages.headers | download)
        response.content_type, response.charset = FORMATS[format], "utf-8"
        await response.prepare(request)
        try:
            async for piece in exported(self.database, self.access, wanted, format):
                await response.write(piece)
        except (SaysoError, ConnectionError):
            if request.transport:
                request.transport.abort()  # so that half of an export never looks like a whole one
        return response

    async def receipt(self, request: web.Request, visitor: Visitor) -> web.Response:
        if (receipt := await self._find(request, visitor)) is None:
            return await self._not_found(visitor)
        async with self.database.read() as session:
            diff, other = await shown_diff(session, receipt), await related(session, receipt)
        data = (diff and diff.data) or b""
        return await self._render(
            "receipt.html",
            visitor,
            [receipt],
            people=other.people if other else (),
            other=other,
            diff=diff,
            diff_lines=_diff_lines(data[:DIFF_BYTES]),
            diff_is_cut=len(data) > DIFF_BYTES,
        )

    async def diff(self, request: web.Request, visitor: Visitor) -> web.Response:
        receipt = await self._find(request, visitor)
        async with self.database.read() as session:
            diff = await shown_diff(session, receipt) if receipt else None
        if diff is None or diff.data is None:
            return await self._not_found(visitor)
        headers = self.pages.headers | {"Content-Disposition": 'attachment; filename="approved.diff"'}
        return web.Response(body=diff.data, content_type="text/plain", headers=headers)

    async def run(self, request: web.Request, visitor: Visitor) -> web.Response:
        run = request.match_info["id"]
        receipts = await self._found(
            await self._restricted(request, visitor, Filter(run=run)), RUN_PAGE_SIZE + 1
        )
        async with self.database.read() as session:
            entries = await run_entries(session, run)
        starts = [e for e in entries if await self.access.may_see(visitor, e.get("repo"), e.get("requester"))]
        if not receipts and not starts:
            return await self._not_found(visitor)
        thread = starts[0].get("thread") if starts else None
        return await self._render(
            "run.html",
            visitor,
            receipts[:RUN_PAGE_SIZE][::-1],
            people=[entry.get("requester") for entry in starts],
            run=run,
            starts=starts,
            requests=await self.requests_of(thread, run) if self.requests_of and thread else (),
            earlier=receipts[RUN_PAGE_SIZE - 1].seq if len(receipts) > RUN_PAGE_SIZE else None,
        )

    async def _restricted(self, request: web.Request, visitor: Visitor, wanted: Filter) -> Filter:
        """To what the visitor may see, from the page that the address names."""
        async with self.database.read() as session:
            repos = [] if visitor.sees_all else await repositories(session)
        reader = await self.access.reader(visitor, [r for r in repos if (wanted.repo or r).lower() == r])
        before = request.query.get("before", "")
        return replace(
            wanted, reader=reader, before=int(before) if before.isdecimal() and len(before) < 16 else None
        )

    async def _found(self, wanted: Filter, limit: int) -> list[Receipt]:
        async with self.database.read() as session:
            return await receipts_of(session, wanted, limit=limit)

    async def _why_none(self, visitor: Visitor, wanted: Filter) -> str:
        """Only a thread's link is told that there are hidden receipts: Slack has listed them already."""
        if wanted.reader is None or visitor.unsure:
            return ""
        if wanted.thread and await self._found(Filter(thread=wanted.thread), 1):
            hidden = not await self._found(Filter(thread=wanted.thread, reader=wanted.reader), 1)
            return (
                f"This thread has receipts that you may not see. {await self.access.limits(visitor)}"
                if hidden
                else ""
            )
        return "" if wanted.reader.repos else await self.access.limits(visitor)

    async def _find(self, request: web.Request, visitor: Visitor) -> Receipt | None:
        found = await self._found(Filter(receipt=request.match_info["id"]), 1)
        if found and await self.access.may_see(visitor, found[0].repo, found[0].requester):
            return found[0]
        return None

    async def _render(
        self,
        template: str,
        visitor: Visitor,
        receipts: list[Receipt],
        people: Iterable[str | None] = (),
        root: str = "../",
        chain: ChainState | None = None,
        **values: Any,
    ) -> web.Response:
        users = {visitor.user, *people, *(user for receipt in receipts for user in receipt.people)}
        return await self.pages.html(
            template,
            visitor=visitor,
            receipts=receipts,
            root=root,
            name=await self.access.names({user for user in users if user}),
            chain=chain or await self.watch.state(),
            story=story,
            **values,
        )

    async def _not_found(self, visitor: Visitor) -> web.Response:
        advice = f"It does not exist, or you may not read its repository. {await self.access.limits(visitor)}"
        return await self.pages.notice(
            404, "Nothing to show", "It does not exist." if visitor.sees_all else advice
        )


def _diff_lines(data: bytes) -> Iterator[tuple[str, str]]:
    """Each line with its style. Inside a hunk, `+++` is an added line and not a heading."""
    in_hunk = False
    for line in data.decode(errors="replace").removesuffix("\n").split("\n"):
        if line.startswith(("diff ", "@@")):
            in_hunk = line.startswith("@@")
            yield "hunk" if in_hunk else "file", line
        else:
            yield {"+": "added", "-": "removed"}.get(line[:1], "") if in_hunk else "about", line
