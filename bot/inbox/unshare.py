"""Taking shares back. It needs no approval, and has a receipt."""

from bot.chat.wording import count
from bot.gate import Gate
from bot.gate.journal import by_policy, new_permit
from bot.inbox.item import Handling
from bot.store import permits, shares
from bot.store.tables import Run
from bot.tools.share import RevokeShare
from policies.actions import Unshare


async def unshare(gate: Gate, handling: Handling, only: str | None = None) -> None:
    """Revokes one share, or all of the thread's."""
    claim, user, call = handling.claim, handling.item.user, f"unshare:{handling.item.id}"
    async with claim.change() as change:
        revoking = await permits.find(change.session, thread_id=claim.thread.id, call=call)
        for page in () if revoking else await shares.live(change.session, thread_id=claim.thread.id):
            if only in (None, page.id):
                permit = new_permit(await change.session.get_one(Run, page.run_id), call, Unshare(page.id))
                permit.requester = user
                await gate.journal.decide(change, permit, "approved", by_policy("unshare"))
                revoking.append(permit)
    for permit in revoking:
        await gate.perform(claim, permit, RevokeShare(Unshare(permit.action["share"]), handling.outbox, user))
    nothing = "There is no live shared link to revoke."
    await handling.answer(f"Revoked {count(len(revoking), 'shared link')}." if revoking else nothing)
