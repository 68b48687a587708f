"""Receipts in Slack: a short list, and a private link to the viewer."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.chat.markup import inline_code
from bot.chat.messages import Message
from bot.chat.wording import count, moment, people
from bot.config import Settings
from bot.inbox.item import Handling
from bot.receipts import Filter, Ledger, Receipt, receipts_of
from bot.receipts.passes import viewer_link
from bot.store import permits

LISTED = 15


@dataclass(frozen=True)
class ReceiptLists:
    ledger: Ledger
    settings: Settings

    async def of_thread(self, handling: Handling) -> None:
        thread_id = handling.claim.thread.id
        async with handling.claim.read() as session:
            receipts = await receipts_of(session, Filter(thread=thread_id), limit=LISTED + 1)
        if not receipts:
            await handling.answer("This thread has no receipts: nothing has been decided or changed.")
            return
        heading = (
            f"The latest {LISTED} receipts" if len(receipts) > LISTED else count(len(receipts), "receipt")
        )
        lines = [_line(receipt) for receipt in reversed(receipts[:LISTED])]
        await self.ledger.current_signer()  # the key that seals links may just have been rotated
        link = viewer_link(self.ledger, self.settings.base_url, handling.item.user, thread=thread_id)
        async with handling.finish() as change:
            heading += " in this thread"
            handling.outbox.add(change, Message("reply", f"*{heading}*", tuple(lines), preview=heading))
            handling.whisper(
                change, f"<{link}|Open them in the viewer>. This link is yours alone, and expires."
            )

    async def of_card(self, handling: Handling, card_id: str) -> None:
        receipts: list[Receipt] = []
        async with handling.claim.read() as session:
            for permit in await permits.find(session, card_id=card_id):
                receipts += await receipts_of(session, Filter(receipt=permit.id))
        await self.ledger.current_signer()
        await handling.answer("\n".join(self._linked(receipts, handling.item.user)))

    def _linked(self, receipts: Sequence[Receipt], user: str) -> list[str]:
        links = (
            viewer_link(self.ledger, self.settings.base_url, user, receipt=receipt.id) for receipt in receipts
        )
        lines = [f"{_line(receipt)} · <{link}|open>" for receipt, link in zip(receipts, links, strict=True)]
        return [*lines, "These links are yours alone, and expire."]


def _line(receipt: Receipt) -> str:
    by = people(receipt.approvers) or receipt.authority.get("by", "")
    decided = f" · decided by {by}" if receipt.approvers or receipt.authority.get("by") != "approval" else ""
    return (
        f"`{receipt.id}` *{receipt.outcome}* {inline_code(receipt.summary)}{decided} · "
        f"{moment(receipt.at.timestamp())}"
    )
