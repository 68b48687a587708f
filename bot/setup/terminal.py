"""The conversation with the person who runs `sayso init`."""

import sys
from collections.abc import Callable, Iterable

import typer

from bot.config.values import clean
from bot.errors import ConfigError
from bot.setup.checks import Check

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": None}


def show(checks: Iterable[Check]) -> None:
    for check in checks:
        status = typer.style(f"{check.status:<8}", fg=_COLOURS[check.status])
        typer.echo(f"{status}{check.name}: {check.detail}".replace("\n", "\n" + " " * 10))
        if check.fix:
            typer.echo(f"{'':<8}Fix: {check.fix}")


class Terminal:
    """When it is not interactive, every question gets its default."""

    def __init__(self, interactive: bool) -> None:
        self.interactive = interactive

    def heading(self, text: str) -> None:
        typer.secho(f"\n{text}", bold=True)

    def say(self, text: str) -> None:
        typer.echo(text)

    def confirm(self, question: str, default: bool) -> bool:
        return typer.confirm(question, default=default) if self.interactive else default

    def ask(
        self, question: str, *, default: str = "", secret: bool = False, parse: Callable[[str], str] = str
    ) -> str:
        """Asks until `parse` takes the answer. An empty answer gives the default."""
        if not self.interactive:
            return default
        hidden = secret and sys.stdin.isatty()
        while True:
            typed = typer.prompt(question, default=default, show_default=bool(default), hide_input=hidden)
            try:
                return parse(answer) if (answer := clean(typed)) else ""
            except ValueError as error:
                self.say(f"That {error}.")

    def reject(self, problem: str) -> None:
        """A person is asked again; a script is stopped."""
        if not self.interactive:
            raise ConfigError(problem)
        typer.secho(problem, fg="red")
