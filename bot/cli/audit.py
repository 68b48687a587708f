"""`sayso audit`. Each command imports what it needs when it runs, so that verifying starts fast."""

import json
import re
import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from bot.errors import ConfigError, SaysoError

if TYPE_CHECKING:
    from bot.config import Settings
    from bot.receipts.installation import Installation
    from bot.store import Database

app = typer.Typer(help="List, export and verify receipts.", no_args_is_help=True, rich_markup_mode=None)

T = TypeVar("T")
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Repo = Annotated[str | None, typer.Option(help="Only this repository: owner/name.")]
Since = Annotated[str | None, typer.Option(help="An age (7d), a date (2026-03-31) or a time, in UTC.")]


class Format(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"


@app.command("list")
def list_receipts(
    repo: Repo = None,
    person: Annotated[str | None, typer.Option(help="The Slack id of who asked, approved or denied.")] = None,
    kind: Annotated[str | None, typer.Option(help="bash, network, commit, push, pull_request, ...")] = None,
    status: Annotated[str | None, typer.Option(help="succeeded, failed, unknown, denied, ...")] = None,
    run: Annotated[str | None, typer.Option(help="A run's id.")] = None,
    thread: Annotated[str | None, typer.Option(help="A thread's id.")] = None,
    since: Since = None,
    until: Annotated[str | None, typer.Option(help="Like --since. A date includes that day.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many at most; 0 for all.")] = 100,
    as_json: AsJson = False,
) -> None:
    """List receipts, newest first."""
    from bot.receipts import terminal
    from bot.receipts.query import pages_of
    from bot.receipts.typed import FIELDS, parse_filter

    typed = (repo, person, kind, status, run, thread, since, until)
    wanted = parse_filter(dict(zip(FIELDS, typed, strict=True)), "--")

    async def work(database: "Database", _settings: "Settings") -> None:
        count, most, is_cut = 0, limit or sys.maxsize, False
        async for found in pages_of(database, wanted, most + 1):
            page = found[: most - count]
            if page and as_json:
                items = ",\n".join(json.dumps(terminal.as_json(each)) for each in page)
                sys.stdout.write((",\n" if count else "[\n") + items)
            elif page:
                _print(terminal.table(page, headings=not count))
            count += len(page)
            if is_cut := len(page) < len(found):
                break
        if as_json:
            _print(["\n]" if count else "[]"])
        elif not count:
            _print(["No receipts match." if any(typed) else "There are no receipts yet."])
        if is_cut:
            sys.stdout.flush()  # so that this comes last when both streams go to one place
            typer.echo(f"These are the newest {limit}. There are more: --limit 0 lists all.", err=True)

    _with_database(work)


@app.command()
def show(
    name: Annotated[str, typer.Argument(metavar="ID", help="A receipt's or a run's id, or its start.")],
    diff: Annotated[bool, typer.Option("--diff", help="Print only the diff that the card showed.")] = False,
    as_json: AsJson = False,
) -> None:
    """Tell one receipt's story, or a run's."""
    from bot.receipts import Filter, terminal
    from bot.receipts.diffs import shown_diff
    from bot.receipts.query import find_receipt, find_run, pages_of, run_entries
    from bot.receipts.receipt import visible

    name = visible(name.strip(" \t\r\n`'\""))

    async def of_run(database: "Database", run: str) -> Iterable[str]:
        if diff:
            raise ConfigError(f"--diff needs a receipt's id. `sayso audit show {run}` lists this run's.")
        receipts = [each async for page in pages_of(database, Filter(run=run)) for each in page][::-1]
        async with database.read() as session:
            starts = await run_entries(session, run)
        if as_json:
            return [json.dumps({"run": starts, "receipts": [*map(terminal.as_json, receipts)]})]
        return terminal.timeline(run, starts, receipts)

    async def of_receipt(database: "Database") -> Iterable[str]:
        async with database.read() as session:
            receipt = await find_receipt(session, name)
            if not diff:
                return [json.dumps(terminal.as_json(receipt))] if as_json else terminal.telling(receipt)
            shown = await shown_diff(session, receipt)
        if shown is None or shown.data is None:
            raise SaysoError(shown.problem if shown else "This receipt has no diff. Only a publish has one.")
        return [visible(shown.data.decode(errors="replace"), keep="\n\t").removesuffix("\n")]

    async def work(database: "Database", _settings: "Settings") -> None:
        async with database.read() as session:
            run = await find_run(session, name)
        _print(await (of_run(database, run) if run else of_receipt(database)))

    _with_database(work)


@app.command()
def export(
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="Only jsonl can be verified.")
    ] = Format.JSONL,
) -> None:
    """Write the whole chain to standard output, oldest first."""
    chain = _installation().chain
    chain.head()
    lines = (str(row[-1]) for row in chain.rows())
    if form is Format.CSV:
        from bot.receipts.spreadsheet import write_csv

        sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
        write_csv(lines, sys.stdout)
    else:
        from bot.receipts.receipt import visible

        _print(map(visible, lines))  # which changes nothing in an undamaged line


