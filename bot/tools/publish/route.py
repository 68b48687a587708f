"""Where a publish goes when the branch is someone else's, and what it holds when it undoes a push."""

import re
from dataclasses import dataclass, replace

from bot.tools.active import ActiveRun
from bot.workspace.checkout import Checkpoint, NothingToPublish, Plan, ProposedCommit, Unpublishable
from bot.workspace.target import new_branch
from bot.workspace.upstream import why_not_pushable
from github_ops import GitHubApp, Reads
from policies import is_secret_file
from policies.actions import Push

CLOSES = r"\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?)"  # the words by which GitHub closes an issue


@dataclass(frozen=True)
class Route:
    """`state` is to be proposed, and is stored only if that is approved.

    `own_branch` is the name for a separate pull request. `obstacle` says why there is no other way.
    """

    state: Checkpoint
    own_branch: str = ""
    obstacle: str = ""
    reverts: bool = False

    def directed(self, proposal: ProposedCommit) -> ProposedCommit:
        plan = replace(proposal.plan, reverts=self.reverts)
        return replace(
            proposal, plan=plan.separate(self.own_branch) if self.obstacle and plan.theirs else plan
        )

    def alternative(self, plan: Plan) -> Plan | None:
        """What `approve_separate` does instead."""
        return plan.separate(self.own_branch) if plan.theirs and not self.reverts else None


async def route_of(
    active: ActiveRun, github: GitHubApp, reads: Reads, title: str, reverted: Push | None
) -> Route:
    state, checkout = await active.workspace.stored(), active.workspace.checkout()
    lineage = state.lineage
    if reverted:
        state = await _without(active, state, reverted)
    if not lineage.theirs:
        return Route(state, reverts=bool(reverted))
    obstacle = await why_not_pushable(github, reads, lineage)
    own_branch = new_branch(title, active.repo_policy.branch_prefix)
    if obstacle and reverted:
        raise Unpublishable(f"{obstacle} Mention me to ask for that.")
    if obstacle and not await checkout.unpublished(state, is_secret_file):
        raise NothingToPublish(f"There is nothing to publish: no file differs from `{lineage.branch}`.")
    if lineage.theirs.fork:
        # No pull request can be opened into a fork, so its commits come along, and the card shows them.
        copy = replace(lineage, branch=own_branch, remote=None, published=None, theirs=None)
        state = replace(state, lineage=copy)
        obstacle += (
            f" It holds the commits of #{lineage.theirs.pull} too, and CI will run them as the team's."
        )
    return Route(state, own_branch, obstacle, bool(reverted))


def with_closing_line(description: str, issue: int | None) -> str:
    """Unless the description already says whether it fixes the issue that the thread was asked about."""
    if issue is None or re.search(
        rf"(?:{CLOSES}|\brefs?|\bpart of):? +\S*(?:#|/issues/){issue}\b", description, re.I
    ):
        return description
    return f"Fixes #{issue}\n\n{description}".strip()


async def _without(active: ActiveRun, state: Checkpoint, push: Push) -> Checkpoint:
    checkout = active.workspace.checkout()
    if state.lineage.branch != push.branch:
        raise Unpublishable(f"This thread has moved on from `{push.branch}`. Mention me to revert it anew.")
    if await checkout.unpublished(state):
        raise Unpublishable("There are unpublished changes. Publish them, or have me drop them, first.")
    reverted = await checkout.revert(state, push.old, push.new)
    if reverted.lineage.tree == state.lineage.tree:
        raise NothingToPublish(f"`{push.branch}` no longer has the changes of {push.new[:10]}.")
    return reverted
