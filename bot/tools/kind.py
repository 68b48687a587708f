"""The shapes of a tool. Before each call the loop asks it to `decide`, and then, if allowed, to `run`."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

from agent.loop import Allow, Decision
from agent.tools import ToolOutput, ToolSpec
from agent.tools.function import Signature
from bot.chat.access import NoAccess
from bot.chat.cards import CardAction
from bot.chat.markup import escape
from bot.gate.mutation import Evidence, GitHubMutation
from bot.receipts.github_record import Audited, Period, Write
from bot.store.tables import Permit
from bot.store.threads import Change
from bot.tools.active import ActiveRun
from bot.tools.call import Call, Proposal
from github_ops import MissingPermission, NotFound, NotInstalled, Operation, Refused, Token
from policies.actions import BaseAction

A = TypeVar("A", bound=BaseAction)
Arguments = Mapping[str, Any]


class Described(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    def parse(self, arguments: str) -> dict[str, Any]: ...


class Tool(ABC):
    name: str
    needs_repository: ClassVar[bool] = True
    offered: ClassVar[bool] = True  # to the model; otherwise only a button runs it

    @property
    @abstractmethod
    def signature(self) -> Described:
        """How the model sees it."""

    async def decide(self, call: Call, arguments: Arguments) -> Decision:
        """Run, refuse, or pause at a card. It does none of the work."""
        return Allow()

    @abstractmethod
    async def run(self, call: Call, arguments: Arguments) -> ToolOutput: ...

    @classmethod
    def audited(cls) -> Sequence[Audited]:
        """The kinds of write to GitHub that it makes."""
        return ()


class FreeTool(Tool):
    """One that changes nothing outside the sandbox, and so needs no authority."""

    @abstractmethod
    async def answer(self, call: Call, *args: Any, **kwargs: Any) -> ToolOutput:
        """Its docstring and its other arguments are what the model sees."""

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.answer, name=self.name, supplied=["call"])

    async def run(self, call: Call, arguments: Arguments) -> ToolOutput:
        return await call.active.patiently(partial(self.answer, call, **self.signature.bind(arguments)))


class Kind(Tool):
    """One whose actions need authority. They are proposed once, and exactly those are performed."""

    @abstractmethod
    async def propose(self, call: Call, *args: Any, **kwargs: Any) -> Proposal | str:
        """Describes, and does nothing. Text means that there is nothing to do. The model sees this."""

    @abstractmethod
    async def perform(self, call: Call, permits: list[Permit]) -> ToolOutput:
        """Takes the approved permits through `call.perform`. After a restart it is called again."""

    async def propose_directly(self, call: Call) -> Proposal | str:
        """For a button or a command, with no model to give arguments."""
        return await self.propose(call)

    async def propose_undo(self, call: Call, done: list[Permit]) -> Proposal | str:
        """The inverse of a card's succeeded actions, whose type names this tool as `undone_by`."""
        raise NotImplementedError

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.propose, name=self.name, supplied=["call"])

    async def decide(self, call: Call, arguments: Arguments) -> Decision:
        return await call.authorise(partial(self.propose, call, **self.signature.bind(arguments)))

    async def run(self, call: Call, arguments: Arguments) -> ToolOutput:
        return await call.carry_out(self.perform)


class GitHubKind(Kind, Generic[A]):
    """A kind whose actions are each one call to GitHub. The action has a `repo`."""

    action_type: type[A]
    operation: Operation
    access: Literal["read", "write"] = "write"

    def operation_for(self, permit: Permit) -> Operation:
        return self.operation

    async def check(self, action: A) -> None:
        """Raises unless the world is still as the card showed it."""
        return

    @abstractmethod
    async def apply(self, action: A, token: Token, receipt: str) -> Evidence: ...

    @abstractmethod
    async def find(self, action: A, receipt: str) -> Evidence | None:
        """After a crash or a lost response: did it happen?"""

    async def record(self, change: Change, action: A, evidence: Evidence) -> None:
        """Stores what follows from its success, in the transaction of its outcome."""
        return

    @abstractmethod
    def report(self, action: A, evidence: Evidence) -> str:
        """Tells the model of its success."""

    @staticmethod
    @abstractmethod
    async def writes(period: Period) -> list[Write]:
        """GitHub's own record of the App's writes of this kind, for `sayso audit reconcile`."""

    @classmethod
    def audited(cls) -> Sequence[Audited]:
        return [Audited(cls.action_type.kind, cls.writes)]

    async def decide(self, call: Call, arguments: Arguments) -> Decision:
        async with telling_the_thread(call.active):
            return await super().decide(call, arguments)

    async def perform(self, call: Call, permits: list[Permit]) -> ToolOutput:
        """In order, stopping at the first failure."""
        lines: list[str] = []
        for permit in permits:
            action = self.action_type.from_json(permit.action)
            operation = self.operation_for(permit)
            bound = _Bound(self, action, permit.id, permit.action["repo"], operation, self.access)
            permit = await call.perform(permit, bound)
            if failure := CardAction.of(permit).failure:
                return ToolOutput(" ".join([*lines, failure]), is_error=True)
            lines.append(self.report(action, permit.evidence))
        return ToolOutput(" ".join(lines))


@asynccontextmanager
async def telling_the_thread(active: ActiveRun) -> AsyncIterator[None]:
    """People hear of an obstacle from Sayso itself, since the model's account of it may differ."""
    try:
        yield
    except (NoAccess, Refused, MissingPermission, NotFound, NotInstalled) as error:
        await active.say(f":warning: {escape(str(error))}")
        raise


@dataclass
class _Bound(GitHubMutation, Generic[A]):
    kind: GitHubKind[A]
    action: A
    receipt: str
    repo: str
    operation: Operation
    access: Literal["read", "write"]

    async def check(self) -> None:
        await self.kind.check(self.action)

    async def apply(self, token: Token) -> Evidence:
        return await self.kind.apply(self.action, token, self.receipt)

    async def find(self) -> Evidence | None:
        return await self.kind.find(self.action, self.receipt)

    async def record(self, change: Change, evidence: Evidence) -> None:
        await self.kind.record(change, self.action, evidence)
