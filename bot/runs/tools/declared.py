"""The bot's own tools, as the model sees them. Each method's docstring and arguments are its description."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from agent.tools import Tool, function_tool
from bot.runs.calls import Answer, Call
from bot.runs.publish import Publishing, Wording
from bot.runs.tools import pull_request
from bot.runs.tools.attach import attach
from bot.runs.tools.grants import Grants
from bot.runs.tools.network import NetworkRequest
from bot.runs.tools.share import Sharing

EVERYWHERE = ("request_network", "attach", "share")
WITH_REPOSITORY = ("publish", "sync", "pr_feedback", "ci_logs", "comment")


@dataclass(frozen=True)
class BotTools:
    call: Call
    grants: Grants

    async def publish(
        self,
        title: Annotated[str, "The pull request's title: one line."],
        body: Annotated[str, "Its description, in Markdown: what changed, why, and how it was tested."] = "",
        message: Annotated[str, "The commit message. The title, if left out."] = "",
    ) -> Answer:
        """Ask to commit every change in the workspace, push it, and open or update the pull request."""
        if self.call.active.run.purpose == "task" and not await self.call.permits():
            await self.call.active.box()
        answer = await Publishing(self.call, Wording(title, body, message)).answer()
        return await pull_request.with_address(self.call.active, answer)

    async def request_network(
        self,
        host: Annotated[str, "One host name, with :port unless it is 80 or 443."],
        reason: Annotated[str, "Why the task needs it, for the person who decides."],
    ) -> Answer:
        """Ask to let your next command reach a host."""
        return await NetworkRequest(self.call, self.grants, host, reason).answer()

    async def attach(self, path: Annotated[str, Field(min_length=1)]) -> Answer:
        """Send one file from the sandbox to the Slack thread."""
        return await attach(self.call, path)

    async def comment(
        self,
        body: Annotated[str, "Markdown."],
        reply_to: Annotated[int | None, "A reply_to from pr_feedback, to answer a comment on a line."] = None,
    ) -> Answer:
        """Ask to post a comment on this thread's pull request."""
        return await pull_request.Commenting(self.call, body, reply_to).answer()

    async def sync(self) -> Answer:
        """Merge newer commits from the base and from this thread's branch into the workspace.

        Conflicts are left as markers in the files, for you to resolve before you publish.
        """
        return await pull_request.sync(self.call.active)

    async def pr_feedback(self, page: int = 1) -> Answer:
        """Read the reviews and comments on this thread's pull request, oldest first."""
        return await pull_request.pr_feedback(self.call.active, page)

    async def ci_logs(self) -> Answer:
        """Read the logs of the failed checks on this thread's branch, or on the base before it is pushed."""
        return await pull_request.ci_logs(self.call.active)

    async def share(self) -> Answer:
        """Ask to make a copy of this conversation readable by link. Use it only when asked to."""
        return await Sharing(self.call).answer()


def declared_tools() -> dict[str, Tool]:
    """They give the loop the specifications and the argument checks. The bot's turn makes the calls."""
    unbound = BotTools.__new__(BotTools)
    return {name: function_tool(getattr(unbound, name)) for name in (*EVERYWHERE, *WITH_REPOSITORY)}
