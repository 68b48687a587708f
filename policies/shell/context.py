"""What is known part-way through a command: where it is, its variables, and the effects so far."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from policies.effects import COMPUTED, Effect, effect
from policies.rules import OperatorRule, Rules

MAX_LENGTH = 100_000  # characters
MAX_DEPTH = 32  # levels of nesting
MAX_COMMANDS = 2_000  # statements, counting each turn of a loop over listed values
MAX_WORDS = 20_000  # words, after expansion
_MAX_DIRECTORIES = 4


class TooLarge(Exception):
    """A stated limit is passed. The message completes "The command ..."."""


@dataclass(frozen=True)
class Call:
    """One program with its expanded arguments. `stdin` is the text piped in, as far as it is known."""

    name: str
    args: tuple[str, ...]
    stdin: str = ""

    def __str__(self) -> str:
        return " ".join((self.name, *self.args[:20]))


class Context(ABC):
    def __init__(self, workspace: str, tmpdir: str, rules: Rules) -> None:
        self.workspace = posixpath.normpath(workspace)
        self.tmpdir = posixpath.normpath(tmpdir)
        self.rules = rules
        # Whether using the sandbox's own loopback, processes and home is ordinary work.
        self.private = rules.private_sandbox and rules.preset == "balanced"
        self.effects: dict[Effect, None] = {}
        self.directories: tuple[str, ...] = (self.workspace,)  # several after a `cd` that may not have run
        self.variables: dict[str, str] = {}
        self.written: dict[str, str] = {}  # what this command has put in files that it may go on to run
        self.origins: dict[str, str] = {}  # what the links and moved files that it has made really are
        self.allowed = False  # whether an operator's rule allows the program being judged
        self._depth = self._commands = self._words = self._characters = 0

    @abstractmethod
    def script(self, text: str, stdin: str = "") -> str:
        """Judges shell text, and returns what it prints."""

    @abstractmethod
    def run(self, words: Sequence[str], stdin: str = "") -> str:
        """Judges one program with its arguments, and returns what it prints."""

    def add(
        self,
        rule: str,
        subject: object,
        hosts: tuple[str, ...] = (),
        hosts_known: bool = False,
        grants: tuple[str, ...] = (),
    ) -> None:
        found = effect(rule, str(subject), hosts, hosts_known, grants)
        if not self.allowed or rule in ("use-publish", "too-large", "bad-arguments", "secret-file"):
            self.effects[found] = None

    def apply(self, rules: Sequence[OperatorRule]) -> bool:
        """Records the operator's rules that matched, and says whether one of them allows."""
        for rule in rules:
            if rule.verdict != "allow":
                reason = rule.as_reason()
                self.effects[Effect(rule.verdict, reason.rule, reason.sentence)] = None
        return any(rule.verdict == "allow" for rule in rules)

    def record(self, path: str, text: str) -> None:
        self.spend(characters=len(text))
        self.written[path] = self.written.get(path, "") + text + "\n"

    def child_script(self, text: str, stdin: str = "", arguments: Sequence[str] = ()) -> str:
        """Judges text that another shell will run. `arguments` start at $0."""
        if COMPUTED in text:
            self.add("hidden-command", text)
        with self.subshell():
            self.set_arguments(arguments)
            return self.script(text, stdin)

    def set_arguments(self, arguments: Sequence[str]) -> None:
        self.variables = {name: value for name, value in self.variables.items() if not name.isdigit()}
        self.variables.update({str(index): value for index, value in enumerate(arguments)})
        self.variables["@"] = self.variables["*"] = " ".join(arguments[1:])

    def spend(self, *, commands: int = 0, words: int = 0, characters: int = 0) -> None:
        self._commands += commands
        self._words += words
        self._characters += characters
        if self._commands > MAX_COMMANDS:
            raise TooLarge(f"has more than {MAX_COMMANDS:,} steps")
        if self._words > MAX_WORDS or self._characters > 10 * MAX_LENGTH:
            raise TooLarge(f"expands to more than {MAX_WORDS:,} words or {10 * MAX_LENGTH:,} characters")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise TooLarge(f"is nested more than {MAX_DEPTH} levels deep")
        yield
        self._depth -= 1

    @contextmanager
    def subshell(self) -> Iterator[None]:
        directories, variables = self.directories, dict(self.variables)
        yield
        self.directories, self.variables = directories, variables

    @contextmanager
    def perhaps(self) -> Iterator[None]:
        """For statements that may not run: afterwards, what they changed could be either way."""
        directories, variables = self.directories, dict(self.variables)
        yield
        merged = tuple(dict.fromkeys(self.directories + directories))
        self.directories = merged if len(merged) <= _MAX_DIRECTORIES else (COMPUTED,)
        for name, value in variables.items():
            if self.variables.get(name) != value:
                self.variables[name] = COMPUTED
