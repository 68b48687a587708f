"""The operator's `setup` command for a repository. If it fails, the run is told and goes on."""

from bot.chat.markup import escape
from bot.chat.outbox import Outbox
from bot.config import Policy
from bot.gate.stop import Interrupt
from bot.store.threads import Claim
from bot.workspace.pool import Box


async def run_setup(policy: Policy, outbox: Outbox, claim: Claim, box: Box, interrupt: Interrupt) -> None:
    repo = policy.repo(claim.thread.repo)
    if not repo.setup:
        return
    with box.egress.opened(repo.setup_network, by_operator=True):
        async with interrupt.during(repeatable=True):
            result = await box.sandbox.exec(repo.setup, timeout=policy.limits.command_timeout.total_seconds())
    blocked = ", ".join(box.egress.take_blocked())
    if result.exit_code:
        how = "timed out" if result.timed_out else f"failed with exit code {result.exit_code}"
        hint = (
            f" It was refused a connection to {blocked}; `setup_network` can allow that." if blocked else ""
        )
        problem = f"The repository's `setup` command in sayso.toml {how}, so tools may be missing.{hint}"
        output = (result.stdout[-1500:] + result.stderr[-1500:]).decode(errors="replace")
        async with claim.change() as change:
            change.note(f"{problem} Its output ended:\n{output}")
            outbox.say(change, f":warning: {escape(problem)} `sayso doctor` shows its output.")
