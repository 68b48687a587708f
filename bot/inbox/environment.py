"""The commands `restart` and `forget environment`."""

from dataclasses import dataclass

from bot.chat.access import Access
from bot.chat.markup import escape
from bot.gate import Gate
from bot.gate.journal import by_policy, new_permit
from bot.gate.mutation import Evidence, PlainMutation
from bot.inbox.item import Handling
from bot.runs.queue import RunQueue
from bot.store import permits, recipes, runs, workspaces
from bot.store.tables import Run
from bot.store.threads import Change
from bot.workspace.environments.cache import Cache
from policies.actions import Environment

NO_REPOSITORY = "This thread has no repository. Say that in a thread that works on one."


@dataclass(frozen=True)
class EnvironmentCommands:
    gate: Gate
    people: Access
    cache: Cache
    queue: RunQueue

    async def restart(self, handling: Handling) -> None:
        """As a run, since only the `advance` job may touch the workspace."""
        async with handling.finish() as change:
            if (await workspaces.get(change.session, change.thread.id)).state == "absent":
                handling.outbox.say(change, "This thread has no sandbox to restart.", "reply")
            else:
                await self.queue.add(change, handling.item.user, "restart")

    async def forget(self, handling: Handling) -> None:
        """It needs write access and no approval, and has a receipt."""
        claim, user, call = handling.claim, handling.item.user, f"forget:{handling.item.id}"
        policy = handling.policy.current
        if not (repo := claim.thread.repo or policy.channel_repo(claim.thread.channel)):
            await handling.answer(NO_REPOSITORY)
            return
        await self.people.require(user, repo, "write")
        action, is_operators = Environment(repo, "withdraw"), policy.repo(repo).setup is not None
        async with claim.change() as change:
            row = await recipes.get(change.session, repo)
            permit = next(
                iter(await permits.find(change.session, thread_id=claim.thread.id, call=call)), None
            )
            if permit is None and (row.recipe or is_operators):
                # A receipt belongs to a run: the one that asked for the recipe, or else this thread's latest.
                asked = await change.session.get(Run, row.run_id) if row.run_id else None
                if run := asked or await runs.latest_ended(change.session, claim.thread.id):
                    permit = new_permit(run, call, action)
                    permit.thread_id, permit.requester = claim.thread.id, user
                    await self.gate.journal.decide(
                        change, permit, "approved", by_policy("forget-environment")
                    )
        if permit is None:
            await handling.answer(f"No environment is remembered for {escape(repo)}.")
            return
        await self.gate.perform(claim, permit, WithdrawRecipe(action))
        self.cache.expire(repo)
        then = "The `setup` in sayso.toml will run afresh." if is_operators else "The next one needs a card."
        await handling.answer(f"I have forgotten the environment of {escape(repo)}, and its cache. {then}")


@dataclass
class WithdrawRecipe(PlainMutation):
    action: Environment
    outlives_run = True

    async def apply(self) -> Evidence:
        return {"withdrawn": True}

    async def find(self) -> Evidence | None:
        return None

    async def record(self, change: Change, evidence: Evidence) -> None:
        await recipes.withdraw(change.session, self.action.repo)
