"""One tool call on its way through the gate: described, asked about, parked, and later performed."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from sqlalchemy import bindparam, select
from sqlalchemy.ext.asyncio import AsyncSession

from agent.loop import Pause
from agent.tools.base import ToolOutput
from bot.gate.journal import by_policy, new_permit
from bot.gate.kinds.upload import SendFile, upload_action
from bot.gate.mutation import Mutation
from bot.runs.active import ActiveRun
from bot.runs.proposal import Intended, Question, lay_out
from bot.runs.requests import joined
from bot.slack.progress import progress_key, working
from bot.slack.views import dump_view
from bot.store import blobs
from bot.store.tables import Card, CardState, Permit
from bot.store.threads import Change

Answer = ToolOutput | Pause
Describe = Callable[[], Awaitable[Intended | ToolOutput]]
Perform = Callable[[list[Permit]], Awaitable[ToolOutput]]

NEEDS = "call/"
NEXT_COMMAND = "next"  # the call of a network permit that waits for the next command
DENIED = (
    "Not run: this was denied. Do not try it again, or another way to the same end, unless you are asked to."
)
SUPERSEDED = "Not run: the request for approval was withdrawn. Read the newest messages first."
_PERMITS = (
    select(Permit)
    .filter_by(thread_id=bindparam("thread"), call=bindparam("call"))
    .order_by(Permit.position, Permit.created_at)
)
_CARD_STATE = select(Card.state).filter_by(run_id=bindparam("run"), call=bindparam("call"))


@dataclass(frozen=True)
class Call:
    """`key` is the same whenever the call is offered again, after a click or a restart."""

    active: ActiveRun
    key: str
    resumed: bool
    _under_way: set[str] = field(default_factory=set)  # the permits that are in the gate just now

    @classmethod
    def named(cls, active: ActiveRun, name: str | int) -> "Call":
        key = f"{active.run.id}:{name}:"
        return cls(active, key, resumed=active.run.started_call == key)

    async def mark_started(self) -> None:
        async with self.active.change():
            if not (must_end := self.active.must_end):
                self.active.run.started_call = self.key
        if must_end:
            self.active.check()

    async def permits(self, part: str = "") -> list[Permit]:
        if not self.resumed:
            return []
        async with self.active.claim.read() as session:
            return await self._permits(session, part)

    async def card_state(self) -> CardState | None:
        async with self.active.claim.read() as session:
            return await session.scalar(_CARD_STATE, {"run": self.active.run.id, "call": self.key})

    async def need(self, name: str) -> bytes:
        async with self.active.claim.read() as session:
            return await blobs.get(session, self.active.thread.id, f"{NEEDS}{self.key}{name}") or b""

    async def gated(self, describe: Describe, perform: Perform) -> Answer:
        """Describes the call once, waits for its authority, and performs exactly what was described."""
        permits = await self.permits()
        if not permits:
            intended = await describe()
            if isinstance(intended, ToolOutput):
                return intended
            permits = await self._store(intended)
        if card_id := permits[0].card_id:
            async with self.active.claim.read() as session:
                card = await session.get_one(Card, card_id)
            if card.state == "draft":
                return await self._raise(card)
            if card.state != "approved":
                await self.settle()
                return ToolOutput(DENIED if card.state == "denied" else SUPERSEDED, is_error=True)
        output = await perform([permit for permit in permits if permit.state != "withheld"])
        await self.settle()
        return output

    async def perform(self, permit: Permit, mutation: Mutation) -> Permit:
        self._under_way.add(permit.id)
        try:
            return await self.active.services.gate.perform(self.active.claim, permit, mutation)
        finally:
            self._under_way.discard(permit.id)

    async def settle(self, why_not_done: str = "Not attempted, because the step before it failed.") -> None:
        """Closes what is left open. Its needs stay until the run ends, as a crash may offer it again."""
        async with self.active.change() as change:
            of_call = select(Permit).where(
                Permit.thread_id == change.thread.id,
                Permit.call.startswith(self.key),
                Permit.id.not_in(self._under_way),
            )
            permits = list(await change.session.scalars(of_call.order_by(Permit.position)))
            await self.active.services.approvals.settle(change, permits, why_not_done)
            await blobs.drop(change.session, change.thread.id, f"{NEEDS}{self.key}file/")

    async def send_file(self, name: str, data: bytes) -> Permit:
        """A file for the thread needs no click, and has a receipt."""
        async with self.active.change() as change:
            permit = await self._authorise_file(change, "file", name, data)
        return await self.upload(permit)

    async def upload(self, permit: Permit) -> Permit:
        name = permit.action["name"]
        file = SendFile(self.active.services.slack, self.active.claim, name, await self.need(f"file/{name}"))
        return await self.perform(permit, file)

    async def _permits(self, session: AsyncSession, part: str) -> list[Permit]:
        of_call = {"thread": self.active.thread.id, "call": self.key + part}
        return list(await session.scalars(_PERMITS, of_call))

    async def _authorise_file(self, change: Change, part: str, name: str, data: bytes) -> Permit:
        permit = new_permit(self.active.run, self.key + part, upload_action(name, data))
        await blobs.put(change.session, change.thread.id, f"{NEEDS}{self.key}file/{name}", data)
        await self.active.services.journal.decide(change, permit, "approved", by_policy("file-to-thread"))
        return permit

    async def _store(self, intended: Intended) -> list[Permit]:
        active, authority = self.active, intended.authority
        run, shown, files, card = active.run, intended.shown, dict[str, bytes](), None
        if isinstance(authority, Question):
            rule = active.repo_policy.approval_rule
            view, files = await asyncio.to_thread(
                lay_out, authority, active.services.mask, run.requester, rule
            )
            card = Card(
                thread_id=run.thread_id,
                run_id=run.id,
                call=self.key,
                kind=authority.kind,
                view=dump_view(view),
            )
            shown = shown | {"reasons": list(view.reasons)}
        permits = [
            new_permit(run, self.key, action, n, shown or None) for n, action in enumerate(intended.actions)
        ]
        async with active.change() as change:
            active.run.started_call = self.key
            for name, data in intended.needs.items():
                await blobs.put(change.session, run.thread_id, f"{NEEDS}{self.key}{name}", data)
            for name, data in files.items():
                await self._authorise_file(change, "exhibit", name, data)
            for permit in permits:
                if card:
                    permit.card_id = card.id
                    change.session.add_all([card, permit])
                elif not isinstance(authority, Question):
                    await active.services.journal.decide(change, permit, "approved", authority)
        return permits

    async def _raise(self, card: Card) -> Answer:
        """The card goes up only after its files have, and after the work that it is about has been saved."""
        active, services = self.active, self.active.services
        async with active.claim.read() as session:
            files = await self._permits(session, "exhibit")
        for permit in files:
            if (permit := await self.upload(permit)).state != "succeeded":
                async with active.change():
                    active.run.ending = "unposted"
                    active.run.memo = active.run.memo | {"cause": permit.evidence["error"]}
                active.check()
        if card.kind != "publish":  # a publish has just been saved
            await active.workspace.try_save()
        await active.reporter.close()
        async with active.change() as change:
            card = await change.session.get_one(Card, card.id)
            if outdated := bool(active.run.ending or await joined(change.session, active.run)):
                card.state = "superseded"
            else:
                active.run.state = "parked"
                await active.workspace.touch(change)
                await services.approvals.open(change, card)
                waiting = working(card.run_id, "Waiting for a decision on the card below.")
                await services.outbox.put(change, progress_key(card.run_id), waiting)
        if not outdated:
            return Pause()
        await self.settle()
        return ToolOutput(SUPERSEDED, is_error=True)
