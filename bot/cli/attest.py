"""`sayso attest`: for a repository's CI. It reads no settings, no database and no private key."""

import asyncio
import os
import re
from pathlib import Path
from typing import Annotated

import typer

from bot.config.values import clean, parse_repo, parse_url
from bot.errors import ConfigError
from bot.receipts.attestations.verifying import Verdict, verify
from bot.receipts.files import read_public_keys
from bot.receipts.receipt import visible
from github_ops import BadCredentials, NotFound
from github_ops.api import Api, Rejected
from github_ops.pull_history import PullReader

app = typer.Typer(help="Verify the signed statements on a pull request.", no_args_is_help=True)

PERMISSIONS = "GITHUB_TOKEN must be able to read the repository's contents, pull requests and checks."


@app.callback()
def _group() -> None:
    """Keeps `verify` a subcommand, although it is the only one."""


@app.command("verify")
def verify_command(
    repo: Annotated[str, typer.Option(metavar="OWNER/NAME", help="The repository.")],
    pull: Annotated[str, typer.Option(metavar="N", help="The pull request's number.")],
    key: Annotated[Path, typer.Option(metavar="PEM_FILE", help="One or more keys from `sayso audit key`.")],
    second_review: Annotated[
        bool, typer.Option("--second-review", help="Also demand the approval of a writer who is no author.")
    ] = False,
    slug: Annotated[
        str | None, typer.Option("--app", metavar="SLUG", help="The GitHub App, as named in its address.")
    ] = None,
    head: Annotated[
        str | None, typer.Option(metavar="SHA", help="Fail if this is no longer the head.")
    ] = None,
) -> None:
    """Demand valid proof for each of Sayso's commits. Exits with 1, and names each commit that lacks it.

    It reads GitHub with GITHUB_TOKEN, at GITHUB_API_URL if that is set.
    """
    try:
        name = parse_repo(repo)
    except ValueError as error:
        raise ConfigError(f"--repo {error}.") from None
    try:
        url = parse_url(os.environ.get("GITHUB_API_URL") or "https://api.github.com")
    except ValueError as error:
        raise ConfigError(f"GITHUB_API_URL {error}.") from None
    if not (number := re.fullmatch(r"(?:#|\S*/pull/)?([1-9][0-9]{0,9})(?:/\S*)?", clean(pull))):
        raise ConfigError("--pull must be a pull request's number, such as 12.")
    if not re.fullmatch(r"[!-~]+", token := clean(os.environ.get("GITHUB_TOKEN", ""))):
        raise ConfigError("GITHUB_TOKEN is not set to a token. In a workflow, set it to ${{ github.token }}.")
    keys = read_public_keys(key)

    async def run() -> Verdict:
        reader = PullReader(Api(url), token, name)
        app_slug = slug and clean(slug).removesuffix("[bot]")
        try:
            return await verify(
                reader, int(number[1]), keys, second_review=second_review, app=app_slug, head=head
            )
        except NotFound:
            raise ConfigError(f"GitHub shows no pull request {name}#{number[1]}. {PERMISSIONS}") from None
        except (BadCredentials, Rejected):
            raise ConfigError(f"GitHub refused the token. {PERMISSIONS}") from None
        finally:
            await reader.api.aclose()

    verdict = asyncio.run(run())
    for note in verdict.notes:
        typer.echo(visible(note))
    for problem in verdict.problems:
        typer.echo(visible(problem), err=True)
    if verdict.problems:
        raise typer.Exit(1)
