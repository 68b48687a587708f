"""`sync`: bringing newer commits into the workspace."""

from dataclasses import dataclass

from agent.tools import ToolOutput
from bot.tools.call import Call
from bot.tools.kind import FreeTool
from bot.workspace.upstream import catch_up
from github_ops import Reads


@dataclass
class Sync(FreeTool):
    name = "sync"
    reads: Reads

    async def answer(self, call: Call) -> ToolOutput:
        """Merge newer commits from the base and from this thread's branch into the workspace.

        Conflicts are left as markers in the files, for you to resolve before you publish.
        """
        await call.active.box()
        caught_up = await catch_up(call.active.workspace, self.reads, call.active.run.title, with_base=True)
        return ToolOutput(caught_up.news or "The workspace is already up to date.")
