"""Getting authority for a publish, by a card or a standing preference, and then performing it."""

import asyncio
import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import takewhile

from sqlalchemy import select

from agent.tools.base import ToolOutput
from bot.gate.kinds.commit import MakeCommit
from bot.gate.kinds.pull_request import OpenPullRequest
from bot.gate.kinds.push import PushBranch
from bot.gate.mutation import Mutation
from bot.gate.perform import EXPLAINED
from bot.receipts.query import run_entries
from bot.runs.active import ActiveRun
from bot.runs.calls import Answer, Call
from bot.runs.proposal import Intended, Question
from bot.runs.publish.card import publish_question
from bot.runs.publish.draft import Draft, Wording, draft_publish
from bot.runs.requests import instructors, joined
from bot.runs.saved import load_checkpoint, store_checkpoint
from bot.runs.tools.pull_request import writer
from bot.slack.api import SlackError
from bot.slack.cards import AUTHORITY_NAMES
from bot.slack.text import escape
from bot.slack.wording import count
from bot.store import blobs
from bot.store.tables import Card, Json, Permit, User
from bot.workspace.checkout import NothingToPublish, Plan
from policies import Action, from_json, may_approve
from policies.actions import Commit, PullRequest

BY_PREFERENCE: Json = {"by": "preference", "approvers": []}
DEFERRED = (
    "Accepted. The requester has a standing preference, so this will be published with no card "
    "when you finish this run. Give your final answer; Sayso will add the result to it."
)


@dataclass(frozen=True)
class Publishing:
    call: Call
    wording: Wording

    async def answer(self) -> Answer:
        return await self.call.gated(self._describe, self.perform)

    async def _describe(self) -> Intended | ToolOutput:
        active = self.call.active
        async with active.change():
            active.run.memo = active.run.memo | {"publish": asdict(self.wording)}
        try:
            draft = await draft_publish(active, self.wording)
        except EXPLAINED as error:
            if active.run.purpose == "task" and not isinstance(error, NothingToPublish):
                async with active.change() as change:  # the model's account of it may differ
                    active.services.outbox.say(change, f":warning: {escape(str(error))} The work is kept.")
            raise
        if active.run.purpose == "task" and await preferred(active, draft):
            async with active.change():
                active.run.memo = active.run.memo | {"deferred": True}
            return ToolOutput(DEFERRED)
        return await self.intend(draft, draft.actions, publish_question(draft, active.workspace.warnings))

    async def intend(self, draft: Draft, actions: tuple[Action, ...], authority: Question | Json) -> Intended:
        active, proposal = self.call.active, draft.proposal
        diff = (await asyncio.to_thread(active.services.mask, proposal.diff)).encode(
            errors="backslashreplace"
        )
        shown = {
            "title": draft.title,
            "files": len(proposal.changes.files),
            "added": proposal.changes.added,
            "removed": proposal.changes.removed,
            "diff_sha256": (sha256 := hashlib.sha256(diff).hexdigest()),
            "diff": f"diff/{sha256}",
        }
        async with active.change() as change:
            await blobs.put(change.session, change.thread.id, f"diff/{sha256}", diff)
        needs = {"plan": json.dumps(proposal.plan.to_json()).encode(), "bundle": proposal.bundle}
        return Intended(actions, authority, needs, shown)

    async def perform(self, permits: list[Permit]) -> ToolOutput:
        """In order, stopping at the first failure."""
        active = self.call.active
        if all(permit.state == "authorised" for permit in permits):
            active.check()
        stored_plan, bundle = await self.call.need("plan"), await self.call.need("bundle")
        plan = Plan.from_json(json.loads(stored_plan))
        lines = []
        for permit in permits:
            permit = await self.call.perform(permit, self._mutation(permit, plan, bundle))
            if permit.state != "succeeded":
                verdict = "failed" if permit.state == "failed" else "may or may not have happened"
                lines.append(
                    f"The {AUTHORITY_NAMES[permit.kind]} {verdict}. {permit.evidence['error']} "
                    "The work is kept."
                )
                break
            if permit.kind == "push":
                async with active.change() as change:
                    await store_checkpoint(
                        change, (await load_checkpoint(change.session, change.thread)).pushed(plan)
                    )
                    shown = permit.shown or {}
                    summary = f"{count(shown['files'], 'file')}, +{shown['added']:,} −{shown['removed']:,}"
                    active.run.memo = active.run.memo | {"published": summary}
            lines.append(_done(permit, plan))
        failed = permit.state != "succeeded"
        if not failed and active.run.purpose == "task" and len(permits) < len(await self.call.permits()):
            lines.append("Only that much was approved. Do not publish again unless you are asked to.")
        with suppress(*EXPLAINED):  # the next save does it otherwise
            await active.workspace.align()
        return ToolOutput(" ".join(lines), is_error=failed)

    def _mutation(self, permit: Permit, plan: Plan, bundle: bytes) -> Mutation:
        active = self.call.active
        match from_json(permit.action):
            case Commit(message=message):
                return MakeCommit(active.claim, plan, bundle, message)
            case PullRequest() as pull:
                return OpenPullRequest(writer(active), pull)
            case _:
                return PushBranch(writer(active), active.workspace.checkout(), plan, bundle)


