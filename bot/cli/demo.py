"""`sayso demo`."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="The page's port. Default: 8700, or any free one."),
    ] = None,
    repo: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="Work on a copy of this git repository or folder. It is never changed."
        ),
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
) -> None:
    """Try Sayso in a browser, with no account.

    The real bot runs against stand-ins for Slack and GitHub. The model is scripted unless SAYSO_MODEL
    names one. Nothing is kept when the demo ends.
    """
    import asyncio

    from bot.demo.launch import run_demo

    asyncio.run(run_demo(port, repo, open_browser=not no_browser))
