"""What a publish card takes from earlier in its thread: the last card's change, and the run's screenshots."""

from bot.store import cards, permits
from bot.tools.active import ActiveRun
from bot.tools.publish.card import Revision
from bot.workspace.checkout import Limits, ProposedCommit
from github_ops import TooLarge

MAX_SCREENSHOTS = 2
_IMAGES = (".png", ".jpg", ".jpeg", ".gif")  # what Slack shows in a block


async def since_last_card(active: ActiveRun, proposal: ProposedCommit) -> Revision | None:
    """None if that card was approved, or its files were only ever on another worker's disk."""
    async with active.claim.read() as session:
        card = await cards.last_closed(session, active.thread.id, "publish")
        shown = card and card.state != "approved" and (await permits.find(session, card_id=card.id))[0].shown
    if not (shown and (seen := shown.get("tree"))):
        return None
    staging, tree = (
        await active.workspace.checkout().stage(proposal.plan, proposal.bundle),
        proposal.plan.tree,
    )
    if await staging.missing([seen]):
        return None
    try:
        return Revision(
            await staging.changes(seen, tree), await staging.patch(seen, tree, Limits().diff_bytes)
        )
    except TooLarge:
        return None


async def screenshots(active: ActiveRun) -> tuple[tuple[str, str], ...]:
    """The id and name of the last images that the model attached in this run."""
    async with active.claim.read() as session:
        sent = await permits.find(session, run_id=active.run.id, kind="upload", state="succeeded")
    named = [(permit.evidence["file_id"], permit.action["name"]) for permit in sent]
    return tuple(each for each in named if each[1].lower().endswith(_IMAGES))[-MAX_SCREENSHOTS:]
