"""Making a frozen copy of the conversation readable by link, and taking that back."""

import hashlib
import secrets
import time
from dataclasses import dataclass

from bot.config import PolicyFile
from bot.errors import SaysoError
from bot.gate.mutation import Evidence, Fence, Mutation
from bot.slack.blocks import Post, actions, button, context, section
from bot.slack.outbox import Outbox
from bot.slack.wording import moment
from bot.store.tables import SharedPage
from bot.store.threads import Claim
from bot.web.snapshot import snapshot_digest
from policies.actions import Share, Unshare


def require_sharing(policy: PolicyFile, public_url: str) -> None:
    if not policy.current.sharing.enabled:
        raise SaysoError(
            "Sharing is turned off here. An operator can set `enabled` under [sharing] in sayso.toml."
        )
    if not public_url:
        raise SaysoError(
            "Sharing needs an address that readers can reach. An operator can set SAYSO_PUBLIC_URL to the "
            "address of Sayso's web listener."
        )


@dataclass(frozen=True)
class OpenShare(Mutation):
    """`page` is not stored yet, so a share that is never made leaves no copy behind."""

    page: SharedPage
    lifetime_seconds: int
    claim: Claim
    outbox: Outbox
    policy: PolicyFile
    public_url: str

    @property
    def action(self) -> Share:
        return Share(self.page.id, snapshot_digest(self.page.snapshot or {}), self.lifetime_seconds)

    async def check(self) -> None:
        require_sharing(self.policy, self.public_url)

    async def apply(self, fence: Fence) -> Evidence:
        token = secrets.token_urlsafe(32)
        async with self.claim.change() as change:
            page = await change.session.merge(self.page)
            page.token_sha256 = hashlib.sha256(token.encode()).hexdigest()
            page.expires_at = time.time() + self.lifetime_seconds
            link = f"{self.public_url}/s/{token}"
            blocks = [
                section(f":link: <{link}|Shared copy of this conversation> (<{link}.md|as Markdown>)"),
                context(f"Anyone who has the link can read it until {moment(page.expires_at)}."),
                actions(button("revoke", "Revoke", page.id, "danger")),
            ]
            await self.outbox.put(change, page.id, Post("share", f"Shared: <{link}>", blocks))
        return {"expires_at": int(page.expires_at)}

    async def find(self) -> Evidence | None:
        async with self.claim.read() as session:
            page = await session.get(SharedPage, self.page.id)
        return {"expires_at": int(page.expires_at)} if page and page.expires_at else None


@dataclass(frozen=True)
class RevokeShare(Mutation):
    unshare: Unshare
    claim: Claim
    outbox: Outbox
    user: str

    @property
    def action(self) -> Unshare:
        return self.unshare

    async def apply(self, fence: Fence) -> Evidence:
        async with self.claim.change() as change:
            page = await change.session.get_one(SharedPage, self.unshare.share)
            page.revoked, page.snapshot = True, None
            text = f"The shared link was revoked by <@{self.user}>."
            await self.outbox.put(change, page.id, Post("share", text, [section(text)]))
        return {"revoked": True}

    async def find(self) -> Evidence | None:
        async with self.claim.read() as session:
            page = await session.get_one(SharedPage, self.unshare.share)
        return {"revoked": True} if page.revoked else None
