"""Moving the thread's branch forward on GitHub."""

from dataclasses import dataclass

from bot.errors import SaysoError
from bot.gate.kinds.github import GitHubWriter
from bot.gate.mutation import Evidence, Fence, Mutation
from bot.store.tables import Json
from bot.workspace.checkout import Checkout, Plan
from github_ops import GitHubError, Refused, Uncertain, writes
from policies.actions import Push


@dataclass(frozen=True)
class PushBranch(Mutation):
    """The lease on `plan.old` is checked by GitHub itself, in the same moment as the push."""

    github: GitHubWriter
    checkout: Checkout
    plan: Plan
    bundle: bytes

    @property
    def action(self) -> Push:
        return Push(self.plan.repo, self.plan.branch, self.plan.old, self.plan.new)

    @property
    def scope(self) -> Json:
        return self.github.app.scope(self.plan.repo, self.plan.operation)

    async def check(self) -> None:
        await self.github.check_access(self.plan.repo)
        pull = self.plan.old and await self.github.reads.find_pull_request(self.plan.repo, self.plan.branch)
        if pull and pull.state != "open":
            raise SaysoError(f"Pull request #{pull.number} is now {pull.state}. Publish again for a new one.")

    async def apply(self, fence: Fence) -> Evidence:
        plan = self.plan
        staging = await self.checkout.stage(plan, self.bundle)
        try:
            async with self.github.token(plan.repo, plan.operation, fence) as token:
                await writes.push(token, staging, branch=plan.branch, old=plan.old, new=plan.new)
        except Refused:
            if not await self._was_refused_as_a_repeat():
                raise
        return self._evidence()

    async def find(self) -> Evidence | None:
        plan, reads = self.plan, self.github.reads
        head = await reads.branch_head(plan.repo, plan.branch)
        if head not in (plan.old, plan.new):  # someone may have pushed on top of ours since
            history = await reads.activity(plan.repo, branch=plan.branch)
            return self._evidence() if any(event.after == plan.new for event in history) else None
        return self._evidence() if head == plan.new else None

    async def _was_refused_as_a_repeat(self) -> bool:
        """When a connection drops, git sends the push again by itself, and reports only the second answer."""
        try:
            return await self.find() is not None
        except GitHubError as error:
            raise Uncertain(f"The push may have happened: GitHub could not be asked. {error}") from error

    def _evidence(self) -> Evidence:
        return {"sha": self.plan.new, "before": self.plan.old}
