"""Moving the thread's branch forward on GitHub."""

from dataclasses import dataclass

from bot.chat.wording import count
from bot.errors import SaysoError
from bot.gate.mutation import Evidence, GitHubMutation
from bot.receipts import Receipt
from bot.receipts.github_record import Period, Write, is_on_branch
from bot.store.tables import Permit, Run
from bot.store.threads import Change
from bot.workspace.checkout import Checkout, Plan
from bot.workspace.saved import load_checkpoint, store_checkpoint
from github_ops import Activity, GitHubError, Reads, Refused, Token, Uncertain, writes
from policies.actions import Push


@dataclass
class PushBranch(GitHubMutation):
    """The lease on `plan.old` is checked by GitHub itself, in the same moment as the push."""

    reads: Reads
    checkout: Checkout
    plan: Plan
    bundle: bytes
    permit: Permit
    prefix: str

    def __post_init__(self) -> None:
        plan = self.plan
        self.action = Push(plan.repo, plan.branch, plan.old, plan.new)
        self.repo, self.operation = plan.repo, plan.operation
        self._evidence = {"sha": plan.new, "before": plan.old}
        self._builds_on_a_tip = plan.parents == (plan.old,)

    async def check(self) -> None:
        plan = self.plan
        if not plan.old:
            self._builds_on_a_tip = plan.parents == (await self.reads.branch_head(self.repo, plan.base),)
            return
        if theirs := plan.theirs:
            pull = await self.reads.pull_request(self.repo, theirs.pull) if theirs.pull else None
        else:
            pull = await self.reads.find_pull_request(self.repo, plan.branch)
        if pull and pull.state != "open":
            raise SaysoError(f"Pull request #{pull.number} is now {pull.state}. Publish again for a new one.")

    async def prepare(self) -> None:
        self._staging = await self.checkout.stage(self.plan, self.bundle)

    async def apply(self, token: Token) -> Evidence:
        plan = self.plan
        try:
            await writes.push(
                token,
                self._staging,
                branch=plan.branch,
                old=plan.old,
                new=plan.new,
                prefix=self.prefix,
                builds_on_a_tip=self._builds_on_a_tip,
            )
        except Refused:
            if not await self._was_refused_as_a_repeat():
                raise
        return self._evidence

    async def find(self) -> Evidence | None:
        plan = self.plan
        head = await self.reads.branch_head(plan.repo, plan.branch, expected=plan.new)
        if head not in (plan.old, plan.new):  # someone may have pushed on top of ours since
            history = await self.reads.activity(plan.repo, branch=plan.branch)
            return self._evidence if any(event.after == plan.new for event in history) else None
        return self._evidence if head == plan.new else None

    async def record(self, change: Change, evidence: Evidence) -> None:
        await store_checkpoint(
            change, (await load_checkpoint(change.session, change.thread)).pushed(self.plan)
        )
        run, shown = await change.session.get_one(Run, self.permit.run_id), self.permit.shown or {}
        run.published = f"{count(shown['files'], 'file')}, +{shown['added']:,} −{shown['removed']:,}"

    async def _was_refused_as_a_repeat(self) -> bool:
        """When a connection drops, git sends the push again by itself, and reports only the second answer."""
        try:
            return await self.find() is not None
        except GitHubError as error:
            raise Uncertain(f"The push may have happened: GitHub could not be asked. {error}") from error


async def pushes(period: Period) -> list[Write]:
    activity = await period.reads.activity(period.repo, since=period.since)
    return [_write(change) for change in reversed(activity) if change.actor == period.login]


def _write(change: Activity) -> Write:
    def is_its_move(receipt: Receipt) -> bool:
        move = receipt.action.get("old"), receipt.action.get("new")
        return is_on_branch(receipt, change.branch) and move == (change.before, change.after)

    words = (
        f"{change.kind.replace('_', ' ')} on {change.branch} ({(change.after or change.before or '')[:7]})"
    )
    return Write(
        change.at, words, {"sha": change.after, "before": change.before}, "sha", is_its_move, strict=True
    )
