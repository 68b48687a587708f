"""Moves a permit along, and writes the receipt entry for each move in the same transaction."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Literal

import structlog

from bot.chat.markup import escape, inline_code
from bot.chat.messages import Message
from bot.chat.outbox import Outbox
from bot.chat.service import Chat
from bot.chat.wording import people
from bot.config import PolicyFile
from bot.gate.mutation import Evidence
from bot.receipts import Draft, Ledger, summarise
from bot.store.restores import RestoreSigns
from bot.store.tables import DecisionStatus, Json, Permit, Run, Thread
from bot.store.threads import Change
from bot.telemetry import Telemetry
from policies import as_json, digest
from policies.actions import BaseAction

log = structlog.get_logger()

OutcomeStatus = Literal["succeeded", "failed", "unknown"]


def new_permit(
    run: Run, call: str, action: BaseAction, position: int = 0, shown: Json | None = None
) -> Permit:
    return Permit(
        thread_id=run.thread_id,
        run_id=run.id,
        requester=run.requester,
        call=call,
        position=position,
        kind=action.kind,
        action=as_json(action),
        digest=digest(action),
        shown=shown,
    )


def by_policy(rule: str) -> Json:
    return {"by": "policy", "approvers": [], "rule": rule}


@dataclass(frozen=True)
class Journal:
    ledger: Ledger
    chat: Chat
    outbox: Outbox
    policy: PolicyFile
    telemetry: Telemetry
    restore_signs: RestoreSigns

    async def run_started(self, change: Change, run: Run, enabled: Json) -> None:
        draft = Draft(
            "run",
            run=run.id,
            requester=run.requester,
            thread=change.thread.id,
            repo=change.thread.repo,
            link=self.chat.link(change.thread),
            enabled=enabled,
            origin=run.origin,
        )
        await self._chain(change, draft)

    async def decide(self, change: Change, permit: Permit, status: DecisionStatus, authority: Json) -> str:
        """Returns the chain's new head."""
        change.session.add(permit)
        permit.state = "authorised" if status == "approved" else "withheld"
        permit.authority = authority
        return await self._append(change, permit, "decision", status)

    async def allow(self, change: Change, run: Run, call: str, action: BaseAction, rule: str) -> Permit:
        """A permit for what needs no click."""
        await self.decide(change, permit := new_permit(run, call, action), "approved", by_policy(rule))
        return permit

    async def intend(self, change: Change, permit: Permit, scope: Json | None) -> None:
        permit.state, permit.token = "started", scope
        await self._append(change, permit, "intent")

    async def conclude(
        self, change: Change, permit: Permit, status: OutcomeStatus, evidence: Evidence
    ) -> None:
        if "error" in evidence:
            evidence = evidence | {"error": self.outbox.mask(evidence["error"])}
        permit.state, permit.evidence = status, evidence
        await self._append(change, permit, "outcome", status)
        change.after_commit.append(lambda: self.telemetry.mutation(permit.kind, status))
        if channel := self.policy.current.slack.audit_channel:
            line = await asyncio.to_thread(self._audit_line, change.thread, permit)
            self.outbox.add(change, Message("audit", line, channel=channel))

    async def _append(
        self,
        change: Change,
        permit: Permit,
        type: Literal["decision", "intent", "outcome"],
        status: str | None = None,
    ) -> str:
        draft = Draft(
            type,
            receipt=permit.id,
            run=permit.run_id,
            requester=permit.requester,
            thread=change.thread.id,
            repo=change.thread.repo,
            link=self.chat.link(change.thread),
            kind=permit.kind,
            action=permit.action,
            digest=permit.digest,
            authority=permit.authority,
            token=permit.token,
            status=status,
            evidence=permit.evidence if type == "outcome" else None,
            shown=permit.shown if type == "decision" else None,
        )
        change.after_commit.append(
            partial(log.info, type, kind=permit.kind, status=status, receipt=permit.id)
        )
        return await self._chain(change, draft)

    async def _chain(self, change: Change, draft: Draft) -> str:
        head = await self.ledger.append(change.session, draft)
        change.after_commit.append(partial(self.restore_signs.note_head, head.seq, head.hash))
        return head.hash

    def _audit_line(self, thread: Thread, permit: Permit) -> str:
        authority, mask = permit.authority or {}, self.outbox.mask
        allowed_by = people(authority["approvers"]) or authority["by"]
        # Masked before it is shortened, since half of a token no longer looks like one.
        summary = mask(summarise({k: mask(v) if isinstance(v, str) else v for k, v in permit.action.items()}))
        return " · ".join(
            [
                f"*{permit.state}* {inline_code(summary)}",
                *([escape(thread.repo)] if thread.repo else []),
                f"asked by <@{permit.requester}>",
                f"allowed by {allowed_by}",
                f"<{self.chat.link(thread)}|thread>",
                f"`{permit.id}`",
            ]
        )
