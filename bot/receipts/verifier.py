"""Checks a chain line by line. It needs no database, no settings and no private key."""

import json
from collections.abc import Iterable
from typing import Any, NoReturn

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from bot.errors import SaysoError
from bot.receipts.format import (
    MAX_LINE_BYTES,
    NO_HASH,
    VERSION,
    Json,
    entry_hash,
    fingerprint,
    key_from_text,
    strict_base64,
)

MAX_OPEN_INTENTS = 10_000  # remembered at once, so that memory has a bound whatever the input
_BLANK = " \t\r\n\ufeff\xa0\u200b\x1a"  # what editors leave around a line


class BrokenChain(SaysoError):
    """`seq` is the first entry that is changed, missing or out of place."""

    def __init__(self, seq: int, message: str) -> None:
        super().__init__(message)
        self.seq = seq


class Verifier:
    """Give it every line with `feed`, in as many calls as you like. Nothing is proven until `finish`."""

    def __init__(self, *, must_contain: str | None = None) -> None:
        self.entries = 0
        self.head = NO_HASH
        self.last_at = ""
        self.rotations = 0
        self.open_intents: dict[str, int] = {}  # receipt -> seq
        self.untracked_intents = 0
        self._awaited = must_contain
        self._lines = 0
        self._signer = ""
        self._next_signer = ""
        self._key: Ed25519PublicKey | None = None
        self._retired: dict[str, int] = {}
        self._decoder = json.JSONDecoder(
            object_pairs_hook=_without_duplicates, parse_float=_no_fraction, parse_constant=_no_fraction
        )

    def feed(self, lines: Iterable[str]) -> None:
        """Raises BrokenChain at the first bad line."""
        for line in lines:
            if len(line) > MAX_LINE_BYTES or line.strip(_BLANK):
                self.check(line)
            else:
                self._lines += 1

    def check(self, line: str) -> Json:
        """The entry on the next line, or BrokenChain."""
        self._lines += 1
        if len(line) > MAX_LINE_BYTES:
            self._fail(f"cannot be read: the line is over {MAX_LINE_BYTES // 2**20} MiB")
        entry = self._parse(line.strip(_BLANK))
        self._check(entry)
        entry["hash"] = self.head
        return entry

    def finish(self, trusted: str) -> None:
        """The trusted key must have signed the last entry, whose hash covers all before it."""
        if self.entries and self._signer != trusted:
            if retired_at := self._retired.get(trusted):
                raise BrokenChain(
                    retired_at + 1,
                    f"Entry {retired_at + 1} and those after it are not proven: the key "
                    f"{fingerprint(trusted)} was retired at entry {retired_at}. Verify with the current key, "
                    "which `sayso audit key` prints.",
                )
            raise BrokenChain(
                1,
                f"Entry 1 and those after it are not proven: the chain ends under the key "
                f"{fingerprint(self._signer)}, not {fingerprint(trusted)}. It is forged, or the key is "
                f"wrong. An export from before a rotation needs `sayso audit key --entry {self.entries}`.",
            )
        if self._awaited:
            raise BrokenChain(
                self.entries + 1,
                f"Entry {self.entries + 1} may be missing: none of the {self.entries} entries has the hash "
                f"{self._awaited}. The end was cut off, or that hash is from a later or different chain.",
            )

    def _parse(self, text: str) -> Json:
        try:
            entry = self._decoder.decode(text)
        except json.JSONDecodeError:
            self._fail("cannot be read: the line is not JSON. Only a JSON Lines export can be verified")
        except RecursionError:
            self._fail("cannot be read: it is nested too deeply")
        except _Disallowed as error:
            self._fail(f"was changed: {error}")
        except ValueError:
            self._fail("was changed: it holds a number that is too long")
        if not isinstance(entry, dict) or type(entry.get("seq")) is not int:
            self._fail("cannot be read: the line is not an entry with a `seq`")
        return entry

    def _check(self, entry: Json) -> None:
        claimed, signature = entry.pop("hash", None), entry.pop("sig", None)
        if type(entry.get("v")) is int and entry["v"] > VERSION:
            self._fail(f"was changed, or needs a newer Sayso: its format is not version {VERSION}")
        try:
            actual = entry_hash(entry)
        except (ValueError, RecursionError):
            self._fail("was changed: it holds a value that no entry can")
        if actual != claimed or entry.get("v") != VERSION:
            self._fail("was changed: its content does not match its hash")
        if entry["seq"] != self.entries + 1:
            self._fail(f"is missing or out of order: entry {entry['seq']} stands in its place")
        if entry.get("prev") != self.head:
            self._fail("does not follow the entry before it: one of the two was replaced")
        try:
            self._key_of(entry).verify(strict_base64(signature), actual.encode())
        except (InvalidSignature, ValueError, TypeError):
            self._fail("was changed: its signature is not valid")
        self._accept(entry, actual)

    def _key_of(self, entry: Json) -> Ed25519PublicKey:
        signer = entry.get("key", "")
        if self.entries and signer != self._next_signer:
            self._fail("is signed with a key that the entry before it did not use or hand over to")
        if self._key is None or signer != self._signer:
            self._key, self._signer = key_from_text(signer), signer
        return self._key

    def _accept(self, entry: Json, digest: str) -> None:
        self.entries, self.head, self.last_at = entry["seq"], digest, str(entry.get("at"))
        self._next_signer = self._signer
        if self._awaited and digest.startswith(self._awaited):
            self._awaited = None
        receipt = str(entry.get("receipt"))[:100]
        match entry.get("type"):
            # One outcome closes all of a receipt's intents.
            case "intent" if receipt in self.open_intents or len(self.open_intents) < MAX_OPEN_INTENTS:
                self.open_intents[receipt] = self.entries
            case "intent":
                self.untracked_intents += 1
            case "outcome":
                self.open_intents.pop(receipt, None)
            case "key" if "next_key" in entry:
                self._next_signer = entry["next_key"]
                self.rotations += 1
                if len(self._retired) < 1000:  # they only improve a message
                    self._retired[self._signer] = self.entries

    def _fail(self, problem: str) -> NoReturn:
        seq = self.entries + 1
        raise BrokenChain(seq, f"Entry {seq} (line {self._lines}) {problem}.") from None


class _Disallowed(Exception):
    """Valid JSON that two programs could read differently."""


def _without_duplicates(pairs: list[tuple[str, Any]]) -> Json:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise _Disallowed("an object in it has the same name twice")
    return members


def _no_fraction(_text: str) -> NoReturn:
    raise _Disallowed("it holds a number that is not an integer")
