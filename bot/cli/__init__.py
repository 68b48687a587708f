"""The `sayso` command. A subcommand's module is imported only when that subcommand runs."""

import io
import os
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from bot.errors import ConfigError, SaysoError

__all__ = ["main"]

# name: (where its function or Typer app lives, its line in `sayso --help`)
COMMANDS = {
    "demo": ("bot.cli.demo:demo", "Try Sayso in a browser, with no account."),
    "init": ("bot.cli.init:init", "Set up Slack, GitHub and the model, step by step."),
    "doctor": ("bot.cli.doctor:doctor", "Check every credential, repository and the sandbox."),
    "serve": ("bot.cli.serve:serve", "Run the bot."),
    "policy": ("bot.cli.policy:app", "Explain what the policy would do with a command."),
    "audit": ("bot.cli.audit:app", "List, export and verify receipts."),
    "attest": ("bot.cli.attest:app", "Verify the signed statements on a pull request."),
    "backup": ("bot.cli.backup:backup", "Take a consistent copy of the bot's state."),
}


class _LazyCommands(TyperGroup):
    """Lists placeholders, and swaps in the real command once it is named."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, (_, summary) in COMMANDS.items():
            self.add_command(TyperCommand(name, help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.add_command(_load(args[0]), args[0])
        return super().resolve_command(ctx, args)


def _load(name: str) -> Any:
    module, attribute = COMMANDS[name][0].split(":")
    try:
        target = getattr(import_module(module), attribute)
    except ModuleNotFoundError as error:
        raise SaysoError(
            f"`sayso {name}` cannot start: the module {error.name} is missing. Install Sayso again."
        ) from error
    parent = typer.Typer(rich_markup_mode=None)
    if isinstance(target, typer.Typer):
        parent.add_typer(target, name=name)
    else:
        parent.command(name)(target)
    return typer.main.get_group(parent).commands[name]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"sayso {version('sayso')}")
        raise typer.Exit


def _sayso(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A Slack coding bot that changes nothing without someone's say-so, and keeps signed receipts."""


def _exit_code(error: Exception) -> int | None:
    """The code for an error that was written for people; None for a bug."""
    if isinstance(error, ConfigError):
        return 2
    # Looked up rather than imported: an error can only come from a package that is already loaded.
    explained: list[type] = [SaysoError]
    for module, name in (("agent.errors", "AgentError"), ("github_ops.errors", "GitHubError")):
        if module in sys.modules:
            explained.append(getattr(sys.modules[module], name))
    return 1 if isinstance(error, tuple(explained)) else None


def main() -> None:
    """Runs the command line. Exits with 2 for bad usage or configuration, and 1 for other failures."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must not crash an ASCII terminal
    # Typer's own tracebacks can print local variables, which hold credentials.
    app = typer.Typer(
        cls=_LazyCommands,
        callback=_sayso,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    try:
        try:
            app(prog_name="sayso")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `| head` does. Python flushes once more at exit, so give it somewhere to.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        if (code := _exit_code(error)) is None:
            raise
        typer.echo(str(error), err=True)
        sys.exit(code)
