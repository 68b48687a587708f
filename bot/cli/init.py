"""`sayso init`."""

from collections.abc import Callable
from typing import Annotated

import typer

from bot.config import load_for_network
from bot.config.values import parse_channel, parse_login, parse_repo, parse_user
from bot.errors import ConfigError


def init(
    non_interactive: Annotated[
        bool, typer.Option("--non-interactive", help="Ask nothing. Credentials come from the environment.")
    ] = False,
    model: Annotated[str, typer.Option(metavar="NAME", help="A litellm model name.")] = "",
    repo: Annotated[str, typer.Option(metavar="OWNER/NAME", help="The first repository.")] = "",
    channel: Annotated[str, typer.Option(metavar="ID", help="The channel that it is the default of.")] = "",
    user: Annotated[
        list[str] | None, typer.Option(metavar="ID=LOGIN", help="A Slack member's GitHub login. Repeatable.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace values in .env, and sayso.toml, keeping a .bak of it.")
    ] = False,
    browser: Annotated[bool, typer.Option(help="Open the page that creates the GitHub App.")] = True,
    port: Annotated[int, typer.Option(min=0, max=65535, help="That page's port. Default: a free one.")] = 0,
) -> None:
    """Set up Slack, GitHub and the model, step by step.

    Writes .env and sayso.toml in the current folder. Run it again at any time: it keeps what works.
    """
    if channel and not repo and non_interactive:
        raise ConfigError("--channel makes a repository that channel's default. Give --repo too.")
    repo = repo and _parsed("--repo", parse_repo, repo)
    channel = channel and _parsed("--channel", parse_channel, channel)
    users = {}
    for member, _, login in (pair.partition("=") for pair in user or ()):
        member = _parsed("--user, before the =,", parse_user, member)
        users[member] = _parsed("--user, after the =,", parse_login, login)

    load_for_network()

    # These take seconds to import, so a mistake above is reported first.
    from bot.setup.terminal import Terminal
    from bot.setup.wizard import Choices, Wizard

    choices = Choices(model.strip(), channel, repo, users, force=force, browser=browser, port=port)
    Wizard(Terminal(interactive=not non_interactive), choices).run()


def _parsed(option: str, parse: Callable[[str], str], text: str) -> str:
    try:
        return parse(text)
    except ValueError as error:
        raise ConfigError(f"{option} {error}.") from None
