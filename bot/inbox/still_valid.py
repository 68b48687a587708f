"""What may have changed while a card waited: the repository's name, and whether its requester is here."""

from contextlib import suppress
from dataclasses import dataclass

from bot.chat.cards import load_view
from bot.chat.renames import Renames
from bot.gate import Approvals
from bot.inbox.item import Handling
from bot.store.tables import Card
from github_ops import NotInstalled, Refused

REQUESTER_LEFT = "The person who asked for this has been deactivated in Slack, so I did not act on it."


@dataclass(frozen=True)
class StillValid:
    approvals: Approvals
    renames: Renames

    async def repository(self, handling: Handling, card: Card) -> bool:
        """Call it before reading the repository's rules. False if it has retired the card."""
        thread = handling.claim.thread
        if thread.repo and card.state == "pending":
            with suppress(NotInstalled, Refused):  # a write then fails, and says why
                found = await self.renames.follow(thread)
                if not self.renames.leads_to(thread.repo, found):
                    cause = (
                        f"This thread's repository is now {found.name}, and another one has taken the name "
                        f"{thread.repo}, so I did not act on the card. Mention me to ask again."
                    )
                    return await self._retire(handling, card, "because the repository was renamed", cause)
        return True

    async def requester(self, handling: Handling, card: Card) -> bool:
        """False if it has retired the card."""
        requester = load_view(card.view).requester
        if card.state != "pending" or requester == handling.item.user:
            return True
        if (await handling.chat.person(requester)).is_external:
            return await self._retire(handling, card, "because its requester was deactivated", REQUESTER_LEFT)
        return True

    async def _retire(self, handling: Handling, card: Card, because: str, cause: str) -> bool:
        async with handling.finish() as change:
            if (card := await change.session.get_one(Card, card.id)).state == "pending":
                await self.approvals.retire(change, card, because, cause)
        return False
