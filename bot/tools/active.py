"""A run while this process works on it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from agent.messages import Usage
from bot.chat.outbox import Outbox
from bot.chat.progress import Reporter
from bot.config import Policy, PolicyFile, RepoPolicy
from bot.gate.grants import Grants
from bot.gate.outages import Outages
from bot.gate.stop import Interrupt, Interrupted
from bot.store import runs
from bot.store.conversation import Conversation
from bot.store.tables import Run, Thread
from bot.store.threads import Change, Claim
from bot.workspace.lifecycle import Workspace
from bot.workspace.pool import Box

T = TypeVar("T")


@dataclass
class ActiveRun:
    """`run` is the row as of the last `change`. Nothing here outlives a park: the tables hold it all."""

    claim: Claim
    run: Run
    interrupt: Interrupt
    conversation: Conversation
    workspace: Workspace
    reporter: Reporter
    grants: Grants
    outbox: Outbox
    policy_file: PolicyFile
    outages: Outages
    later_guides: list[str] | None = None  # kept by `with_guides`, so that it does not read them at each call
    _unsaved_usage: list[Usage] = field(default_factory=list)

    @property
    def thread(self) -> Thread:
        return self.claim.thread

    @property
    def policy(self) -> Policy:
        return self.policy_file.current

    @property
    def repo_policy(self) -> RepoPolicy:
        return self.policy.repo(self.thread.repo)

    def mask(self, text: str) -> str:
        return self.outbox.mask(text)

    async def say(self, mrkdwn: str) -> None:
        async with self.change() as change:
            self.outbox.say(change, mrkdwn)

    async def note(self, text: str) -> None:
        """Tells the model something at its next step."""
        async with self.change() as change:
            change.note(text)

    async def box(self) -> Box:
        return await self.patiently(lambda: self.workspace.ready(self.interrupt))

    async def patiently(self, work: Callable[[], Awaitable[T]]) -> T:
        """Repeats `work`, which must be safe to repeat, until an outage is over or has lasted too long."""
        async for attempt in self.outages.retrying(self.interrupt):
            with attempt:
                result = await work()
        return result

    def spend(self, usage: Usage) -> None:
        """Counts one model call, as a step."""
        self._unsaved_usage.append(usage)

    @asynccontextmanager
    async def change(self) -> AsyncIterator[Change]:
        """The thread's transaction, which also stores the conversation and what it cost."""
        async with self.claim.change() as change:
            self.run = await change.session.get_one(Run, self.run.id)
            for usage in self._unsaved_usage:
                runs.count_step(self.run, usage)
            change.after_commit.append(self._unsaved_usage.clear)
            yield change
            await self.conversation.flush(change)
        self.reporter.run = self.run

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
