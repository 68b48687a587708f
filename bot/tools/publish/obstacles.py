"""What GitHub would refuse is refused before the card, and what it might refuse is put on the card."""

from dataclasses import replace

from bot.config import Settings
from bot.workspace.checkout import ProposedCommit, Unpublishable
from github_ops import GitHubApp, GitHubError, MissingPermission, Operation
from github_ops.rules import IntendedPush, obstacles


async def checked_against_github(
    github: GitHubApp, proposal: ProposedCommit, settings: Settings
) -> ProposedCommit:
    """The proposal, with any more cautions."""
    plan, signed = proposal.plan, bool(settings.commit_signing_key)
    if not plan.needs_push:
        return proposal
    needs_workflows = plan.operation is Operation.PUSH_WORKFLOWS
    if needs_workflows and not (await github.installation(plan.repo)).allows(plan.operation):
        raise MissingPermission(plan.repo, "workflows", "write")
    message = proposal.message if plan.needs_commit else None
    push = IntendedPush(plan.repo, plan.branch, plan.base, plan.old is None, signed, message)
    try:
        found = await obstacles(github, push)
    except GitHubError:  # the push itself would explain them too, only after a click
        return proposal
    if refusals := [str(each) for each in found if each.stops == "push" and each.certain]:
        raise Unpublishable(" ".join(refusals))
    return replace(proposal, cautions=(*map(str, found), *proposal.cautions))
