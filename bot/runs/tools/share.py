"""`share`: a frozen copy of the conversation, at a link."""

import asyncio
import json
from dataclasses import dataclass
from itertools import groupby

from sqlalchemy import select

from agent.tools.base import ToolOutput
from bot.gate.kinds.share import OpenShare, require_sharing
from bot.runs.calls import Answer, Call
from bot.runs.proposal import Exhibit, Intended, Question
from bot.slack.text import plain_request
from bot.slack.wording import count, span
from bot.store.tables import InboxItem, Json, Permit, SharedPage, StoredMessage, new_id
from bot.web.snapshot import SharedTurn, build_snapshot, snapshot_digest
from policies import from_json
from policies.actions import Share


@dataclass(frozen=True)
class Sharing:
    call: Call

    async def answer(self) -> Answer:
        return await self.call.gated(self._describe, self._perform)

    async def _describe(self) -> Intended | ToolOutput:
        active, services = self.call.active, self.call.active.services
        require_sharing(services.policy, services.settings.public_url)
        turns = await self._turns()
        if not turns:
            return ToolOutput("There is nothing to share yet: I have not worked on a request in this thread.")
        title = turns[0].requests[0].strip().partition("\n")[0]
        snapshot = await asyncio.to_thread(build_snapshot, title, turns, services.settings.secrets())
        life = active.policy.sharing.ttl.total_seconds()
        question = Question(
            "share",
            "Share this conversation by link?",
            "share this conversation by link",
            (
                f"Anyone who has the link can read it for {span(life)}, with no sign-in.",
                f"They will see {count(len(turns), 'run')} as of now: the requests, who made them, "
                "my answers and the names of the tools that I used. They will not see commands, output, "
                "reasoning, files or anyone's other messages. Likely secrets are masked.",
            ),
            exhibits=(Exhibit("What they will read", _transcript(snapshot), "shared.txt"),),
        )
        action = Share(new_id("share"), snapshot_digest(snapshot), int(life))
        return Intended((action,), question, needs={"snapshot": json.dumps(snapshot).encode()})

    async def _perform(self, permits: list[Permit]) -> ToolOutput:
        active, services, permit = self.call.active, self.call.active.services, permits[0]
        action = from_json(permit.action)
        assert isinstance(action, Share)
        if permit.state == "authorised":
            active.check()
        page = SharedPage(
            id=action.share,
            thread_id=permit.thread_id,
            run_id=permit.run_id,
            requester=permit.requester,
            snapshot=json.loads(await self.call.need("snapshot")),
        )
        mutation = OpenShare(
            page,
            action.lifetime_seconds,
            active.claim,
            services.outbox,
            services.policy,
            services.settings.public_url,
        )
        permit = await self.call.perform(permit, mutation)
        if permit.state != "succeeded":
            return ToolOutput(f"Nothing was shared. {permit.evidence['error']}", is_error=True)
        return ToolOutput("The link is posted in the thread. `unshare` or its Revoke button ends it at once.")

    async def _turns(self) -> list[SharedTurn]:
        active, slack = self.call.active, self.call.active.services.slack
        await active.store()  # so that the newest reply is stored
        of_thread = {"thread_id": active.thread.id}
        async with active.claim.read() as session:
            heard = list(
                await session.scalars(
                    select(InboxItem).filter_by(**of_thread, state="heard").order_by(InboxItem.id)
                )
            )
            rows = await session.execute(
                select(StoredMessage.run_id, StoredMessage.body)
                .filter_by(**of_thread)
                .order_by(StoredMessage.seq)
            )
            replies = [(run_id, body) for run_id, body in rows if run_id and body["role"] == "assistant"]
        turns = []
        for run_id, group in groupby(replies, key=lambda reply: reply[0]):
            bodies = [body for _, body in group]
            if mentions := [item for item in heard if item.run_id == run_id]:
                requests = [
                    plain_request(m.body.get("text", ""), slack.identity.user_id, {}) for m in mentions
                ]
                answer = "" if bodies[-1].get("tool_calls") else bodies[-1].get("text", "")
                tools = [call["name"] for body in bodies for call in body.get("tool_calls", ())]
                turns.append(SharedTurn(await slack.name(mentions[0].user), requests, answer, tools))
        return turns


def _transcript(snapshot: Json) -> str:
    """From the snapshot itself, so that the card shows what the page will."""
    lines = []
    for turn in snapshot["turns"]:
        lines += [f"{turn['speaker']}: {request}" for request in turn["requests"]]
        if turn["tools"]:
            lines.append(f"Tools: {', '.join(tool['name'] for tool in turn['tools'])}")
        lines += [f"Sayso: {turn['answer']}", ""]
    return "\n".join(lines).strip()
