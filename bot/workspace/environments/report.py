"""Telling the model and the thread what came of `setup` and `start`."""

from dataclasses import dataclass

from agent.sandboxes import BackgroundProcess
from bot.chat.markup import escape
from bot.chat.outbox import Outbox
from bot.config import RepoPolicy
from bot.store.threads import Claim
from bot.workspace.environments.environment import Installation
from bot.workspace.environments.recipe import Failure

MAX_LISTED = 10
NEEDS_RESTART = (
    "The sandbox's settings have changed. They apply when it next starts, which ends what runs in its "
    "background. Say `restart` for that; the files are kept."
)
INSTALLED = "The repository's set-up worked, and its dependencies are installed."
REINSTALLED = "The recipe or its inputs changed, so the dependencies were installed anew, in place of yours."
EDITED = "Your own changes to the dependencies are not installed. Call `prepare` with no arguments for that."


@dataclass(frozen=True)
class Report:
    outbox: Outbox
    claim: Claim
    operator: RepoPolicy

    async def installed(self, installation: Installation, *, has_edited_inputs: bool) -> None:
        async with self.claim.change() as change:
            change.note(describe(installation) + f" {EDITED}" * has_edited_inputs)

    async def failed(self, failure: Failure) -> None:
        hints = ""
        if failure.part == "setup" and self._is_operators(failure):
            hints = (
                " `setup_network` can allow that." * bool(failure.blocked)
                + " `sayso doctor` shows its output."
            )
        async with self.claim.change() as change:
            change.note(f"{failure}\nTools or services may be missing. {self.advice(failure)}")
            self.outbox.say(change, f":warning: {escape(failure.summary)}{hints}")

    def advice(self, failure: Failure) -> str:
        if self._is_operators(failure):
            return "It is set in sayso.toml, so only an operator can change it."
        if any("private or local" in host for host in failure.blocked):
            return "No approval can open a private address. An operator can list it under [registries]."
        return "Work out why, then call `prepare` with a better recipe, or with none to try this one again."

    def _is_operators(self, failure: Failure) -> bool:
        return (self.operator.setup if failure.part == "setup" else self.operator.start) is not None

    async def ending(self, why: str, processes: list[BackgroundProcess]) -> None:
        if not processes:
            return
        listed = ", ".join(f"`{process.command}`" for process in processes[:MAX_LISTED])
        more = f" and {len(processes) - MAX_LISTED} more" if len(processes) > MAX_LISTED else ""
        async with self.claim.change() as change:
            change.note(
                f"{why}, which ended these background processes: {listed}{more}. Start any that you need."
            )

    async def needs_restart(self) -> None:
        async with self.claim.change() as change:
            change.note(NEEDS_RESTART)
            self.outbox.say(change, NEEDS_RESTART)


def describe(installation: Installation) -> str:
    text = REINSTALLED if installation.replaced else INSTALLED
    if installation.dropped:
        text += f" Only what git ignores is kept of it, and so not: {', '.join(installation.dropped)}."
    return text
