"""The gate: check again, record the intent, act, record the outcome. Once, however often it is called."""

import asyncio
from dataclasses import dataclass

from bot.chat.access import Access
from bot.chat.service import SlackError
from bot.engine.fence import Fence
from bot.gate.journal import Journal, OutcomeStatus
from bot.gate.mutation import (
    EXPLAINED,
    Evidence,
    GitHubMutation,
    Mutation,
    PlainMutation,
    Rescoped,
    Unknowable,
)
from bot.gate.outages import Outages, is_passing
from bot.gate.stop import Interrupted, Interrupts, Stopped
from bot.store.tables import Permit, Run
from bot.store.threads import Claim
from bot.telemetry import Telemetry
from github_ops import GitHubApp, Uncertain
from policies import digest

Outcome = tuple[OutcomeStatus, Evidence]


@dataclass(frozen=True)
class Gate:
    journal: Journal
    telemetry: Telemetry
    fence: Fence
    github: GitHubApp
    access: Access
    outages: Outages
    interrupts: Interrupts

    async def perform(self, claim: Claim, permit: Permit, mutation: PlainMutation | GitHubMutation) -> Permit:
        """Returns the permit with its outcome. One that has an outcome already is returned as it is."""
        if permit.state in ("succeeded", "failed", "unknown"):
            return permit
        if permit.state not in ("authorised", "started") or digest(mutation.action) != permit.digest:
            raise PermissionError(f"Receipt {permit.id} does not authorise this action.")
        with self.telemetry.span("mutation", kind=permit.kind, receipt=permit.id):
            status, evidence = await self._attempt(claim, permit, mutation)
        async with claim.change() as change:
            permit = await change.session.get_one(Permit, permit.id)
            if status == "succeeded":
                await mutation.record(change, evidence)
            await self.journal.conclude(change, permit, status, evidence)
        return permit

    async def _attempt(
        self, claim: Claim, permit: Permit, mutation: PlainMutation | GitHubMutation
    ) -> Outcome:
        was_in_doubt = may_have_happened = permit.state == "started"
        interrupt = self.interrupts.of(permit.run_id)
        may_pass = _may_pass if mutation.waits_out_outages else lambda _: False
        try:
            async for attempt in self.outages.retrying(interrupt, may_pass):
                with attempt:
                    if may_have_happened and (evidence := await mutation.find()) is not None:
                        break
                    may_have_happened = False
                    await self._check(claim, permit, mutation)
                    permit = await self._intend(claim, permit, mutation)
                    try:
                        evidence = await self._apply(claim, permit, mutation)
                    except EXPLAINED as error:
                        may_have_happened = _leaves_doubt(error)
                        was_in_doubt |= may_have_happened
                        raise
        except Unknowable as error:
            return "unknown", {"error": str(error)}
        except (*EXPLAINED, Interrupted) as error:
            if isinstance(error, Interrupted) and not interrupt.stopped:
                raise  # a shutdown: the next start takes the permit up where it is
            cause = str(error) or "The run was stopped while this waited to be tried again."
            outcome: Outcome = "unknown" if may_have_happened else "failed", {"error": cause}
            return await _after_a_last_look(mutation, outcome) if was_in_doubt else outcome
        return "succeeded", evidence or {}

    async def _check(self, claim: Claim, permit: Permit, mutation: Mutation) -> None:
        checks = [_refuse_if_stopped(claim, permit, mutation), mutation.check()]
        if isinstance(mutation, GitHubMutation):
            checks.insert(1, self._require_access(permit, mutation))
        for failure in filter(None, await asyncio.gather(*checks, return_exceptions=True)):
            raise failure

    async def _require_access(self, permit: Permit, mutation: GitHubMutation) -> None:
        await self.access.require(permit.requester, mutation.repo, mutation.access)

    async def _intend(self, claim: Claim, permit: Permit, mutation: Mutation) -> Permit:
        scope = (
            self.github.scope(self.github.current_name(mutation.repo), mutation.operation)
            if isinstance(mutation, GitHubMutation)
            else None
        )
        if permit.state == "started" and permit.token == scope:
            return permit
        async with claim.change() as change:
            stored = await change.session.get_one(Permit, permit.id)
            if stored.state != permit.state:
                raise PermissionError(f"Receipt {permit.id} has been used.")
            await self.journal.intend(change, stored, scope)
        return stored

    async def _apply(
        self, claim: Claim, permit: Permit, mutation: PlainMutation | GitHubMutation
    ) -> Evidence:
        async def last_checks() -> None:
            await _refuse_if_stopped(claim, permit, mutation)
            await self.fence(claim)

        await mutation.prepare()
        if isinstance(mutation, PlainMutation):
            await last_checks()
            return await mutation.apply()
        async with self.github.token(mutation.repo, mutation.operation, last_checks) as token:
            await last_checks()
            return await mutation.apply(token)


async def _refuse_if_stopped(claim: Claim, permit: Permit, mutation: Mutation) -> None:
    if not mutation.outlives_run:
        async with claim.read() as session:
            if (await session.get_one(Run, permit.run_id)).ending:
                raise Stopped("The run was stopped before this began.")


async def _after_a_last_look(mutation: Mutation, outcome: Outcome) -> Outcome:
    """An earlier attempt may have landed late, and be the very reason why this one was refused."""
    try:
        evidence = await mutation.find()
    except EXPLAINED:
        return "unknown", outcome[1]
    return outcome if evidence is None else ("succeeded", evidence)


def _leaves_doubt(error: BaseException) -> bool:
    return isinstance(error, Uncertain) or (isinstance(error, SlackError) and error.is_passing)


def _may_pass(error: BaseException) -> bool:
    return is_passing(error) or isinstance(error, Uncertain | Rescoped)
