"""`share`: a frozen copy of the conversation, at a link. And taking that back."""

import asyncio
import hashlib
import json
import secrets
import time
from dataclasses import dataclass
from itertools import groupby

from agent.tools import ToolOutput
from bot.chat.cards import Exhibit, Question
from bot.chat.messages import Button, Message
from bot.chat.outbox import Outbox
from bot.chat.requests import Request
from bot.chat.secret_rules import SecretRules
from bot.chat.service import Chat
from bot.chat.snapshot import SharedTurn, build_snapshot, snapshot_digest
from bot.chat.wording import count, moment, span
from bot.config import Policy, Settings
from bot.errors import SaysoError
from bot.gate.mutation import Evidence, PlainMutation
from bot.store import conversation, mail
from bot.store.tables import Json, Permit, SharedPage, new_id
from bot.store.threads import Change
from bot.tools.active import ActiveRun
from bot.tools.call import Call, Proposal
from bot.tools.kind import Kind
from policies.actions import Share, Unshare


def require_sharing(policy: Policy, public_url: str) -> None:
    if not policy.sharing.enabled:
        raise SaysoError(
            "Sharing is turned off here. An operator can set `enabled` under [sharing] in sayso.toml."
        )
    if not public_url:
        raise SaysoError(
            "Sharing needs an address that readers can reach. An operator can set SAYSO_PUBLIC_URL to the "
            "address of Sayso's web listener."
        )


@dataclass
class ShareThread(Kind):
    name, needs_repository = "share", False
    chat: Chat
    settings: Settings
    rules: SecretRules

    async def propose(self, call: Call) -> Proposal | str:
        """Ask to make a copy of this conversation readable by link. Use it only when asked to."""
        active = call.active
        require_sharing(active.policy, self.settings.public_url)
        turns = await self._turns(active)
        if not turns:
            return "There is nothing to share yet: I have not worked on a request in this thread."
        snapshot = await asyncio.to_thread(self._snapshot, turns)
        life = active.policy.sharing.ttl.total_seconds()
        question = Question(
            "share",
            "Share this conversation by link?",
            "share this conversation by link",
            (
                f"Anyone who has the link can read it for {span(life)}, with no sign-in.",
                f"They will see {count(len(turns), 'run')} as of now: the requests, who made them, "
                "my answers and the names of the tools that I used. That includes any command, output or "
                "code that a request or an answer quotes. The rest of the thread stays private.",
                "Likely secrets are masked, but one can be missed: read the text before you approve.",
            ),
            exhibits=(Exhibit("What they will read", _transcript(snapshot), "shared.txt"),),
        )
        action = Share(new_id("share"), snapshot_digest(snapshot), int(life))
        return Proposal((action,), question, needs={"snapshot": json.dumps(snapshot).encode()})

    async def perform(self, call: Call, permits: list[Permit]) -> ToolOutput:
        snapshot, approved = json.loads(await call.need("snapshot")), Share.from_json(permits[0].action)
        action = Share(approved.share, snapshot_digest(snapshot), approved.lifetime_seconds)
        permit = await call.perform(
            permits[0], OpenShare(action, snapshot, call.active, self.settings.public_url)
        )
        if permit.state != "succeeded":
            return ToolOutput(f"Nothing was shared. {permit.evidence['error']}", is_error=True)
        return ToolOutput("The link is posted in the thread. `unshare` or its Revoke button ends it at once.")

    def _snapshot(self, turns: list[SharedTurn]) -> Json:
        texts = [text for turn in turns for text in (*turn.requests, turn.answer)]
        known = [
            *self.settings.secrets(),
            *(found for text in texts for found in self.rules.secrets_in(text)),
        ]
        return build_snapshot(texts[0].strip().partition("\n")[0], turns, known)

    async def _turns(self, active: ActiveRun) -> list[SharedTurn]:
        await active.store()  # so that the newest reply is stored
        async with active.claim.read() as session:
            heard = await mail.received(session, thread_id=active.thread.id, state="heard")
            replies = await conversation.replies(session, active.thread.id)
        turns = []
        for run_id, group in groupby(replies, key=lambda reply: reply[0]):
            bodies = [body for _, body in group]
            if mentions := [item for item in heard if item.run_id == run_id]:
                requests = [self.chat.plain(Request.of(mention)) for mention in mentions]
                answer = "" if bodies[-1].get("tool_calls") else bodies[-1].get("text", "")
                tools = [call["name"] for body in bodies for call in body.get("tool_calls", ())]
                turns.append(SharedTurn(await self.chat.name(mentions[0].user), requests, answer, tools))
        return turns


@dataclass
class OpenShare(PlainMutation):
    """It changes only the database, in `record`, so a share that is never made leaves no copy."""

    action: Share
    snapshot: Json
    active: ActiveRun
    public_url: str

    async def check(self) -> None:
        require_sharing(self.active.policy, self.public_url)

    async def apply(self) -> Evidence:
        return {"expires_at": int(time.time()) + self.action.lifetime_seconds}

    async def find(self) -> Evidence | None:
        return None

    async def record(self, change: Change, evidence: Evidence) -> None:
        token, run, id = secrets.token_urlsafe(32), self.active.run, self.action.share
        page = SharedPage(
            id=id, thread_id=run.thread_id, run_id=run.id, requester=run.requester, snapshot=self.snapshot
        )
        page.token_sha256, page.expires_at = (
            hashlib.sha256(token.encode()).hexdigest(),
            evidence["expires_at"],
        )
        await change.session.merge(page)
        link = f"{self.public_url}/s/{token}"
        message = Message(
            "share",
            f":link: <{link}|Shared copy of this conversation> (<{link}.md|as Markdown>)",
            (f"Anyone who has the link can read it until {moment(evidence['expires_at'])}.",),
            (Button("revoke", "Revoke", id, "danger"),),
            f"Shared: <{link}>",
        )
        await self.active.outbox.put(change, id, message)


@dataclass
class RevokeShare(PlainMutation):
    action: Unshare
    outbox: Outbox
    user: str
    outlives_run = True

    async def apply(self) -> Evidence:
        return {"revoked": True}

    async def find(self) -> Evidence | None:
        return None

    async def record(self, change: Change, evidence: Evidence) -> None:
        page = await change.session.get_one(SharedPage, self.action.share)
        page.revoked, page.snapshot = True, None
        await self.outbox.put(
            change, page.id, Message("share", f"The shared link was revoked by <@{self.user}>.")
        )


def _transcript(snapshot: Json) -> str:
    """From the snapshot itself, so that the card shows what the page will."""
    lines = []
    for turn in snapshot["turns"]:
        lines += [f"{turn['speaker']}: {request}" for request in turn["requests"]]
        if turn["tools"]:
            lines.append(f"Tools: {', '.join(tool['name'] for tool in turn['tools'])}")
        lines += [f"Sayso: {turn['answer']}", ""]
    return "\n".join(lines).strip()
