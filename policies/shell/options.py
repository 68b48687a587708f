"""Sorts a program's arguments into options, their values and operands, by what is known of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from policies.programs import Program, Role

_PATTERN_OPTIONS = frozenset({"-e", "-f", "--regexp", "--expression", "--file", "--from-file"})


@dataclass
class Arguments:
    options: list[str] = field(default_factory=list)
    values: list[tuple[str, Role, str]] = field(default_factory=list)  # option, role, value
    operands: list[str] = field(default_factory=list)
    rest: tuple[str, ...] = ()  # a subcommand or another command, with its own arguments

    def has(self, names: str) -> bool:
        """Whether any of the options is given. Most programs accept the start of a long one."""
        if not self.options:
            return False
        wanted = names.split()
        return any(
            given in wanted or (given.startswith("--") and any(_shortens(given, name) for name in wanted))
            for given in self.options
        )

    def get(self, names: str) -> list[str]:
        return [value for option, _, value in self.values if option in names.split()]

    def roles(self, program: Program) -> list[tuple[Role, str]]:
        roles = list(program.operands)
        if roles[0] == "pattern" and any(option in _PATTERN_OPTIONS for option, _, _ in self.values):
            roles = roles[1:] or roles
        paired = [(roles[min(index, len(roles) - 1)], word) for index, word in enumerate(self.operands)]
        if program.target and len(paired) > 1 and not self.get("-t --target-directory"):
            paired[-1] = (program.target, paired[-1][1])
        return [(role, value) for _, role, value in self.values] + paired


def split(program: Program, words: Sequence[str], *, stop: bool = False) -> Arguments:
    """With `stop`, everything from the first operand on is left in `rest`."""
    takes: dict[str, Role] = {option: role for role, options in program.values.items() for option in options}
    switches = {option for options in program.flags.values() for option in options}
    result, index, ended = Arguments(), 0, False
    while index < len(words):
        word = words[index]
        index += 1
        if word == "--" and not ended:
            ended = True
        elif ended or not word.startswith("-") or word == "-":
            role = program.operands[min(len(result.operands), len(program.operands) - 1)]
            named = not result.operands and word in program.subcommands
            if stop or role == "command" or named:
                result.rest = tuple(words[index - 1 :])
                break
            if not (program.subcommands and word.startswith("+")):  # as in `cargo +nightly test`
                result.operands.append(word)
        else:
            options, value = _options(word, takes, switches)
            result.options += options
            if (option := options[-1]) not in takes:
                if value is not None:
                    result.values.append((option, "text", value))
                continue
            if takes[option] == "command":
                result.values.append((option, "text", ""))
                result.rest = (*([] if value is None else [value]), *words[index:])
                break
            if value is None and index < len(words):
                value, index = words[index], index + 1
            result.values.append((option, takes[option], value or ""))
    return result


def _options(word: str, takes: dict[str, Role], switches: set[str]) -> tuple[list[str], str | None]:
    """The options in one word, and the value attached to the last."""
    name, equals, value = word.partition("=")
    if name.startswith("--") or (len(name) > 2 and (name in takes or name in switches)):
        if equals and name not in takes:
            name = next((option for option in takes if _shortens(name, option)), name)
        return [name], value if equals else None
    options = []
    for position, letter in enumerate(word[1:64], 2):
        options.append("-" + letter)
        if options[-1] in takes:
            return options, word[position:] or None
        if not letter.isalnum():
            break
    return options, None


def _shortens(given: str, name: str) -> bool:
    # `--force` is a whole option, not the start of `--force-rebase`.
    return 3 < len(given) < len(name) and name.startswith(given) and name[len(given)] != "-"
