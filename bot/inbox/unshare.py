"""Taking shares back. It needs no approval, and has a receipt."""

import time

from sqlalchemy import select

from bot.gate.journal import by_policy, new_permit
from bot.gate.kinds.share import RevokeShare
from bot.inbox.item import Handling
from bot.slack.wording import count
from bot.store.tables import Permit, Run, SharedPage
from policies.actions import Unshare


async def unshare(handling: Handling, only: str | None = None) -> None:
    """Revokes one share, or all of the thread's."""
    services, claim, user = handling.services, handling.claim, handling.item.user
    call = f"unshare:{handling.item.id}"
    async with claim.change() as change:
        permits = list(
            await change.session.scalars(select(Permit).filter_by(thread_id=claim.thread.id, call=call))
        )
        live = select(SharedPage).filter_by(thread_id=claim.thread.id, revoked=False)
        for page in (
            () if permits else await change.session.scalars(live.where(SharedPage.expires_at > time.time()))
        ):
            if only in (None, page.id):
                permit = new_permit(await change.session.get_one(Run, page.run_id), call, Unshare(page.id))
                permit.requester = user
                await services.journal.decide(change, permit, "approved", by_policy("unshare"))
                permits.append(permit)
    for permit in permits:
        await services.gate.perform(
            claim, permit, RevokeShare(Unshare(permit.action["share"]), claim, services.outbox, user)
        )
    await handling.answer(
        f"Revoked {count(len(permits), 'shared link')}."
        if permits
        else "There is no live shared link to revoke."
    )
