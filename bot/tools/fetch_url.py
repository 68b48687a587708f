"""`fetch_url`: a web page as text. Its host is allowed, approved and receipted like any other."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property, partial

from yarl import URL

from agent.errors import ToolError
from agent.loop import Allow, Decision
from agent.sandboxes.egress.addresses import is_public, join_authority, literal
from agent.tools import ToolOutput
from agent.tools.function import Signature
from agent.web_pages import fetch_page, parse_url
from bot.chat.cards import Exhibit, Question
from bot.chat.quoting import quote_source
from bot.gate.stop import Interrupted
from bot.store import blobs
from bot.tools.active import ActiveRun
from bot.tools.call import Call, Proposal
from bot.tools.kind import Arguments, Tool
from bot.tools.network import granted_network, with_network
from bot.tools.sources import Sources
from bot.workspace.egress import Egress
from policies import parse_host
from policies.actions import Network
from policies.network import WEB_PORTS, uncovered

PAGE = 16_000  # characters
KEPT = "page/"  # the thread's latest page, so that reading on in it needs no second request or card
CHOICES = (("approve", "Approve once"), ("approve_run", "Approve the host for this run"))


@dataclass
class FetchUrl(Tool):
    name, needs_repository = "fetch_url", False
    sources: Sources

    @cached_property
    def signature(self) -> Signature:
        return Signature(self._propose, name=self.name)

    async def _propose(self, url: str, page: int = 1) -> Proposal:
        """Read a web page as text. A new host needs approval."""
        address = parse_url(url)
        host = _host(address)
        if (number := literal(address.raw_host or "")) and not is_public(number):
            raise ToolError(
                f"{number} is a private or local address, which no approval can open. "
                "For a server in your sandbox, use curl."
            )
        question = Question(
            "network",
            "Fetch this page?",
            f"fetch a page from {host}",
            (f"{host} gets all of this address. Approved for the run, it is open to commands too.",),
            exhibits=(Exhibit("Address", str(address), "address.txt"),),
            choices=CHOICES,
        )
        return Proposal((Network((host,)),), question, shown={"url": str(address)})

    async def decide(self, call: Call, arguments: Arguments) -> Decision:
        active, url = call.active, parse_url(arguments["url"])
        if active.mask(str(url)) != str(url):
            raise ToolError("That address holds what looks like a secret, so it is not fetched.")
        is_open = not uncovered([*active.policy.network.allow, *active.grants.hosts], [_host(url)])
        if await call.permits() or not (is_open or await _kept(active, url, arguments)):
            return await call.authorise(partial(self._propose, arguments["url"]))
        await call.mark_started()
        return Allow()

    async def run(self, call: Call, arguments: Arguments) -> ToolOutput:
        active, url, page = call.active, parse_url(arguments["url"]), arguments.get("page", 1)
        permits = call.approved
        if not permits and (text := await _kept(active, url, arguments)):
            return _page(url, text, page)
        if not permits and uncovered(active.policy.network.allow, [_host(url)]):
            permits = await granted_network(call)
        egress = Egress(lambda: active.policy.network.allow)
        output = await with_network(call, permits, egress, partial(self._fetch, active, egress, url, page))
        if permits:
            await call.settle()
        return output

    async def _fetch(self, active: ActiveRun, egress: Egress, url: URL, page: int) -> ToolOutput:
        """A failure is the tool's result, so that the receipt still counts the connections that were made."""
        try:
            async with active.interrupt.during(repeatable=False):
                fetched = await fetch_page(
                    url, egress.allows, allow_private=egress.operator_listed, on_attempt=egress.note
                )
        except ToolError as error:
            return ToolOutput(str(error), is_error=True)
        except Interrupted:
            return ToolOutput("The run was stopped.", is_error=True)
        await self.sources.note_outside(active, str(URL(fetched.url).with_query(None)))
        async with active.change() as change:
            await blobs.drop(change.session, change.thread.id, KEPT)
            await blobs.put(
                change.session, change.thread.id, _name(url), fetched.text.encode(errors="replace")
            )
        return _page(URL(fetched.url), fetched.text, page)


def _host(url: URL) -> str:
    host = join_authority(url.raw_host or "", url.port or 443)
    try:
        return parse_host(host.rpartition(":")[0] if url.port in WEB_PORTS else host)
    except ValueError as error:
        raise ToolError(str(error)) from error


def _name(url: URL) -> str:
    return KEPT + hashlib.sha256(str(url).encode()).hexdigest()


async def _kept(active: ActiveRun, url: URL, arguments: Arguments) -> str:
    """Empty for a first page, which is always fetched anew."""
    if arguments.get("page", 1) <= 1:
        return ""
    async with active.claim.read() as session:
        return (await blobs.get(session, active.thread.id, _name(url)) or b"").decode()


def _page(url: URL, text: str, page: int) -> ToolOutput:
    pages = max(1, math.ceil(len(text) / PAGE))
    page = min(max(page, 1), pages)
    shown = text[(page - 1) * PAGE : page * PAGE] or "(no text: the page may need JavaScript)"
    more = f"\nPage {page} of {pages}. Pass `page` for the others." * (pages > 1)
    return ToolOutput(quote_source(str(url), [("text", shown)]) + more)
