"""Standing preferences. One stands in only for its owner's own click, on work that is theirs alone."""

from itertools import takewhile

from bot.chat.service import Chat, SlackError
from bot.receipts.query import run_entries
from bot.store import cards, runs, sources
from bot.store.tables import User
from bot.tools.active import ActiveRun
from bot.tools.publish.publication import Publication
from bot.workspace.checkout import Theirs
from policies import Action, may_approve


async def preferred(active: ActiveRun, chat: Chat, publication: Publication) -> tuple[Action, ...]:
    """The leading actions that the requester's standing preferences cover."""
    needs_a_click = publication.sensitive or publication.checks.needs_a_person
    kinds = set() if needs_a_click else await preferred_kinds(active, chat)
    return tuple(takewhile(lambda action: action.kind in kinds, publication.actions))


async def preferred_kinds(active: ActiveRun, chat: Chat) -> set[str]:
    requester, rule = active.run.requester, active.repo_policy.approval_rule
    if not active.policy.standing_preferences or active.run.origin != "mention" or rule.approvals_needed > 1:
        return set()
    async with active.claim.read() as session:
        user = await session.get(User, requester)
        others = await runs.instructors(session, active.thread.id) - {requester}
        outside = await sources.of_kind(session, active.thread.id, "outside")
        asked = any(card.kind == "publish" for card in await cards.of_run(session, active.run.id))
        at_start = [entry["enabled"] for entry in await run_entries(session, active.run.id)]
    # It must be on now, and on record in the run's own entry.
    push = user and user.auto_push and any(enabled["auto_push"] for enabled in at_start)
    pull = user and user.auto_pr and any(enabled["auto_pr"] for enabled in at_start)
    if not (push or pull) or others or asked or outside or Theirs.within(active.thread.lineage):
        return set()
    try:
        person = await active.patiently(lambda: chat.person(requester, rule.approvers or ()))
    except SlackError as error:
        if error.is_passing:  # it has outlasted the wait, and the thread is to hear why nothing was published
            raise
        return set()
    if may_approve(person, rule, requester=requester):
        return set()
    return {*(("commit", "push") if push else ()), *(("pull_request",) if pull else ())}
