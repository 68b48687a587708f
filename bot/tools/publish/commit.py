"""Making a proposed commit the thread's own. Its SHA was fixed before the card; GitHub sees nothing yet."""

from dataclasses import dataclass

from bot.gate.mutation import Evidence, PlainMutation
from bot.store.threads import Change, Claim
from bot.workspace.checkout import Lineage, Plan
from bot.workspace.saved import load_checkpoint, store_checkpoint
from policies.actions import Commit


@dataclass
class MakeCommit(PlainMutation):
    claim: Claim
    plan: Plan
    bundle: bytes
    message: str

    def __post_init__(self) -> None:
        self.action = Commit(self.plan.repo, self.plan.branch, self.plan.new, self.message)

    async def check(self) -> None:
        Lineage.from_json(self.claim.thread.lineage or {}).check_commit(self.plan)

    async def apply(self) -> Evidence:
        """It changes only the database, so all of it is in `record`."""
        return {"sha": self.plan.new}

    async def find(self) -> Evidence | None:
        return None

    async def record(self, change: Change, evidence: Evidence) -> None:
        before = await load_checkpoint(change.session, change.thread)
        await store_checkpoint(change, before.committed(self.plan, self.bundle))
