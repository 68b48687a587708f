"""`sayso doctor`."""

import asyncio
import json
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated

import typer

from bot.config import load_for_network
from bot.errors import ConfigError


def doctor(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, for scripts.")] = False,
    skip_setup: Annotated[
        bool, typer.Option("--skip-setup", help="Do not run each repository's setup command.")
    ] = False,
) -> None:
    """Check every credential, repository and the sandbox.

    Makes one small model call, and writes nothing to Slack or GitHub. Exits with 1 if a check
    fails, or 2 if the settings or the policy file are wrong.
    """
    with suppress(ConfigError):  # the first check reports it
        load_for_network()

    from bot.setup.checks import Check
    from bot.setup.doctor import CONFIGURATION, examine
    from bot.setup.terminal import show

    async def collect() -> list[Check]:
        checks = []
        async for check in examine(run_setup=not skip_setup):
            checks.append(check)
            if not as_json:
                show([check])
        return checks

    checks = asyncio.run(collect())
    failed = [check.name for check in checks if check.failed]
    if as_json:
        typer.echo(json.dumps({"ok": not failed, "checks": [asdict(check) for check in checks]}, indent=2))
    else:
        typer.echo(
            f"\nFailed: {', '.join(dict.fromkeys(failed))}." if failed else "\nReady for `sayso serve`."
        )
    if failed:
        raise typer.Exit(2 if set(failed) & set(CONFIGURATION) else 1)
