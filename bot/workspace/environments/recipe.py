"""A recipe: how to set a repository up, start its services and check it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import rfc8785
from pydantic import BaseModel, ConfigDict

from agent.sandboxes import ExecResult
from bot.config import RepoPolicy
from bot.workspace.environments.commit_files import CommitFiles
from github_ops import RateLimited, Unavailable

LOG_BYTES = 6000


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    setup: str = ""
    setup_inputs: tuple[str, ...] | None = None  # None: `setup` is not cached, and runs in every sandbox
    hosts: tuple[str, ...] = ()  # reachable during `setup` only
    start: str = ""
    checks: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.setup or self.start or self.checks)

    @property
    def digest(self) -> str:
        return hashlib.sha256(rfc8785.dumps(self.model_dump(mode="json"))).hexdigest()

    @property
    def is_cached(self) -> bool:
        return bool(self.setup) and self.setup_inputs is not None

    async def cache_inputs(self, files: CommitFiles) -> str:
        """Only ignored files are cached, so what git ignores is an input of every recipe."""
        return await files.digest([*(self.setup_inputs or ()), ".gitignore"])

    def under(self, operator: RepoPolicy) -> Self:
        """With each part that the operator's file sets in place of this recipe's own."""
        parts: dict[str, object] = {}
        if operator.setup is not None:
            parts = {
                "setup": operator.setup,
                "setup_inputs": operator.setup_inputs,
                "hosts": operator.setup_network,
            }
        if operator.start is not None:
            parts["start"] = operator.start
        if operator.checks:
            parts["checks"] = operator.checks
        return self.model_copy(update=parts)


@dataclass(frozen=True)
class Failure:
    part: Literal["setup", "start"]
    how: str  # such as "failed with exit code 1"
    log: str = ""
    blocked: tuple[str, ...] = ()  # the hosts that it was refused

    @staticmethod
    def log_of(result: ExecResult) -> str:
        output, middle = result.stdout, len(result.stdout) // 2
        if result.truncated:  # it then holds the head and the tail
            output = b"\n[...]\n".join([output[:middle], output[middle:]])
        return output.decode(errors="replace").strip()

    @property
    def summary(self) -> str:
        refused = f" It was refused a connection to {', '.join(self.blocked)}." if self.blocked else ""
        return f"The repository's `{self.part}` {self.how}.{refused}"

    def __str__(self) -> str:
        return f"{self.summary} Its output:\n{self.log}" if self.log else self.summary


# The cache's entry, or why there is none. An outage is no verdict on set-up, so it is tried again.
Built = Path | Failure | Unavailable | RateLimited
