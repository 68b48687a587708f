"""All that must outlive a worker's disk, and the changes to it that need no git."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from bot.errors import SaysoError
from github_ops import Operation


class CheckoutError(SaysoError):
    """The working tree could not be built, saved or published. Stored work is untouched."""


@dataclass(frozen=True)
class Theirs:
    """Whose branch a thread was pointed at, and its open pull request if it has one."""

    owner: str
    pull: int | None = None
    url: str = ""
    fork: bool = False

    @classmethod
    def within(cls, data: Mapping[str, Any] | None) -> Self | None:
        """From a lineage's or a plan's JSON."""
        return cls(**data["theirs"]) if data and data.get("theirs") else None


@dataclass(frozen=True)
class Lineage:
    """Where a thread's work stands in git.

    base_commit: the newest commit of `base` that the work contains. Bundles build on it.
    parents:     the commits that the working tree has absorbed, which the next commit gets as parents.
    baseline:    the tree of those commits together: the working tree without its uncommitted edits.
    tree:        the last snapshot of the working tree.
    remote:      the branch's head on GitHub when last absorbed or pushed; None if it was not there.
    published:   the same, but still known after the branch was deleted.
    conflicts:   the paths that a merge left in conflict since the last commit.
    epoch:       counts the times that the host changed `tree`, so that a sandbox can tell it is behind.
    generated:   what the last snapshot left out although git does not ignore it, such as `venv/`.
    theirs:      set while `branch` is not the thread's own.
    """

    repo: str
    base: str
    branch: str
    base_commit: str
    parents: tuple[str, ...]
    baseline: str
    tree: str
    remote: str | None = None
    published: str | None = None
    conflicts: tuple[str, ...] = ()
    epoch: int = 0
    generated: tuple[str, ...] = ()
    theirs: Theirs | None = None

    @property
    def head(self) -> str:
        return self.parents[0]

    @property
    def objects(self) -> tuple[str, ...]:
        """Every object that it names."""
        named = (self.base_commit, *self.parents, self.baseline, self.tree, self.remote, self.published)
        return tuple(dict.fromkeys(name for name in named if name))

    def check_commit(self, plan: "Plan") -> None:
        """Raises unless the plan's commit builds on this, or has been made already."""
        is_its_branch = self.theirs or self.branch == plan.branch  # or else a separate one beside theirs
        if self.head != plan.new and not (is_its_branch and self.parents == plan.parents):
            raise CheckoutError("The workspace took in other commits after this was proposed. Publish again.")

    def to_json(self) -> dict[str, Any]:
        data = {
            name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()
        }
        return {name: value for name, value in data.items() if value or name not in ("generated", "theirs")}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        lists = {name: tuple(data.get(name, ())) for name in ("parents", "conflicts", "generated")}
        return cls(**{**data, **lists, "theirs": Theirs.within(data)})


@dataclass(frozen=True)
class Plan:
    """The part of a proposal to store with its card, beside `ProposedCommit.bundle`.

    The push moves `branch` from `old` (None: it creates the branch) to `new`, with a token for `operation`.
    `theirs` is set if the branch is someone else's. `reverts` means that the files do not have `tree` yet.
    """

    repo: str
    base: str
    branch: str
    base_commit: str
    parents: tuple[str, ...]
    tree: str
    old: str | None
    new: str
    operation: Operation
    theirs: Theirs | None = None
    reverts: bool = False

    @property
    def needs_commit(self) -> bool:
        """False when `new` is a commit that was approved before."""
        return self.new != self.parents[0]

    @property
    def needs_push(self) -> bool:
        return self.new != self.old

    def separate(self, branch: str) -> Self:
        """The same commit on a new branch, for a pull request into the one that it was meant for."""
        return replace(self, base=self.branch, branch=branch, old=None, theirs=None)

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "parents": list(self.parents), "operation": self.operation.value}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        typed = {"parents": tuple(data["parents"]), "operation": Operation(data["operation"])}
        return cls(**{**data, **typed, "theirs": Theirs.within(data)})


@dataclass(frozen=True)
class Checkpoint:
    """A lineage, and those of its objects that the base lacks. Store the two in one transaction."""

    lineage: Lineage
    bundle: bytes = field(default=b"", repr=False)

    def committed(self, plan: Plan, bundle: bytes) -> "Checkpoint":
        """After the commit was approved. `bundle` is the proposal's. Repeating it changes nothing."""
        if self.lineage.head == plan.new:
            return self
        self.lineage.check_commit(plan)
        lineage = replace(self.lineage, parents=(plan.new,), baseline=plan.tree, conflicts=())
        if plan.reverts:
            lineage = replace(lineage, tree=plan.tree, epoch=lineage.epoch + 1)
        # Edits saved after the proposal are only in this checkpoint's own bundle.
        return Checkpoint(lineage, bundle if lineage.tree == plan.tree else bundle + self.bundle)

    def pushed(self, plan: Plan) -> "Checkpoint":
        """After the push succeeded, and after `committed`. Repeating it changes nothing."""
        lineage = self.lineage
        if lineage.remote == plan.new:
            return self
        if lineage.theirs and lineage.remote and lineage.branch != plan.branch:
            start = lineage.remote if plan.base == lineage.branch else lineage.base_commit
            lineage = replace(lineage, base=plan.base, branch=plan.branch, base_commit=start, theirs=None)
        if (lineage.branch, lineage.head) != (plan.branch, plan.new):
            raise CheckoutError("The pushed commit is not the workspace's own. Publish again to catch up.")
        return replace(self, lineage=replace(lineage, remote=plan.new, published=plan.new))
