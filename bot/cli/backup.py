"""`sayso backup`."""

from pathlib import Path
from typing import Annotated

import typer

from bot.config import load_settings
from bot.errors import ConfigError


def backup(
    folder: Annotated[
        Path | None, typer.Argument(help="A new folder for the copy.", show_default=False)
    ] = None,
    to_postgres: Annotated[
        bool,
        typer.Option(
            "--to-postgres", help="Copy into the empty database at SAYSO_DATABASE_URL. Stop the bot first."
        ),
    ] = False,
) -> None:
    """Take a consistent copy of the SQLite database and the signing key, while the bot runs.

    The folder is itself a home: to restore it, copy it and set SAYSO_HOME to the copy.
    """
    if (folder is not None) == to_postgres:
        raise ConfigError("Give either a new folder, as in `sayso backup backups/monday`, or --to-postgres.")
    settings = load_settings()
    if folder is None:
        from bot.store.copying import copy_to_postgres  # slow to import, so bad usage is reported first

        threads, entries = copy_to_postgres(settings)
        typer.echo(
            f"Copied to Postgres. Threads: {threads:,}. Receipt entries: {entries:,}.\n"
            "From now on, start Sayso only with SAYSO_DATABASE_URL set. Each further worker needs an empty "
            "SAYSO_HOME of its own, and this one's key in SAYSO_SIGNING_KEY."
        )
        return
    from bot.setup.backup import back_up

    made = back_up(settings, folder.expanduser())
    key = (
        "It holds the signing key and every conversation, so keep it private."
        if made.has_key
        else "The signing key comes from SAYSO_SIGNING_KEY and is not in it. A restore needs that key too."
    )
    typer.echo(f"Backed up to {folder}. Receipt entries: {made.entries:,}.\n{key}")
