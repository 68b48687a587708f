"""One tool call on its way through the gate: proposed, asked about, parked, and later performed."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace

from agent.loop import Allow, Decision, Pause, Refuse
from agent.tools import ToolOutput
from bot.chat import documents
from bot.chat.cards import CardView, Question, dump_view, lay_out, load_view
from bot.chat.markup import visible
from bot.chat.service import Chat
from bot.gate import Approvals, Gate
from bot.gate.approvals import rule_for
from bot.gate.journal import new_permit
from bot.gate.mutation import GitHubMutation, PlainMutation
from bot.store import blobs, cards, mail, permits, runs, workspaces
from bot.store.tables import Card, CardState, Json, Permit
from bot.store.threads import Change
from bot.tools.active import ActiveRun
from bot.tools.sources import Sources
from bot.tools.upload import SendFile, upload_action
from policies.actions import BaseAction, Upload

NEEDS = "call/"
DENIED = (
    "Not run: this was denied. Do not try it again, or another way to the same end, unless you are asked to."
)
SUPERSEDED = "Not run: the request for approval was withdrawn. Read the newest messages first."


@dataclass(frozen=True)
class Proposal:
    """`authority` is a card to raise, or the policy, grant or preference that already allows the actions.

    `needs` are the bytes that performing them takes, so that any worker can. `shown` goes into the receipts.
    `alternative` are the actions that the card's `approve_separate` allows in place of a push.
    """

    actions: tuple[BaseAction, ...]
    authority: Question | Json
    needs: Mapping[str, bytes] = field(default_factory=dict)
    shown: Json = field(default_factory=dict)
    alternative: tuple[BaseAction, ...] = ()


@dataclass
class Call:
    """`name` is the same whenever the call is offered again, after a click or a restart."""

    gate: Gate
    approvals: Approvals
    chat: Chat
    sources: Sources
    active: ActiveRun
    name: str | int
    approved: list[Permit] = field(default_factory=list)
    _nothing_to_do: str = ""
    _under_way: set[str] = field(default_factory=set)  # the permits that are in the gate just now

    def __post_init__(self) -> None:
        self.key = f"{self.active.run.id}:{self.name}:"
        self.resumed = self.active.run.started_call == self.key

    async def authorise(self, propose: Callable[[], Awaitable[Proposal | str]]) -> Decision:
        """Stores the proposal at first, and pauses at its card. After a click it reads the decision."""
        if not (proposed := await self.permits()):
            if isinstance(proposal := await self.active.patiently(propose), str):
                self._nothing_to_do = proposal
                return Allow()
            proposed = await self._store(proposal)
        state = await self.card_state() if proposed[0].card_id else "approved"
        if state == "draft" and await self._raise_card():
            return Pause()
        if state != "approved":
            await self.settle()
            return Refuse(DENIED if state == "denied" else SUPERSEDED)
        self.approved = [permit for permit in proposed if permit.state != "withheld"]
        if all(permit.state == "authorised" for permit in self.approved):
            self.active.check()  # at shutdown, what has not begun is left for the next start
        return Allow()

    async def put_question(self, question: Question) -> bool:
        """Raises a card that has no actions, unless it has been up already. True if the run has parked."""
        if await self.card() is None:
            await self._store(Proposal((), question))
        return await self.card_state() == "draft" and await self._raise_card()

    async def carry_out(self, perform: Callable[["Call", list[Permit]], Awaitable[ToolOutput]]) -> ToolOutput:
        """Performs what `authorise` allowed, and closes whatever that leaves open."""
        if not self.approved:
            return ToolOutput(self._nothing_to_do)
        output = await perform(self, self.approved)
        await self.settle()
        return output

    async def perform(self, permit: Permit, mutation: PlainMutation | GitHubMutation) -> Permit:
        self._under_way.add(permit.id)
        try:
            return await self.gate.perform(self.active.claim, permit, mutation)
        finally:
            self._under_way.discard(permit.id)

    async def settle(self, why_not_done: str = "Not attempted, because the step before it failed.") -> None:
        """Closes what is left open. Its needs stay until the run ends, as a crash may offer it again."""
        async with self.active.change() as change:
            of_call = await permits.within_call(change.session, change.thread.id, self.key)
            await self.approvals.settle(
                change, [p for p in of_call if p.id not in self._under_way], why_not_done
            )
            await blobs.drop(change.session, change.thread.id, f"{NEEDS}{self.key}file/")

    async def mark_started(self) -> None:
        """For a call that needs no permit: after a crash it is then known to have begun."""
        async with self.active.change():
            if not (must_end := self.active.must_end):
                self.active.run.started_call = self.key
        if must_end:
            self.active.check()

    async def permits(self, part: str = "") -> list[Permit]:
        """Those stored when the call was offered before."""
        return await self._permits(part) if self.resumed else []

    async def card(self) -> Card | None:
        async with self.active.claim.read() as session:
            return await cards.of_call(session, self.active.run.id, self.key)

    async def card_state(self) -> CardState | None:
        return card.state if (card := await self.card()) else None

    async def need(self, name: str) -> bytes:
        async with self.active.claim.read() as session:
            return await blobs.get(session, self.active.thread.id, f"{NEEDS}{self.key}{name}") or b""

    async def allow_file(self, change: Change, part: str, action: Upload, data: bytes) -> Permit:
        """A file for the thread needs no click, and has a receipt. `upload` then sends it."""
        await blobs.put(change.session, change.thread.id, f"{NEEDS}{self.key}file/{action.name}", data)
        return await self.gate.journal.allow(
            change, self.active.run, self.key + part, action, "file-to-thread"
        )

    async def upload(self, permit: Permit) -> Permit:
        data = await self.need(f"file/{permit.action['name']}")
        file = SendFile(await upload_action(permit.action["name"], data), data, self.chat, self.active.claim)
        return await self.perform(permit, file)

    async def _permits(self, part: str) -> list[Permit]:
        async with self.active.claim.read() as session:
            return await permits.find(session, thread_id=self.active.thread.id, call=self.key + part)

    async def _store(self, proposal: Proposal) -> list[Permit]:
        active, authority = self.active, proposal.authority
        run, shown, files, card = active.run, proposal.shown, dict[str, bytes](), None
        stored = {f"{NEEDS}{self.key}{name}": data for name, data in proposal.needs.items()}
        if isinstance(authority, Question):
            authority = await self.sources.named_on(authority, active, proposal.actions)
            rule = rule_for(active.repo_policy, authority.kind)
            view, files = await asyncio.to_thread(lay_out, authority, active.mask, run.requester, rule)
            card = Card(
                thread_id=run.thread_id,
                run_id=run.id,
                call=self.key,
                kind=authority.kind,
                view=dump_view(view),
            )
            shown = shown | {"reasons": list(view.reasons)}
            for document in authority.documents:
                packed = await asyncio.to_thread(
                    documents.pack, document, lambda text: visible(active.mask(text))
                )
                stored[documents.blob_name(card.id, document.button)] = packed
        actions = (*proposal.actions, *proposal.alternative)
        proposed = [new_permit(run, self.key, action, n, shown or None) for n, action in enumerate(actions)]
        for permit in proposed[len(proposal.actions) :]:
            permit.alternative = True
        exhibits = [(await upload_action(name, data), data) for name, data in files.items()]
        async with active.change() as change:
            active.run.started_call = self.key
            change.session.add_all([card] if card else [])
            for name, data in stored.items():
                await blobs.put(change.session, run.thread_id, name, data)
            for upload, data in exhibits:
                await self.allow_file(change, "exhibit", upload, data)
            for permit in proposed:
                if card:
                    permit.card_id = card.id
                    change.session.add(permit)
                elif not isinstance(authority, Question):
                    await self.gate.journal.decide(change, permit, "approved", authority)
        return proposed

    async def _raise_card(self) -> bool:
        """It goes up after its files have, and once the work is saved. False if it is out of date."""
        active = self.active
        view = await self._upload_files_of_card()
        if not any(permit.kind == "commit" for permit in await self._permits("")):  # that has just saved it
            await active.workspace.try_save()
        await active.reporter.close()
        async with active.change() as change:
            card = await cards.of_call(change.session, active.run.id, self.key)
            if card is None or active.run.ending or await mail.unheard(change.session, active.run):
                await cards.discard_drafts(change.session, active.run.id)
                return False
            card.view = dump_view(view) if view else card.view
            await workspaces.touch(change.session, change.thread.id)
            await self.approvals.open(change, card, active.run)
        return True

    async def _upload_files_of_card(self) -> CardView | None:
        """Its view with their links, if it has files. Nobody is asked to approve what they cannot read."""
        if not (files := await self._permits("exhibit")) or not (card := await self.card()):
            return None
        view = load_view(card.view)
        for permit in files:
            if (permit := await self.upload(permit)).state == "succeeded":
                if link := await self.chat.file_link(permit.evidence["file_id"]):
                    view = replace(view, files=(*view.files, (permit.action["name"], link)))
            elif view.documents:
                return view.without_files(permit.evidence["error"])
            else:
                async with self.active.change():
                    runs.tell_to_end(self.active.run, "unposted", cause=permit.evidence["error"])
                self.active.check()
        return view


Calls = Callable[[ActiveRun, str | int], Call]
