"""The filter form. It takes whatever a page or a card shows: a name, a time, or the start of an id."""

import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from bot.errors import ConfigError
from bot.receipts import Filter
from bot.receipts.query import UnknownId, find_receipt, find_run, people
from bot.receipts.typed import FIELDS, parse_filter
from bot.store import Database
from bot.web.access import Access


@dataclass(frozen=True)
class Search:
    """`typed` fills the form. `wanted` is None if there is a `problem`."""

    typed: dict[str, str]
    wanted: Filter | None
    problem: str = ""


async def read_search(query: Mapping[str, str], database: Database, access: Access) -> Search:
    typed = {name: query.get(name, "").strip() for name in FIELDS}
    typed["run"] = (typed["run"] or query.get("receipt", "")).strip("`… ")
    try:
        wanted = parse_filter(typed | {"person": ""})
        if typed["person"]:
            person, typed["person"] = await _person(typed["person"], database, access)
            wanted = replace(wanted, person=person)
        if wanted.run:
            wanted = await _with_id(wanted, wanted.run, database)
    except ConfigError as error:
        return Search(typed, None, str(error)[:1].upper() + str(error)[1:])
    return Search(typed | {"kind": wanted.kind or "", "status": wanted.status or ""}, wanted)


async def _person(typed: str, database: Database, access: Access) -> tuple[str, str]:
    """Their id, and what to show in the form."""
    async with database.read() as session:
        known = await people(session)
    if given := re.search(r"(?:^<?@?|\()([UW][A-Z0-9_]+)(?:\)|(?:\|[^>]*)?>?)$", typed.upper()):
        user = given[1]
        if user in known or re.search(r"\d", user):
            name = (await access.names({user}))(user)
            return user, user if name == user else f"{name} ({user})"
    name_of, word = await access.names(known), _folded(typed.removeprefix("@"))
    found = [user for user in known if _folded(name_of(user)) == word]
    found = sorted(found or [user for user in known if word in _folded(name_of(user))])
    if len(found) == 1:
        return found[0], name_of(found[0])
    if not found:
        raise ConfigError(
            f"Nobody named {typed[:80]!r} has a receipt. Try a part of the name, or a Slack id."
        )
    choices = ", ".join(f"{name_of(user)} ({user})" for user in found[:10])
    raise ConfigError(f"Several people are named {typed[:80]!r}. Enter one of: {choices}.")


def _folded(name: str) -> str:
    """In any case, and with or without accents."""
    letters = unicodedata.normalize("NFKD", " ".join(name.casefold().split()))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


async def _with_id(wanted: Filter, typed: str, database: Database) -> Filter:
    async with database.read() as session:
        if typed.lower().startswith("run_"):
            return replace(wanted, run=await find_run(session, typed) or typed)
        with suppress(UnknownId):
            return replace(wanted, run=None, receipt=(await find_receipt(session, typed)).id)
    return wanted
