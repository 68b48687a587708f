"""A mention or a direct message: a command, or a request for the agent."""

from dataclasses import dataclass

from bot.access import HELD, Unlinked
from bot.inbox.commands import Commands
from bot.inbox.item import Handling
from bot.runs.requests import Requests, open_runs
from bot.slack.text import escape, plain_request


@dataclass(frozen=True)
class Mentions:
    commands: Commands
    requests: Requests

    async def __call__(self, handling: Handling) -> None:
        if not await handling.admit():
            return
        body, me = handling.item.body, handling.services.slack.identity.user_id
        text = plain_request(body.get("text", ""), me, {})
        if not body.get("files") and not body.get("attachments") and (command := self.commands.match(text)):
            await command(handling)
            return
        try:
            await self._check_before_waiting(handling)
        except Unlinked as error:
            async with handling.finish() as change:
                handling.item.state = "unlinked"
                handling.services.outbox.say(
                    change, f"<@{handling.item.user}> {escape(str(error))}{HELD}", "reply"
                )
            return
        async with handling.finish() as change:
            await self.requests.submit(change, handling.item)

    async def _check_before_waiting(self, handling: Handling) -> None:
        """Every run checks access as it starts. Someone who would be refused should not wait for that."""
        thread, user = handling.claim.thread, handling.item.user
        if thread.repo:
            async with handling.claim.read() as session:
                runs = await open_runs(session, thread.id)
            if runs and all(run.requester != user for run in runs):
                await handling.services.access.require(user, thread.repo, "read")
