"""The operator's side of a decision."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal

from pathspec import GitIgnoreSpec
from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from policies.network import expand_hosts
from policies.paths import fold
from policies.programs import Program, by_name
from policies.verdicts import Reason

Preset = Literal["balanced", "strict"]
# These have cards of their own, or only read. A rule can take one away, and do nothing else to it.
ONLY_REFUSABLE = (
    "publish",
    "comment",
    "share",
    "request_network",
    "sync",
    "pr_feedback",
    "ci_logs",
    "read_issue",
    "read_repository",
    "checkout",
    "fetch_url",
    "review",
    "edit_pull_request",
    "create_issue",
    "rerun_checks",
)


class OperatorRule(BaseModel):
    """One `[[policy.rules]]` entry: a verdict for a `command`, a `path` or a `tool`."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, defer_build=True)

    verdict: Literal["allow", "ask", "refuse"]
    command: str | None = None
    path: str | None = None
    tool: str | None = None
    name: str = "operator-rule"
    reason: str | None = None

    @field_validator("verdict", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_subject(self) -> "OperatorRule":
        subjects = [subject for subject in (self.command, self.path, self.tool) if subject is not None]
        if len(subjects) != 1 or not subjects[0]:
            raise ValueError(
                'A rule needs exactly one of command, path and tool, such as command = "terraform apply".'
            )
        if self.command is not None:
            try:
                words = shlex.split(self.command)
            except ValueError:
                raise ValueError(f"The command {self.command!r} has an open quote. Close it.") from None
            if any(re.fullmatch(r"[|&;<>]+", word) for word in words):
                raise ValueError(
                    f"The command {self.command!r} holds a shell operator. Each program in a line is judged "
                    "by itself, so write one rule for each."
                )
        if self.path is not None and (self.path.startswith(("!", "#")) or "\\" in self.path):
            raise ValueError(f'{self.path!r} is not a usable pattern. Write one such as "infra/**".')
        if self.verdict == "allow" and (self.matches_tool("bash") or self.matches_tool("python")):
            raise ValueError(
                f"Allowing all of {self.tool} would turn the policy off. Allow a command instead."
            )
        if self.verdict != "refuse" and self.tool in ONLY_REFUSABLE:
            raise ValueError(
                f'A rule cannot change whether {self.tool} asks. Use verdict = "refuse", or remove it.'
            )
        return self

    def as_reason(self) -> Reason:
        verb = "forbids" if self.verdict == "refuse" else "asks about"
        subject = self.command or self.path or self.tool
        return Reason(self.name, self.reason or f"The operator's policy {verb} {subject}.")

    def matches_path(self, path: str) -> bool:
        """`path` is relative when it is in the workspace. The pattern is gitignore-style."""
        if self.path is None:
            return False
        pattern, path = fold(self.path).removeprefix("./"), fold(path)
        spec = GitIgnoreSpec.from_lines([pattern])
        # The folder itself counts as part of "folder/**".
        return spec.match_file(path) or path == pattern.rstrip("/*")

    def matches_tool(self, name: str) -> bool:
        return self.tool is not None and fnmatchcase(name, self.tool)

    def matches_command(self, words: Sequence[str]) -> bool:
        """An allow rule must be how the command starts. The others find their words anywhere, in order."""
        if self.command is None or not words:
            return False
        program, *wanted = shlex.split(self.command)
        if self.verdict == "allow":
            patterns = [program.removeprefix("./"), *wanted]
            given = [words[0].removeprefix("./"), *words[1:]]
            return len(given) >= len(patterns) and all(map(fnmatchcase, given, patterns))
        if not fnmatchcase(words[0].rpartition("/")[2], program.rpartition("/")[2]):
            return False
        rest = iter(words[1:])
        options = [pattern for pattern in wanted if pattern.startswith("-")]
        operands = [pattern for pattern in wanted if not pattern.startswith("-")]
        return all(any(_is_option(word, option) for word in words[1:]) for option in options) and all(
            any(fnmatchcase(word, operand) for word in rest) for operand in operands
        )


def _is_option(word: str, option: str) -> bool:
    if fnmatchcase(word, option) or word.startswith(option + "="):
        return True
    return len(option) == 2 and re.fullmatch(r"-[A-Za-z]+", word) is not None and option[1] in word


@dataclass(frozen=True)
class Rules:
    """Everything that a verdict depends on, besides the call itself.

    `mcp_allow` holds "server/tool" patterns, with `*` as a wildcard, of the MCP tools that run unasked.
    `private_sandbox` says that the sandbox's loopback, processes and home are its own and nobody else's.
    """

    preset: Preset = "balanced"
    network_allow: tuple[str, ...] = ()
    rules: tuple[OperatorRule, ...] = ()
    programs: Mapping[str, Program] = field(default_factory=dict)
    mcp_allow: tuple[str, ...] = ()
    private_sandbox: bool = True

    def __post_init__(self) -> None:
        if self.preset not in ("balanced", "strict"):
            raise ValueError(f'{self.preset!r} is not a preset. Use "balanced" or "strict".')
        object.__setattr__(self, "network_allow", expand_hosts(self.network_allow))
        object.__setattr__(self, "programs", by_name(dict(self.programs)))
