"""A run while this process works on it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from sqlalchemy import bindparam, select

from agent.messages import Usage
from bot.config import Policy, RepoPolicy
from bot.runs.conversation import Conversation
from bot.runs.interrupts import Interrupt, Interrupted
from bot.runs.reporter import Reporter
from bot.runs.workspace import Workspace
from bot.services import Services
from bot.store.tables import Run, Thread
from bot.store.threads import Change, Claim
from bot.workspace.pool import Box

_RUN = select(Run).where(Run.id == bindparam("id"))


@dataclass
class ActiveRun:
    """`run` is the row as of the last `change`. Nothing here outlives a park: the tables hold it all."""

    services: Services
    claim: Claim
    run: Run
    interrupt: Interrupt
    conversation: Conversation
    workspace: Workspace
    reporter: Reporter
    _unsaved_usage: list[Usage] = field(default_factory=list)

    @property
    def thread(self) -> Thread:
        return self.claim.thread

    @property
    def policy(self) -> Policy:
        return self.services.policy.current

    @property
    def repo_policy(self) -> RepoPolicy:
        return self.policy.repo(self.thread.repo)

    async def box(self) -> Box:
        return await self.workspace.ready(self.interrupt)

    def spend(self, usage: Usage) -> None:
        """Counts one model call, as a step."""
        self._unsaved_usage.append(usage)

    @asynccontextmanager
    async def change(self) -> AsyncIterator[Change]:
        """The thread's transaction, which also stores the conversation and what it cost."""
        async with self.claim.change() as change:
            run = self.run = (await change.session.scalars(_RUN, {"id": self.run.id})).one()
            for usage in self._unsaved_usage:
                run.steps += 1
                run.tokens += usage.input_tokens + usage.output_tokens
                run.cost_usd += usage.cost_usd or 0.0
                run.priced &= usage.cost_usd is not None
            change.after_commit.append(self._unsaved_usage.clear)
            yield change
            await self.conversation.flush(change)
        self.reporter.run = run

    async def store(self) -> None:
        """Stores what is unsaved, and reads the run's row afresh."""
        async with self.change():
            pass

    @property
    def must_end(self) -> bool:
        return bool(self.run.ending) or self.interrupt.stopped or self.interrupt.draining

    def check(self) -> None:
        if self.must_end:
            raise Interrupted
