"""The shape of `package_managers.toml`, which explains each field."""

import re
import tomllib
from functools import cache
from importlib import resources
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

from bot.config.values import OneOrMany


class _Row(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Condition(_Row):
    file: Annotated[tuple[str, ...], OneOrMany]
    key: str | None = None
    matches: Annotated[re.Pattern[str] | None, BeforeValidator(lambda text: re.compile(text, re.M))] = None


class Step(_Row):
    run: str
    when: tuple[Condition, ...] = ()  # none: it always fits
    once: str | None = None  # of the extras that share this name, only the first that fits is taken
    checks_use: str = ""  # it fits only if the project's check has this word
    hosts: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()


class Language(_Row):
    hosts: tuple[str, ...]
    programs: tuple[str, ...]
    image: str | None = None  # a public one that has the programs and all that a sandbox needs
    inputs: tuple[str, ...] = ()
    checks: tuple[Step, ...] = ()


class PackageManager(_Row):
    name: str
    language: str
    declared: tuple[Condition, ...] = ()  # the project names it, which outranks every entry's `when`
    when: tuple[Condition, ...]
    workspace: tuple[Condition, ...] = ()
    locks: tuple[str, ...] = ()
    run: str = ""  # the value of {run}
    inputs: tuple[str, ...] = ()
    tool: tuple[Step, ...] = ()
    install: tuple[Step, ...]
    options: tuple[Step, ...] = ()
    extras: tuple[Step, ...] = ()
    checks: tuple[Step, ...] = ()


class Table(_Row):
    other_programs: tuple[str, ...]
    languages: dict[str, Language]
    managers: tuple[PackageManager, ...]

    @property
    def inputs(self) -> tuple[str, ...]:
        """Every manifest and lock file that Sayso knows."""
        rows: list[Language | PackageManager] = [*self.languages.values(), *self.managers]
        return tuple(dict.fromkeys(pattern for row in rows for pattern in row.inputs))

    @property
    def programs(self) -> tuple[str, ...]:
        """The toolchains that it looks for, and what else the model likes to know of."""
        steps = [step for manager in self.managers for step in manager.install]
        rows: list[Language | Step] = [*self.languages.values(), *steps]
        return tuple(dict.fromkeys([*(name for row in rows for name in row.programs), *self.other_programs]))

    @property
    def conditions(self) -> list[Condition]:
        steps = [step for language in self.languages.values() for step in language.checks]
        for m in self.managers:
            steps += [*m.tool, *m.install, *m.options, *m.extras, *m.checks]
        own = [each for m in self.managers for each in (*m.declared, *m.when, *m.workspace)]
        return own + [each for step in steps for each in step.when]


@cache
def load_table() -> Table:
    text = resources.files(__package__).joinpath("package_managers.toml").read_text(encoding="utf-8")
    return Table.model_validate(tomllib.loads(text))
