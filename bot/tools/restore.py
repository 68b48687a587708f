"""Undoing what an approved command did to the working tree. Edits made since are kept."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from agent.tools import ToolOutput
from bot.chat.cards import CardAction
from bot.chat.wording import count
from bot.gate.journal import by_policy
from bot.gate.mutation import Evidence, PlainMutation
from bot.store import blobs
from bot.store.tables import Permit
from bot.store.threads import Change
from bot.tools.active import ActiveRun
from bot.tools.call import Call, Proposal
from bot.tools.kind import Kind
from bot.workspace.checkout import Checkpoint, Lineage
from bot.workspace.checkout.refusals import listed
from bot.workspace.saved import store_checkpoint
from policies.actions import RestoreFiles

# The classifier's rules for a command that may lose work.
MAY_DESTROY = frozenset(
    {"deletes-files", "destroys-work", "hidden-command", "unknown-path", "unknown-program", "unparsed"}
)


async def between_checkpoints(
    active: ActiveRun, permit: Permit, run: Callable[[], Awaitable[ToolOutput]]
) -> ToolOutput:
    """Runs a card's command. If it may destroy work and changes the tree, its receipt names both trees."""
    workspace = active.workspace
    may_destroy = permit.card_id and MAY_DESTROY & set((permit.shown or {}).get("rules", ()))
    if not (may_destroy and active.thread.lineage) or await workspace.try_save():
        return await run()
    before = await workspace.stored()
    output = await run()
    if await workspace.try_save() or (after := await workspace.stored()).lineage.tree == before.lineage.tree:
        return output
    async with active.claim.change() as change:
        await blobs.put(change.session, change.thread.id, _blob(permit, after), before.bundle + after.bundle)
    trees = {"tree_before": before.lineage.tree, "tree_after": after.lineage.tree}
    return replace(output, facts={**output.facts, **trees})


class Restore(Kind):
    """The click on Undo is its authority, so it raises no card."""

    name = "restore_files"
    offered = False

    async def propose_undo(self, call: Call, done: list[Permit]) -> Proposal | str:
        return await self.propose(call, done[0])

    async def propose(self, call: Call, command: Permit) -> Proposal | str:
        active = call.active
        await active.box()
        await active.workspace.save()
        state = await active.workspace.stored()
        async with active.claim.read() as session:
            bundle = await blobs.get(session, active.thread.id, _blob(command, state))
        if bundle is None:
            return "This thread has moved to another branch since that command, so I restored nothing."
        before, after = command.evidence["tree_before"], command.evidence["tree_after"]
        merged = await active.workspace.checkout().take_back(state, before, after, bundle)
        if not merged.files:
            return "The files are already as they were before that command."
        result = {
            "lineage": merged.state.lineage.to_json(),
            "files": merged.files,
            "conflicts": merged.conflicts,
        }
        needs = {"result": json.dumps(result).encode(), "bundle": merged.state.bundle}
        return Proposal((RestoreFiles(command.id, merged.state.lineage.tree),), by_policy("undo"), needs)

    async def perform(self, call: Call, permits: list[Permit]) -> ToolOutput:
        result = json.loads(await call.need("result"))
        state = Checkpoint(Lineage.from_json(result["lineage"]), await call.need("bundle"))
        permit = await call.perform(permits[0], _StoreTree(RestoreFiles.from_json(permits[0].action), state))
        if failure := CardAction.of(permit).failure:
            return ToolOutput(failure, is_error=True)
        await call.active.workspace.align()
        lines = [f"I restored {count(len(result['files']), 'file')}: {listed(result['files'])}."]
        if result["conflicts"]:
            lines.append(
                f"Later edits conflict with that in {listed(result['conflicts'])}; both are kept there."
            )
        return ToolOutput(" ".join([*lines, "Files that git ignores cannot be restored."]))


@dataclass
class _StoreTree(PlainMutation):
    action: RestoreFiles
    state: Checkpoint

    async def apply(self) -> Evidence:
        """It changes only the database, so all of it is in `record`."""
        return {"tree": self.state.lineage.tree}

    async def find(self) -> Evidence | None:
        return None

    async def record(self, change: Change, evidence: Evidence) -> None:
        await store_checkpoint(change, self.state)


def _blob(command: Permit, state: Checkpoint) -> str:
    return f"undo/{command.id}/{state.lineage.repo}/{state.lineage.branch}"