@app.command()
def key(
    entry: Annotated[
        int | None, typer.Option(min=1, max=2**53, help="The key that signed this entry, for an old export.")
    ] = None,
) -> None:
    """Print the public key, in PEM form."""
    from bot.receipts.files import public_pem

    here = _installation()
    if not entry:
        signer, is_own = here.current_key()
        if not is_own:
            typer.echo(
                "The private key is not here, so this is only the key that the database names.", err=True
            )
    elif not (signer := here.chain.signer_at(entry) or ""):
        raise ConfigError(f"--entry: the chain has no entry {entry}.")
    sys.stdout.write(public_pem(signer))


@app.command()
def verify(
    file: Annotated[Path | None, typer.Argument(help="An export, or - for standard input.")] = None,
    key: Annotated[
        Path | None, typer.Option(metavar="PEM_FILE", help="The public key. Default: this installation's.")
    ] = None,
    head: Annotated[
        str | None, typer.Option(metavar="HASH", help="A hash that the chain must contain, as on a card.")
    ] = None,
) -> None:
    """Check the database, or an export. Exits with 1 and names the first bad entry."""
    from bot.receipts.files import lines_of, read_public_key
    from bot.receipts.terminal import verdict
    from bot.receipts.verifier import Verifier

    verifier = Verifier(must_contain=None if head is None else _parse_head(head))
    trusted = read_public_key(key) if key else _installation().own_key()
    if file:
        verifier.feed(lines_of(file))
        if not verifier.entries and not head:
            raise SaysoError(f"Entry 1 is missing: {file} is empty, so there is nothing to verify.")
    else:
        from bot.receipts.stored import verify_rows

        verify_rows(verifier, _installation().chain.rows())
    verifier.finish(trusted)
    _print(verdict(verifier, trusted, had_head=bool(head)))


@app.command()
def reconcile(repo: Repo = None, since: Since = None, as_json: AsJson = False) -> None:
    """Compare receipts with what GitHub says the App did. Exits with 1 on a difference."""
    from dataclasses import asdict

    from bot.config import load_for_network
    from bot.receipts import Ledger
    from bot.receipts.reconcile import Report, reconcile
    from bot.receipts.typed import parse_filter
    from bot.tools.registry import audited

    wanted = parse_filter({"repo": repo, "since": since}, "--")
    load_for_network()

    async def work(database: "Database", settings: "Settings") -> Report:
        if problems := [text for name, text in settings.problems().items() if name.startswith("GITHUB_")]:
            raise ConfigError("\n".join(problems))
        ledger = await Ledger.open(database, settings)
        async with aclosing(settings.github_app()) as github:
            return await reconcile(database, ledger, github, audited(), repo=wanted.repo, since=wanted.since)

    report = _with_database(work)
    _print([json.dumps({"agrees": report.agrees, **asdict(report)})] if as_json else report.lines())
    raise typer.Exit(0 if report.agrees else 1)


@app.command("rotate-key")
def rotate_key(
    new_key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The new private key, made if absent. For SAYSO_SIGNING_KEY."),
    ] = None,
) -> None:
    """Hand the chain to a new signing key."""
    from bot.receipts import Ledger
    from bot.receipts.format import fingerprint

    async def work(database: "Database", settings: "Settings") -> None:
        ledger = await Ledger.open(database, settings)
        old = ledger.signer
        await ledger.rotate(new_key)
        _print(
            [f"The key {fingerprint(old)} is retired, and {fingerprint(ledger.signer)} signs from now on."]
        )
        if settings.signing_key:
            _print(
                [f"Nothing can be approved until SAYSO_SIGNING_KEY is the key in {new_key} on every worker."]
            )
        _print(["Back up the new key, and give auditors the output of `sayso audit key`."])

    _with_database(work)


@app.command()
def link() -> None:
    """Print a link that opens every receipt in the web viewer, for an hour."""
    from bot.receipts import Ledger
    from bot.receipts.passes import viewer_link

    async def work(database: "Database", settings: "Settings") -> None:
        _print([viewer_link(await Ledger.open(database, settings), settings.base_url, None)])

    _with_database(work)


def _installation() -> "Installation":
    from bot.config import load_settings
    from bot.receipts.installation import Installation

    return Installation(load_settings())


def _with_database(work: Callable[["Database", "Settings"], Awaitable[T]]) -> T:
    import asyncio

    from bot.store import Database, DatabaseError, database_url

    here = _installation()
    here.chain.head()  # explains an absent database, and makes none
    settings = here.settings

    async def run() -> T:
        database = Database(database_url(settings.home, settings.database_url))
        try:
            return await work(database, settings)
        except DatabaseError as error:
            raise SaysoError(f"The database failed: {error.orig}. Fix that and try again.") from None
        finally:
            await database.close()

    return asyncio.run(run())


def _parse_head(text: str) -> str:
    digits = text.strip(" \t\r\n`'\".…").lower()
    if not re.fullmatch("[0-9a-f]{12,64}", digits):
        raise ConfigError("--head must be an entry's hash: 64 hexadecimal digits, or at least its first 12.")
    return digits


def _print(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)
