"""Getting authority for a publish, by a card or a standing preference, and then performing it."""

import asyncio
import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from agent.errors import ToolError
from agent.tools import ToolOutput
from bot.chat.cards import CardAction, Question
from bot.chat.markup import escape
from bot.chat.service import Chat
from bot.gate import EXPLAINED
from bot.gate.mutation import GitHubMutation, PlainMutation
from bot.gate.outages import is_passing
from bot.receipts.github_record import Audited
from bot.store import blobs, mail
from bot.store.permits import present_pull_request
from bot.store.tables import Json, Permit, Wording
from bot.tools.active import ActiveRun
from bot.tools.attest import Attestations, attestation_writes
from bot.tools.call import Call, Proposal
from bot.tools.kind import Arguments, Kind
from bot.tools.publish.card import publish_question
from bot.tools.publish.checks import choose, require_pass, send_back
from bot.tools.publish.commit import MakeCommit
from bot.tools.publish.earlier import screenshots, since_last_card
from bot.tools.publish.preferences import preferred, preferred_kinds
from bot.tools.publish.publication import Publication, Publications
from bot.tools.publish.pull_request import OpenPullRequest, pull_requests
from bot.tools.publish.push import PushBranch, pushes
from bot.workspace.checkout import NothingToPublish, Plan, Theirs
from github_ops import GitHubApp, Reads
from policies import Action, from_json
from policies.actions import Attestation, Commit, PullRequest, Push

UNTITLED = "Changes from Slack"
BY_PREFERENCE: Json = {"by": "preference", "approvers": []}
UNPROVEN = "Nothing was published: the checks did not pass, so no preference applies."
WORDS_KEPT = "The pull request's title and description are unchanged: `edit_pull_request` changes them."
DEFERRED = (
    "Accepted. The requester has a standing preference, so this will be published with no card "
    "when you finish this run. Give your final answer; Sayso will add the result to it."
)


@dataclass
class Publish(Kind):
    name = "publish"
    github: GitHubApp
    reads: Reads
    chat: Chat
    publications: Publications
    attestations: Attestations

    async def propose(
        self,
        call: Call,
        title: Annotated[str, "The pull request's title: one line."],
        body: Annotated[str, "Its description, in Markdown: what changed, why, and how it was tested."] = "",
        message: Annotated[str, "The commit message. The title, if left out."] = "",
        checks: Annotated[tuple[str, ...], "Test commands, used if the repository has no checks."] = (),
    ) -> Proposal | str:
        """Ask to commit every change in the workspace, push it, and open or update the pull request."""
        active, wording = call.active, Wording(title, body, message)
        await active.box()
        async with active.change():
            active.run.wording = wording
        await choose(active, checks)
        try:
            publication = await self.publications.prepare(active, wording)
            await send_back(call, publication.checks)
            require_pass(active, publication.checks)
        except EXPLAINED as error:
            # The model's account of it may differ. An outage is waited out, with no warning for each try.
            if not (isinstance(error, NothingToPublish | ToolError) or is_passing(error)):
                await active.say(f":warning: {escape(str(error))} The work is kept.")
            raise
        if await preferred(active, self.chat, publication):
            async with active.change():
                active.run.publish_deferred = True
            return "\n".join([DEFERRED, *_cautions(active, publication)])
        return await _on_a_card(active, publication)

    async def propose_directly(self, call: Call) -> Proposal:
        return await _on_a_card(call.active, await self._as_last_worded(call.active))

    async def propose_undo(self, call: Call, done: list[Permit]) -> Proposal:
        """A new commit that takes the push's changes back."""
        push, title = Push.from_json(done[0].action), (done[0].shown or {}).get("title", UNTITLED)
        wording = Wording(f'Revert "{title}"', message=f'Revert "{title}"\n\nThis reverts {push.new}.')
        return await _on_a_card(call.active, await self.publications.prepare(call.active, wording, push))

    async def run(self, call: Call, arguments: Arguments) -> ToolOutput:
        """A push to an open pull request would not say where that is, or that its words stay."""
        output, thread = await call.carry_out(self.perform), call.active.thread
        async with call.active.claim.read() as session:
            opened = await present_pull_request(session, thread)
        url = opened.evidence["url"] if opened else (theirs := Theirs.within(thread.lineage)) and theirs.url
        if output.is_error or not url or url in output.text:
            return output
        return replace(output, text=f"{output.text}\n{WORDS_KEPT} The pull request is {url}")

    async def perform(self, call: Call, permits: list[Permit]) -> ToolOutput:
        """In order, stopping at the first failure."""
        plan, bundle = Plan.from_json(json.loads(await call.need("plan"))), await call.need("bundle")
        await self.attestations.expect(call.active, permits)
        lines = []
        for permit in permits:
            if permit.alternative:
                plan = Plan.from_json(json.loads(await call.need("separate")))
            permit = await call.perform(permit, self._mutation(call.active, permit, plan, bundle))
            if failure := CardAction.of(permit).failure:
                lines.append(f"{failure} The work is kept.")
                break
            lines.append(_done(permit, plan))
        asked = [permit for permit in await call.permits() if not permit.alternative]
        if not failure and call.active.run.purpose == "task" and len(permits) < len(asked):
            lines.append("Only that much was approved. Do not publish again unless you are asked to.")
        await self.attestations.make_due(call.active.claim)
        with suppress(*EXPLAINED):  # the next save does it otherwise
            await call.active.workspace.align()
        cautions = (await call.need("cautions")).decode().splitlines()
        return ToolOutput("\n".join([" ".join(lines), *cautions]), is_error=bool(failure))

    async def by_preference(self, call: Call) -> ToolOutput:
        """After a successful run. Its text is empty if no preference applies to that."""
        try:
            await call.authorise(partial(self._propose_by_preference, call.active))
            return await call.carry_out(self.perform)
        except NothingToPublish:
            return ToolOutput("")
        except EXPLAINED as error:
            return ToolOutput(str(error), is_error=True)

    @classmethod
    def audited(cls) -> Sequence[Audited]:
        return [
            Audited(Push.kind, pushes),
            Audited(PullRequest.kind, pull_requests),
            Audited(Attestation.kind, attestation_writes),
        ]

    async def _propose_by_preference(self, active: ActiveRun) -> Proposal | str:
        async with active.change() as change:
            unheard = await mail.unheard(change.session, active.run)  # it would supersede a card
        if unheard or not await preferred_kinds(active, self.chat):
            return ""
        await active.workspace.save()
        if not active.run.publish_deferred and (active.thread.lineage or {})["tree"] == active.run.start_tree:
            return ""
        publication = await self._as_last_worded(active)
        covered = await preferred(active, self.chat, publication)
        is_unproven = publication.checks.needs_a_person
        if is_unproven or (active.run.publish_deferred and len(covered) < len(publication.actions)):
            async with active.change():
                active.run.card_follows = True
        if is_unproven:
            return UNPROVEN
        return await _proposal(active, publication, covered, BY_PREFERENCE) if covered else ""

    async def _as_last_worded(self, active: ActiveRun) -> Publication:
        return await self.publications.prepare(
            active, active.run.wording or Wording(active.run.title or UNTITLED)
        )

    def _mutation(
        self, active: ActiveRun, permit: Permit, plan: Plan, bundle: bytes
    ) -> PlainMutation | GitHubMutation:
        match from_json(permit.action):
            case Commit(message=message):
                return MakeCommit(active.claim, plan, bundle, message)
            case PullRequest() as pull:
                watcher = active.run.requester if active.repo_policy.watch else None
                return OpenPullRequest(pull, self.github, self.reads, _prefix(active, permit), watcher)
            case _:
                return PushBranch(
                    self.reads, active.workspace.checkout(), plan, bundle, permit, _prefix(active, permit)
                )


