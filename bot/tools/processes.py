"""`processes` and `restart`: what runs in the sandbox's background, and ending it."""

from typing import Annotated

from agent.errors import ToolError
from agent.tools import ToolOutput
from bot.tools.call import Call
from bot.tools.kind import FreeTool
from bot.workspace.provisioning import Provisioning

MAX_LISTED = 50


class Processes(FreeTool):
    name, needs_repository = "processes", False

    async def answer(
        self, call: Call, stop: Annotated[list[int] | None, "Ids to end, each with its children."] = None
    ) -> ToolOutput:
        """List the processes that your commands left in the background, or end some of them."""
        box = await call.active.box()
        if unknown := set(stop or ()) - {process.pid for process in await box.sandbox.background()}:
            ids = ", ".join(map(str, sorted(unknown)))
            raise ToolError(f"No background process has the id {ids}, so nothing was ended. List them first.")
        lines = [f"Ended {each.pid}: {each.command}" for each in await box.sandbox.end_background(stop or ())]
        running = await box.sandbox.background()
        lines += [
            f"{each.pid}: {each.command}" + " (from the recipe's `start`)" * box.services.is_own(each)
            for each in running[:MAX_LISTED]
        ]
        if len(running) > MAX_LISTED:
            lines.append(f"[{len(running) - MAX_LISTED} more]")
        return ToolOutput("\n".join(lines if running else [*lines, "Nothing runs in the background."]))


class Restart(FreeTool):
    name, needs_repository = "restart", False

    async def answer(self, call: Call) -> ToolOutput:
        """Restart the sandbox. Files stay, every process ends, and the recipe's `start` runs again."""
        provisioning = Provisioning(call.active.workspace, call.active.interrupt)
        await provisioning.before_tool(
            await provisioning.restart("The sandbox was restarted"), runs_code=True
        )
        return ToolOutput("The sandbox has restarted with the current settings. Its files are kept.")
