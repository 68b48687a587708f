"""What a checkout tells its caller."""

from dataclasses import dataclass, field
from typing import Literal

from bot.workspace.checkout.state import CheckoutError, Checkpoint, Plan
from github_ops import AddedLine, Changes, CommitSummary

MIB = 1024 * 1024


@dataclass(frozen=True)
class Limits:
    """The most that one publish may hold. What merely comes in from the base counts only in `diff_bytes`."""

    files: int = 10_000
    file_bytes: int = 25 * MIB
    total_bytes: int = 50 * MIB
    diff_bytes: int = 20 * MIB


@dataclass(frozen=True)
class Saved:
    """`state` is None when nothing changed. `warnings` are sentences on what could not be saved."""

    state: Checkpoint | None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Merged:
    """What came into the work. Store `state`, then `align` the sandbox.

    `commits` are newest first. `files` are those that change in the working tree. `conflicts` are the new
    ones: text files hold markers, and for a binary or deleted file one side was kept.
    """

    state: Checkpoint
    branch: Literal["unchanged", "advanced", "rewritten", "deleted"] = "unchanged"
    commits: tuple[CommitSummary, ...] = ()
    files: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True)
class ProposedCommit:
    """Everything that a publish card shows, computed on the host from the objects that would be pushed.

    commits:      all that the push adds to the branch, newest first.
    changes/diff: from `plan.old`, or the base commit for a new branch, to `plan.new`. When all is pushed
                  already, from the base commit, which is what the pull request would show.
    own_paths:    the paths that the unpushed commits themselves touch, leaving out what the base brought.
    added_lines:  the lines that those commits add, even if a later one removes them.
    resolved:     the paths that were in conflict, and deserve a closer look.
    cautions:     sentences on where the commit differs from what `git add` in a normal clone would make.
    """

    plan: Plan
    bundle: bytes = field(repr=False)
    message: str
    commits: tuple[CommitSummary, ...]
    changes: Changes
    diff: str = field(repr=False)
    own_paths: tuple[str, ...]
    added_lines: tuple[AddedLine, ...] = field(repr=False)
    resolved: tuple[str, ...]
    cautions: tuple[str, ...] = ()


class NeedsRebuild(CheckoutError):
    """The sandbox's files cannot be related to the stored state. `build` and `restore` them again."""


class NothingToPublish(CheckoutError):
    """The work does not differ from the base."""


class Unpublishable(CheckoutError):
    """The change holds something that cannot be published. `paths` names it."""

    def __init__(self, message: str, paths: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.paths = paths
