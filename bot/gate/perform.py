"""The gate: check again, record the intent, act, record the outcome. Once, however often it is called."""

import asyncio
from dataclasses import dataclass
from functools import partial

from agent.errors import AgentError
from bot.engine.fence import Fence
from bot.errors import SaysoError
from bot.gate.journal import Journal, OutcomeStatus
from bot.gate.mutation import Evidence, Mutation, Rescoped, Unknowable
from bot.slack.api import SlackError
from bot.store.tables import Permit
from bot.store.threads import Claim
from bot.telemetry import Telemetry
from github_ops import GitHubError, RateLimited, Unavailable, Uncertain
from policies import digest

ATTEMPTS = 5
LONGEST_WAIT = 60.0
EXPLAINED = (SaysoError, GitHubError, AgentError)

Outcome = tuple[OutcomeStatus, Evidence]


@dataclass(frozen=True)
class Gate:
    journal: Journal
    telemetry: Telemetry
    fence: Fence

    async def perform(self, claim: Claim, permit: Permit, mutation: Mutation) -> Permit:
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
                await mutation.record(change)
            await self.journal.conclude(change, permit, status, evidence)
        return permit

    async def _attempt(self, claim: Claim, permit: Permit, mutation: Mutation) -> Outcome:
        was_in_doubt = may_have_happened = permit.state == "started"
        attempt = 0
        while True:
            attempt += 1
            applying = False
            try:
                if may_have_happened:
                    if (evidence := await mutation.find()) is not None:
                        return "succeeded", evidence
                    may_have_happened = False
                await mutation.check()
                if permit.state != "started" or permit.token != mutation.scope:
                    permit = await self._intend(claim, permit, mutation)
                applying = True
                return "succeeded", await mutation.apply(partial(self.fence, claim))
            except Unknowable as error:
                return "unknown", {"error": str(error)}
            except EXPLAINED as error:
                may_have_happened |= applying and _leaves_doubt(error)
                was_in_doubt |= may_have_happened
                wait = _wait_before_retry(error, attempt)
                if wait is None or attempt >= ATTEMPTS:
                    outcome: Outcome = "unknown" if may_have_happened else "failed", {"error": str(error)}
                    return await _after_a_last_look(mutation, outcome) if was_in_doubt else outcome
                await asyncio.sleep(wait)

    async def _intend(self, claim: Claim, permit: Permit, mutation: Mutation) -> Permit:
        async with claim.change() as change:
            stored = await change.session.get_one(Permit, permit.id)
            if stored.state != permit.state:
                raise PermissionError(f"Receipt {permit.id} has been used.")
            await self.journal.intend(change, stored, mutation.scope)
        return stored


async def _after_a_last_look(mutation: Mutation, outcome: Outcome) -> Outcome:
    """An earlier attempt may have landed late, and be the very reason why this one was refused."""
    try:
        evidence = await mutation.find()
    except EXPLAINED:
        return "unknown", outcome[1]
    return outcome if evidence is None else ("succeeded", evidence)


def _leaves_doubt(error: Exception) -> bool:
    return isinstance(error, Uncertain) or (isinstance(error, SlackError) and error.is_passing)


def _wait_before_retry(error: Exception, attempt: int) -> float | None:
    if isinstance(error, Rescoped):
        return 0.0
    if isinstance(error, RateLimited | SlackError) and error.retry_after:
        return error.retry_after if error.retry_after <= LONGEST_WAIT else None
    return 0.25 * 2.0**attempt if _leaves_doubt(error) or isinstance(error, Unavailable) else None