def _prefix(active: ActiveRun, permit: Permit) -> str:
    """How the name of a branch that may be written must begin.

    Any name will do for the thread's branch once it is on GitHub, but someone else's takes a click.
    """
    lineage = active.thread.lineage or {}
    is_allowed = lineage["published"] and (permit.card_id or not lineage.get("theirs"))
    branch: str = permit.action["branch"]
    return branch if is_allowed and branch == lineage["branch"] else active.repo_policy.branch_prefix


async def _on_a_card(active: ActiveRun, publication: Publication) -> Proposal:
    revision, images = await since_last_card(active, publication.proposal), await screenshots(active)
    question = await asyncio.to_thread(
        publish_question, publication, active.workspace.warnings, revision, images
    )
    return await _proposal(active, publication, publication.actions, question)


async def _proposal(
    active: ActiveRun, publication: Publication, actions: tuple[Action, ...], authority: Question | Json
) -> Proposal:
    require_pass(active, publication.checks)
    proposed = publication.proposal
    diff = (await asyncio.to_thread(active.mask, proposed.diff)).encode(errors="backslashreplace")
    sha256 = (await asyncio.to_thread(hashlib.sha256, diff)).hexdigest()
    shown = {
        "title": publication.title,
        "files": len(proposed.changes.files),
        "added": proposed.changes.added,
        "removed": proposed.changes.removed,
        "diff_sha256": sha256,
        "diff": f"diff/{sha256}",
        "tree": proposed.plan.tree,
        "working_tree": (active.thread.lineage or {})["tree"],
        "authors": list(publication.authors),
        "checks": [result.for_receipt() for result in publication.checks.results],
    }
    if publication.pull and not publication.separate:
        shown["pull_request"] = publication.pull.url
    async with active.change() as change:
        await blobs.put(change.session, change.thread.id, f"diff/{sha256}", diff)
    needs = {"plan": json.dumps(proposed.plan.to_json()).encode(), "bundle": proposed.bundle}
    needs["cautions"] = "\n".join(_cautions(active, publication)).encode(errors="replace")
    if publication.separate:
        needs["separate"] = json.dumps(publication.separate.to_json()).encode()
    return Proposal(actions, authority, needs, shown, publication.alternative)


def _cautions(active: ActiveRun, publication: Publication) -> list[str]:
    """They follow the result, so the model reads them, and so does a thread that gets no card."""
    return [active.mask(each) for each in (*publication.proposal.cautions, *active.workspace.warnings)]


def _done(permit: Permit, plan: Plan) -> str:
    if permit.kind == "pull_request":
        return f"Opened pull request #{permit.evidence['number']}: {permit.evidence['url']}"
    return f"Committed {plan.new[:10]}." if permit.kind == "commit" else f"Pushed to `{plan.branch}`."