async def publish_by_preference(active: ActiveRun, wording: Wording) -> ToolOutput | None:
    """After a successful run. None if no preference applies to it."""
    publishing = Publishing(Call.named(active, "preference"), wording)
    if not publishing.call.resumed:
        async with active.claim.read() as session:
            unheard = await joined(session, active.run)  # it would supersede a card, so it holds this back
        if unheard or not await _preferences(active):
            return None
        await active.workspace.save()
        if (
            not active.run.memo.get("deferred")
            and (active.thread.lineage or {})["tree"] == active.run.memo["tree"]
        ):
            return None
    nothing = ToolOutput("")

    async def describe() -> Intended | ToolOutput:
        draft = await draft_publish(active, wording)
        covered = await preferred(active, draft)
        if active.run.memo.get("deferred") and len(covered) < len(draft.actions):
            async with active.change():
                active.run.memo = active.run.memo | {"then_ask": True}
        return await publishing.intend(draft, covered, BY_PREFERENCE) if covered else nothing

    try:
        output = await publishing.call.gated(describe, publishing.perform)
    except NothingToPublish:
        return None
    except EXPLAINED as error:
        return ToolOutput(str(error), is_error=True)
    return output if isinstance(output, ToolOutput) and output is not nothing else None


async def preferred(active: ActiveRun, draft: Draft) -> tuple[Action, ...]:
    """The leading actions that the requester's standing preferences cover."""
    kinds = set() if draft.sensitive else await _preferences(active)
    return tuple(takewhile(lambda action: action.kind in kinds, draft.actions))


async def _preferences(active: ActiveRun) -> set[str]:
    """A preference stands in only for its owner's own click, on work that is theirs alone."""
    requester, rule = active.run.requester, active.repo_policy.approval_rule
    if not active.policy.standing_preferences or rule.approvals_needed > 1:
        return set()
    async with active.claim.read() as session:
        user = await session.get(User, requester)
        others = await instructors(session, active.thread.id) - {requester}
        asked = await session.scalar(select(Card.id).filter_by(run_id=active.run.id, kind="publish").limit(1))
        at_start = [entry["enabled"] for entry in await run_entries(session, active.run.id)]
    # It must be on now, and on record in the run's own entry.
    push = user and user.auto_push and any(enabled["auto_push"] for enabled in at_start)
    pull = user and user.auto_pr and any(enabled["auto_pr"] for enabled in at_start)
    if not (push or pull) or others or asked:
        return set()
    try:
        person = await active.services.slack.person(requester, rule.approvers or ())
    except SlackError:
        return set()
    if may_approve(person, rule, requester=requester):
        return set()
    return {*(("commit", "push") if push else ()), *(("pull_request",) if pull else ())}


def _done(permit: Permit, plan: Plan) -> str:
    if permit.kind == "pull_request":
        return f"Opened pull request #{permit.evidence['number']}: {permit.evidence['url']}"
    return f"Committed {plan.new[:10]}." if permit.kind == "commit" else f"Pushed to `{plan.branch}`."
